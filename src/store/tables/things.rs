//! The `things` table: each source's replica of each thing, with its last event.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::engine::{Changeset, Digest, EventText, Replica, SourceRecord, StoredThing};
use crate::model::{Id, Time};
use crate::store::db::columns::row;
use crate::store::db::rows::{Row, flatten, from_row};
use crate::store::tables::streams::IS_CURRENT;
use crate::store::{Db, Result, Tx};

/// Small, because each thing comes with its XML, and a push may have to wait for the page's batch.
const PAGE_SIZE: i64 = 300;

// The query leaves out the source, which its caller knows, since every column of a row costs time.
from_row!(Replica { id, key, leads, digest, time, seen_at, misses, outdated_polls; source: |_| Ok(Id::default()) });

from_row!(StoredThing { id, event_type, key; event: event_text });

fn event_text(row: &Row) -> Result<Option<EventText<'static>>> {
    let xml = row.get::<Option<String>>("xml")?.map(Into::into);
    let event = xml.zip(row.get("digest")?);
    Ok(event.map(|(xml, digest)| EventText { xml, digest }))
}

struct IndexedReplica {
    source: Id,
    replica: Replica,
}

from_row!(IndexedReplica { source; replica: flatten });

/// A table `replica` with one thing's rows, and their sources' mode and health. The arguments are SQL.
pub(super) fn replicas_of(event_type: &str, key: &str) -> String {
    let select = |tables: &str| {
        format!(
            "SELECT t.id, t.leads, t.misses, s.mode, s.status, s.retire_at FROM {tables}
             WHERE s.id = t.source AND s.event_type = {event_type} AND t.key = {key}"
        )
    };
    // SQLite joins in the order that CROSS JOIN gives.
    let of_first = select("sources s CROSS JOIN things t");
    let of_others = select("things t CROSS JOIN sources s");
    format!(
        "({of_first} AND s.indexed_by_key = 0 UNION ALL {of_others} AND t.indexed_by_key = 1) AS replica"
    )
}

impl Db {
    /// The replicas with these keys in all sources of a type. `sources` includes its first ones.
    pub(in crate::store) async fn replicas_of_type(
        &mut self,
        sources: &[SourceRecord],
        keys: &[&str],
    ) -> Result<Vec<Replica>> {
        let mut replicas = match sources.iter().find(|one| !one.indexed_by_key) {
            Some(first) => self.replicas(first.id, keys).await?,
            None => Vec::new(),
        };
        if let Some(other) = sources.iter().find(|one| one.indexed_by_key) {
            let sql = "SELECT id, source, key, leads, digest, time, seen_at, misses, outdated_polls FROM things
                WHERE (SELECT s.event_type FROM sources s WHERE s.id = things.source) = $1
                  AND indexed_by_key = 1 AND key IN (…)";
            let indexed = self.all_by_key(sql, &other.event_type, keys).await?;
            let with_source = |IndexedReplica { source, replica }| Replica { source, ..replica };
            replicas.extend(indexed.into_iter().map(with_source));
        }
        Ok(replicas)
    }

    pub async fn replicas(&mut self, source: Id, keys: &[&str]) -> Result<Vec<Replica>> {
        let scan = "SELECT key FROM things WHERE source = $4 AND key BETWEEN $1 AND $2 LIMIT $3";
        let keys = self.without_absent_keys(scan, &[&source], keys).await?;
        let sql = "SELECT id, key, leads, digest, time, seen_at, misses, outdated_polls FROM things
                   WHERE source = $1 AND key IN (…)";
        let mut replicas: Vec<Replica> = self.all_by_key(sql, &source, &keys).await?;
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
        let sql = format!(
            "SELECT xml FROM things WHERE id = (SELECT id FROM {} ORDER BY leads DESC, id LIMIT 1)",
            replicas_of("$1", "$2")
        );
        Ok(self.values(&sql, &[&event_type, &key]).await?.pop())
    }

    /// The next page of the leading replicas between two IDs: those of sources in state mode, and the
    /// events of streams that are current at `now`.
    pub async fn leading_things(
        &mut self,
        between: Range<Id>,
        now: Time,
    ) -> Result<Vec<StoredThing>> {
        let sql = format!(
            "SELECT t.id, s.event_type, t.key, t.xml, t.digest FROM things t CROSS JOIN sources s
             WHERE s.id = t.source AND t.id > $1 AND t.id < $2 AND t.leads = 1
               AND (s.mode = 'state' OR {IS_CURRENT})
             ORDER BY t.id LIMIT $3"
        );
        self.all(&sql, &[&between.start, &between.end, &PAGE_SIZE, &now])
            .await
    }

    /// The IDs of those things that have an incident whose subscription has changed since it was checked.
    pub async fn things_with_outdated_incidents(
        &mut self,
        things: &[StoredThing],
    ) -> Result<BTreeSet<Id>> {
        let sql = "SELECT t.id FROM things t WHERE t.id IN (…) AND (
                SELECT i.id FROM incidents i
                WHERE i.phase <> 'closed' AND i.key = t.key
                  AND i.event_type = (SELECT s.event_type FROM sources s WHERE s.id = t.source)
                  AND i.version <> coalesce((SELECT s.version FROM subscriptions s WHERE s.id = i.subscription), 0)
                LIMIT 1) IS NOT NULL";
        let ids = Vec::from_iter(things.iter().map(|thing| thing.id));
        let found: Vec<(Id,)> = self.all_in(sql, &[], &ids).await?;
        Ok(found.into_iter().map(|(id,)| id).collect())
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

    /// The things of up to `limit` incidents whose timers are due. Half have been due the longest and
    /// half the shortest, so that a timer does not wait for another owner's backlog.
    pub async fn things_with_due_timers(
        &mut self,
        now: Time,
        limit: i64,
    ) -> Result<Vec<StoredThing>> {
        let due =
            "SELECT id, event_type, key, due_at FROM incidents WHERE due_at <= $1 ORDER BY due_at";
        let sql = format!(
            "SELECT coalesce(thing.id, 0) AS id, due.event_type, due.key, thing.xml, thing.digest
             FROM (SELECT event_type, key, min(due_at) AS due_at, min(id) AS incident FROM (
                       SELECT * FROM ({due} LIMIT $2) AS oldest
                       UNION ALL SELECT * FROM ({due} DESC LIMIT $2) AS newest) AS incidents
                   GROUP BY event_type, key) AS due
             LEFT JOIN things thing ON thing.id = (
                 SELECT id FROM {} WHERE mode = 'state' ORDER BY leads DESC, id LIMIT 1)
             ORDER BY due.due_at, due.incident",
            replicas_of("due.event_type", "due.key")
        );
        self.all(&sql, &[&now, &(limit / 2)]).await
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

    /// The next `limit` keys of a source's things that have a count of misses within this range.
    pub async fn thing_keys_after(
        &mut self,
        source: Id,
        misses: &Range<i64>,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let sql =
            "SELECT key FROM things WHERE source = $1 AND key > $2 AND misses >= $3 AND misses < $4
                   ORDER BY key LIMIT $5";
        self.values(
            sql,
            &[&source, &after, &misses.start, &misses.end, &(limit as i64)],
        )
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
                changeset.indexed_sources.contains(&one.source),
                &**xml
            ]
        });
        self.put_rows(
            "INSERT INTO things (id, source, key, leads, digest, time, seen_at, misses, indexed_by_key, xml) VALUES (…)",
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
