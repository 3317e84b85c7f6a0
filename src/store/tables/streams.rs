//! The `event_names` table, and the stored entries of feeds.

use crate::engine::{EventName, SourceRecord, TypeSnapshot, WantedKeys};
use crate::model::{Id, Time};
use crate::store::db::columns::row;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

/// SQL for whether the thing `t` is a stream's event that is current at the time `$4`.
pub(super) const IS_CURRENT: &str = "EXISTS (
    SELECT 1 FROM event_names own
    WHERE own.source = t.source AND own.key = t.key AND own.supersedes = 0 AND own.until > $4
      AND NOT EXISTS (
        SELECT 1 FROM event_names later
        WHERE later.event_type = own.event_type AND later.name = own.name AND later.supersedes = 1
          AND later.key <> own.key AND coalesce(later.sent >= own.sent, TRUE)))";

const ENTRIES_PER_PAGE: i64 = 200;

from_row! { EventName { source, key, name, own_name, supersedes, sent, until } }

pub(crate) struct StoredEntry {
    pub key: String,
    pub xml: String,
}

from_row! { StoredEntry { key, xml } }

impl Db {
    /// Adds the records with the wanted names to a snapshot.
    pub(super) async fn load_event_names(
        &mut self,
        event_type: &str,
        wanted: &mut WantedKeys,
        loaded: &mut TypeSnapshot,
    ) -> Result<()> {
        let names = Vec::from_iter(std::mem::take(&mut wanted.event_names));
        let sql = "SELECT * FROM event_names WHERE event_type = $1 AND name IN (…)";
        let records: Vec<EventName> = self.all_in(sql, &[&event_type], &names).await?;
        (loaded.event_names).extend(names.into_iter().map(|name| (name, Vec::new())));
        for record in records {
            (loaded.event_names.entry_ref(&record.name).or_default()).push(record);
        }
        Ok(())
    }

    /// The keys of a stream's current events, from after one key up to another.
    pub async fn current_keys(
        &mut self,
        source: Id,
        after: &str,
        last: &str,
        now: Time,
    ) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT t.key FROM things t WHERE t.source = $1 AND t.key > $2 AND t.key <= $3 AND {IS_CURRENT}"
        );
        self.values(&sql, &[&source, &after, &last, &now]).await
    }

    /// The XML of the latest stored event that this one updates or cancels.
    pub async fn superseded_event(
        &mut self,
        event_type: &str,
        key: &str,
    ) -> Result<Option<String>> {
        let sql = "SELECT t.xml FROM sources s CROSS JOIN event_names later
                   CROSS JOIN event_names earlier CROSS JOIN things t
                   WHERE s.event_type = $1 AND later.source = s.id AND later.key = $2 AND later.supersedes = 1
                     AND earlier.event_type = $1 AND earlier.name = later.name AND earlier.supersedes = 0
                     AND earlier.key <> $2 AND t.source = earlier.source AND t.key = earlier.key
                   ORDER BY coalesce(earlier.sent, 0) DESC, t.id DESC LIMIT 1";
        Ok(self.values(sql, &[&event_type, &key]).await?.pop())
    }

    /// The next page of the things that the source's last view listed, in the order of their keys.
    pub async fn listed_entries(&mut self, source: Id, after: &str) -> Result<Vec<StoredEntry>> {
        let sql = "SELECT key, xml FROM things WHERE source = $1 AND key > $2 AND misses = 0
                   ORDER BY key LIMIT $3";
        self.all(sql, &[&source, &after, &ENTRIES_PER_PAGE]).await
    }

    /// The keys of the things that have most recently left the source's views.
    pub async fn unlisted_keys(&mut self, source: Id, limit: i64) -> Result<Vec<String>> {
        let sql = "SELECT key FROM things WHERE source = $1 AND misses > 0 ORDER BY seen_at DESC, id DESC LIMIT $2";
        self.values(sql, &[&source, &limit]).await
    }

    pub async fn unlisted_entries(
        &mut self,
        source: Id,
        keys: &[&str],
    ) -> Result<Vec<StoredEntry>> {
        let sql = "SELECT key, xml FROM things WHERE source = $1 AND misses > 0 AND key IN (…)";
        self.all_in(sql, &[&source], keys).await
    }

    /// What the type's other streams have under `key`, or under their own name and `suffix`.
    pub async fn entries_elsewhere(
        &mut self,
        source: &SourceRecord,
        key: &str,
        suffix: &str,
    ) -> Result<Vec<StoredEntry>> {
        let sql = "SELECT t.key, t.xml FROM sources s CROSS JOIN things t
                   WHERE s.event_type = $1 AND s.mode = 'stream' AND s.id <> $2
                     AND t.source = s.id AND t.key IN ($3, s.name || $4)
                   ORDER BY t.id DESC LIMIT 20";
        self.all(sql, &[&source.event_type, &source.id, &key, &suffix])
            .await
    }
}

impl Tx {
    /// Each record comes with its event type.
    pub(in crate::store) async fn put_event_names(
        &mut self,
        names: &[(&str, EventName)],
    ) -> Result<()> {
        let rows = names.iter().map(|(event_type, one)| {
            row![
                one.source,
                one.key,
                one.name,
                one.supersedes,
                *event_type,
                one.own_name,
                one.sent,
                one.until
            ]
        });
        let sql = "INSERT INTO event_names (source, key, name, supersedes, event_type, own_name, sent, until)
                   VALUES (…)
                   ON CONFLICT (source, key, name, supersedes) DO UPDATE
                   SET own_name = excluded.own_name, sent = excluded.sent, until = excluded.until";
        self.run_rows(sql, rows.collect()).await
    }

    /// Call this before the things themselves are deleted.
    pub(in crate::store) async fn delete_event_names(&mut self, things: &[Id]) -> Result<()> {
        let sql = "DELETE FROM event_names WHERE (source, key) IN (SELECT source, key FROM things WHERE id IN (…))";
        self.run_in(sql, &[], things).await
    }
}
