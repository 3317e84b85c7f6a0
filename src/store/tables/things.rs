//! The `things` table: each source's replica of each thing, with its last event.

use std::ops::Range;

use sqlx::any::AnyRow;

use crate::engine::{Changeset, Digest, EventText, Replica, SourceRecord, StoredThing};
use crate::model::{Id, Time};
use crate::store::db::columns::{from_row, get, row};
use crate::store::{Db, Result, Tx};

/// Small, because each thing comes with its XML, and a push may have to wait for the page's batch.
const PAGE_SIZE: i64 = 300;

// The query leaves out the source, which its caller knows, since every column of a row costs time.
from_row!(Replica { id, key, leads, digest, time, seen_at, misses, outdated_polls; source: |_| Ok::<_, sqlx::Error>(Id::default()) });

from_row!(StoredThing { id, event_type, key; event: event_text });

fn event_text(row: &AnyRow) -> sqlx::Result<Option<EventText<'static>>> {
    let xml = get::<Option<String>>(row, "xml")?.map(Into::into);
    let event = xml.zip(get(row, "digest")?);
    Ok(event.map(|(xml, digest)| EventText { xml, digest }))
}

impl Db {
    pub async fn replicas(&mut self, source: Id, keys: &[&str]) -> Result<Vec<Replica>> {
        let sql = "SELECT id, key, leads, digest, time, seen_at, misses, outdated_polls FROM things
                   WHERE source = $1 AND key IN (…)";
        let mut replicas: Vec<Replica> = self.all_by_key(sql, &source, keys).await?;
        replicas
            .iter_mut()
            .for_each(|replica| replica.source = source);
        Ok(replicas)
    }

    pub async fn digests_by_key(
        &mut self,
        source: Id,
        keys: &[&str],
    ) -> Result<Vec<(String, Digest)>> {
        let sql = "SELECT key, digest FROM things WHERE source = $1 AND key IN (…)";
        self.all_by_key(sql, &source, keys).await
    }

    /// The event of a thing's leading replica.
    pub async fn present_event(&mut self, event_type: &str, key: &str) -> Result<Option<String>> {
        let sql = "SELECT xml FROM things
                   WHERE key = $2 AND source IN (SELECT id FROM sources WHERE event_type = $1)
                   ORDER BY leads DESC, id LIMIT 1";
        Ok(self.values(sql, &[&event_type, &key]).await?.pop())
    }

    /// The next page of the leading replicas of sources in state mode, between two IDs.
    pub async fn leading_things(&mut self, between: Range<Id>) -> Result<Vec<StoredThing>> {
        let sql = "SELECT t.id, s.event_type, t.key, t.xml, t.digest FROM things t CROSS JOIN sources s
                   WHERE s.id = t.source AND t.id > $1 AND t.id < $2 AND t.leads = 1 AND s.mode = 'state'
                   ORDER BY t.id LIMIT $3";
        self.all(sql, &[&between.start, &between.end, &PAGE_SIZE])
            .await
    }

    /// The next page of the things that a source leads, in the order of their keys.
    pub async fn things_led_by(
        &mut self,
        source: &SourceRecord,
        after: &str,
    ) -> Result<Vec<StoredThing>> {
        let sql = "SELECT id, CAST($2 AS TEXT) AS event_type, key, xml, digest FROM things
                   WHERE source = $1 AND key > $3 AND leads = 1 ORDER BY key LIMIT $4";
        self.all(sql, &[&source.id, &source.event_type, &after, &PAGE_SIZE])
            .await
    }

    /// The things of the `limit` incidents whose timers have been due the longest.
    pub async fn things_with_due_timers(
        &mut self,
        now: Time,
        limit: i64,
    ) -> Result<Vec<StoredThing>> {
        let sql = "SELECT coalesce(thing.id, 0) AS id, due.event_type, due.key, thing.xml, thing.digest
             FROM (SELECT event_type, key, min(due_at) AS due_at, min(id) AS incident FROM (
                       SELECT * FROM incidents WHERE due_at <= $1 ORDER BY due_at LIMIT $2) AS incidents
                   GROUP BY event_type, key) AS due
             LEFT JOIN things thing ON thing.id = (
                 SELECT t.id FROM things t WHERE t.key = due.key AND t.source IN (
                     SELECT s.id FROM sources s WHERE s.event_type = due.event_type AND s.mode = 'state')
                 ORDER BY t.leads DESC, t.id LIMIT 1)
             ORDER BY due.due_at, due.incident";
        self.all(sql, &[&now, &limit]).await
    }

    /// How many of a source's things have a count of misses within this range.
    pub async fn count_things(&mut self, source: Id, misses: &Range<i64>) -> Result<i64> {
        let sql = "SELECT count(*) FROM things WHERE source = $1 AND misses >= $2 AND misses < $3";
        self.value(sql, &[&source, &misses.start, &misses.end])
            .await
    }

    /// The keys of a source's things that have a count of misses within this range, and were last
    /// seen before `seen_before`.
    pub async fn thing_keys(
        &mut self,
        source: Id,
        misses: &Range<i64>,
        seen_before: Time,
    ) -> Result<Vec<String>> {
        let sql = "SELECT key FROM things
                   WHERE source = $1 AND misses >= $2 AND misses < $3 AND seen_at < $4";
        self.values(sql, &[&source, &misses.start, &misses.end, &seen_before])
            .await
    }

    pub async fn all_thing_keys(&mut self, source: Id) -> Result<Vec<String>> {
        let sql = "SELECT key FROM things WHERE source = $1";
        self.values(sql, &[&source]).await
    }
}

impl Tx {
    pub(in crate::store) async fn write_replicas(
        &mut self,
        changeset: &Changeset<'_>,
    ) -> Result<()> {
        // Removals come first, since a removed key may have come back within the batch.
        let delete = "DELETE FROM things WHERE id IN (…)";
        self.run_in(delete, &[], &changeset.removed_replicas)
            .await?;
        let written = changeset.written_replicas.iter().map(|(one, xml)| {
            row![
                one.id,
                one.source,
                one.key,
                one.leads,
                one.digest,
                one.time,
                one.seen_at,
                one.misses,
                &**xml
            ]
        });
        self.put_rows(
            "INSERT INTO things (id, source, key, leads, digest, time, seen_at, misses, xml) VALUES (…)",
            "ON CONFLICT (id) DO UPDATE SET leads = excluded.leads, digest = excluded.digest, time = excluded.time,
                 seen_at = excluded.seen_at, misses = excluded.misses, outdated_polls = 0, xml = excluded.xml",
            written,
        )
        .await?;
        let touched = changeset.touched_replicas.iter();
        let touched = touched.map(|one| {
            row![
                one.id,
                one.leads,
                one.time,
                one.seen_at,
                one.misses,
                one.outdated_polls
            ]
        });
        let sql = "UPDATE things SET leads = v.column2, time = v.column3, seen_at = v.column4, misses = v.column5,
                       outdated_polls = v.column6
                   FROM (VALUES (…)) AS v WHERE things.id = v.column1";
        self.run_rows(sql, touched.collect()).await
    }
}
