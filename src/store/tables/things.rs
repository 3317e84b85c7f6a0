//! What each source last said of each thing.

use std::collections::HashMap;

use crate::engine::presence::Presence;
use crate::model::{Id, Time};
use crate::store::db::columns::{Single, record};
use crate::store::db::statements::row;
use crate::store::{Db, Result, SourceRecord, Tx};

/// A thing as one source has it, without its event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Thing {
    pub id: Id,
    pub source: Id,
    pub key: String,
    /// Whether this source's event is the one that subscriptions see.
    pub leads: bool,
    pub presence: Presence,
}

record!(Presence {
    digest,
    time,
    seen_at,
    misses
});
record!(Thing { id, source, key, leads; presence });

/// A stored thing, and what it is called.
#[derive(Clone, Debug)]
pub(crate) struct ThingName {
    pub id: Id,
    pub event_type: String,
    pub key: String,
}

record!(ThingName {
    id,
    event_type,
    key
});

struct Content {
    id: Id,
    xml: String,
}

record!(Content { id, xml });

impl Db {
    pub async fn things(&mut self, source: Id, keys: &[&str]) -> Result<Vec<Thing>> {
        self.all_by_key(
            "SELECT id, source, key, leads, digest, time, seen_at, misses FROM things
             WHERE source = $1 AND key IN (…)",
            &source,
            keys,
        )
        .await
    }

    pub async fn thing_events(&mut self, ids: &[Id]) -> Result<HashMap<Id, String>> {
        let found: Vec<Content> = self
            .all_in("SELECT id, xml FROM things WHERE id IN (…)", &[], ids)
            .await?;
        Ok(found
            .into_iter()
            .map(|thing| (thing.id, thing.xml))
            .collect())
    }

    /// The event that stands for a thing now.
    pub async fn present_event(&mut self, event_type: &str, key: &str) -> Result<Option<String>> {
        let found: Option<Single<String>> = self
            .optional(
                "SELECT xml AS value FROM things
                 WHERE key = $2 AND source IN (SELECT id FROM sources WHERE event_type = $1)
                 ORDER BY leads DESC, id LIMIT 1",
                &[&event_type, &key],
            )
            .await?;
        Ok(found.map(|event| event.0))
    }

    /// The leading things of the sources in `state` mode, by ID.
    pub async fn present_things(&mut self, after: Id, limit: i64) -> Result<Vec<ThingName>> {
        self.all(
            "SELECT t.id, s.event_type, t.key FROM things t CROSS JOIN sources s
             WHERE s.id = t.source AND t.id > $1 AND t.leads = 1 AND s.mode = 'state' ORDER BY t.id LIMIT $2",
            &[&after, &limit],
        )
        .await
    }

    /// The things that a source leads, by key.
    pub async fn things_led_by(
        &mut self,
        source: &SourceRecord,
        after: &str,
        limit: i64,
    ) -> Result<Vec<ThingName>> {
        self.all(
            "SELECT id, CAST($2 AS TEXT) AS event_type, key FROM things WHERE source = $1 AND key > $3 AND leads = 1
             ORDER BY key LIMIT $4",
            &[&source.id, &source.event_type, &after, &limit],
        )
        .await
    }

    /// How many of a source's things have been missed in a row a number of times within this range.
    pub async fn count_things(&mut self, source: Id, misses: &std::ops::Range<i64>) -> Result<i64> {
        self.value(
            "SELECT count(*) AS value FROM things WHERE source = $1 AND misses >= $2 AND misses < $3",
            &[&source, &misses.start, &misses.end],
        )
        .await
    }

    /// The keys of those same things, if they were last seen before `seen_before`.
    pub async fn thing_keys(
        &mut self,
        source: Id,
        misses: &std::ops::Range<i64>,
        seen_before: Time,
    ) -> Result<Vec<String>> {
        self.values(
            "SELECT key AS value FROM things WHERE source = $1 AND misses >= $2 AND misses < $3 AND seen_at < $4",
            &[&source, &misses.start, &misses.end, &seen_before],
        )
        .await
    }
}

impl Tx {
    /// Adds or replaces things, with their events.
    pub async fn put_things(&mut self, things: &[(&Thing, &str)]) -> Result<()> {
        let rows = things.iter().map(|(thing, xml)| {
            let Presence {
                digest,
                time,
                seen_at,
                misses,
            } = thing.presence;
            row![
                thing.id,
                thing.source,
                thing.key,
                thing.leads,
                digest,
                time,
                seen_at,
                misses,
                *xml
            ]
        });
        self.put_rows(
            "INSERT INTO things (id, source, key, leads, digest, time, seen_at, misses, xml) VALUES (…)",
            "ON CONFLICT (id) DO UPDATE SET leads = excluded.leads, digest = excluded.digest, time = excluded.time,
                 seen_at = excluded.seen_at, misses = excluded.misses, xml = excluded.xml",
            rows,
        )
        .await
    }

    /// Updates stored things whose events are as they were.
    pub async fn touch_things(&mut self, things: &[&Thing]) -> Result<()> {
        let rows = things.iter().map(|thing| {
            let Presence {
                time,
                seen_at,
                misses,
                ..
            } = thing.presence;
            row![thing.id, thing.leads, time, seen_at, misses]
        });
        self.run_rows(
            "UPDATE things SET leads = v.column2, time = v.column3, seen_at = v.column4, misses = v.column5
             FROM (VALUES (…)) AS v WHERE things.id = v.column1",
            rows.collect(),
        )
        .await
    }

    pub async fn delete_things(&mut self, ids: &[Id]) -> Result<()> {
        self.run_in("DELETE FROM things WHERE id IN (…)", &[], ids)
            .await
    }
}
