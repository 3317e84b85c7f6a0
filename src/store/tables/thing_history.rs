//! The earlier events of things whose sources have a `history`.
//!
//! With an index by key, each change would write a page of its own. So entries are indexed by
//! *chunk*, a short run of one thing's entries, and only the chunks by key. Things that change
//! together begin their chunks together, so a batch writes a few adjacent pages.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use crate::engine::history::{
    EarlierEvents, HistoryCursor, HistoryEntry, PastEvent, WantedEarlierEvents,
};
use crate::engine::{EventText, Ids, SourceRecord};
use crate::model::{Id, Mode, Span, Time};
use crate::store::db::columns::{Argument, row};
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Store, Tx};
use crate::xml::Event;
use crate::xpath::Moment;

const ROWS_PER_STEP: i64 = 2000;
/// On average, one in so many batches begins new chunks.
const BATCHES_PER_CHUNK: u32 = 32;
/// The order of [`entries_of`] that its indexes have.
const NEWEST_FIRST: &str = "ORDER BY c.since DESC, c.id DESC, h.at DESC, h.id DESC";

/// A `FROM` and a `WHERE` for a thing's entries `h` up to a time. The arguments are SQL.
fn entries_of(event_type: &str, key: &str, until: &str) -> String {
    format!(
        "FROM thing_history_chunks c CROSS JOIN thing_history h
         WHERE c.event_type = {event_type} AND c.key = {key} AND c.since <= {until} AND h.chunk = c.id AND h.at <= {until}"
    )
}

from_row! { PastEvent { id, at, event_type, key, xml } }

impl Db {
    /// The entries of a thing that come before the cursor, newest first.
    pub async fn history_of_thing(
        &mut self,
        event_type: &str,
        key: &str,
        (at, id): HistoryCursor,
        limit: i64,
    ) -> Result<Vec<PastEvent>> {
        let sql = format!(
            "SELECT h.* {} AND (h.at < $3 OR h.id < $4) {NEWEST_FIRST} LIMIT $5",
            entries_of("$1", "$2", "$3")
        );
        self.all(&sql, &[&event_type, &key, &at, &id, &limit]).await
    }

    /// The entries of a source from `since` on that come before the cursor, newest first.
    pub async fn history_of_source(
        &mut self,
        source: Id,
        since: Time,
        (at, id): HistoryCursor,
        limit: i64,
    ) -> Result<Vec<PastEvent>> {
        let sql =
            "SELECT * FROM thing_history WHERE source = $1 AND at >= $2 AND (at, id) < ($3, $4)
                   ORDER BY at DESC, id DESC LIMIT $5";
        self.all(sql, &[&source, &since, &at, &id, &limit]).await
    }

    /// Each of these things' entry at `time`, or with `skip` the one so many before it.
    pub async fn history_at(
        &mut self,
        event_type: &str,
        keys: &[&str],
        time: Time,
        skip: i64,
    ) -> Result<Vec<PastEvent>> {
        let (wanted, row) = match self.is_sqlite() {
            true => ("json_each($4)", "rowid"),
            false => ("json_array_elements_text(CAST($4 AS json))", "ctid"),
        };
        let found = format!(
            "SELECT (SELECT h.{row} {} {NEWEST_FIRST} LIMIT 1 OFFSET $3) FROM {wanted} AS wanted",
            entries_of("$1", "wanted.value", "$2")
        );
        let sql = match self.is_sqlite() {
            true => format!("SELECT * FROM thing_history WHERE rowid IN ({found})"),
            false => format!("SELECT * FROM thing_history WHERE ctid = ANY (ARRAY({found}))"),
        };
        let keys = serde_json::json!(keys).to_string();
        self.all(&sql, &[&event_type, &time, &skip, &keys]).await
    }

    /// By key, the XML that `moment` names for those of the things that had an event then, if their
    /// present events are the ones at `now`.
    pub async fn earlier_events(
        &mut self,
        event_type: &str,
        keys: &[&str],
        moment: Moment,
        now: Time,
    ) -> Result<HashMap<String, String>> {
        let entries = match moment {
            Moment::Previous => self.history_at(event_type, keys, now, 1).await?,
            Moment::Ago(span) => self.history_at(event_type, keys, now - span, 0).await?,
        };
        let events = entries.into_iter().filter(|entry| !entry.xml.is_empty());
        Ok(events.map(|entry| (entry.key, entry.xml)).collect())
    }

    /// The events of one thing that `ago()` reads at `now`.
    pub async fn past_of(
        &mut self,
        event: &Event,
        moments: &[Moment],
        now: Time,
    ) -> Result<Vec<(Moment, String)>> {
        let mut past = Vec::new();
        for &moment in moments.iter().filter(|moment| **moment != Moment::Previous) {
            let found = self
                .earlier_events(&event.event_type, &[&event.key], moment, now)
                .await?;
            past.extend(found.into_values().map(|xml| (moment, xml)));
        }
        Ok(past)
    }

    /// The event before the one in this copy, if the copy is about a change.
    pub async fn previous_of_copy(&mut self, copy: Id) -> Result<Option<String>> {
        let sql = "SELECT previous_xml FROM events WHERE id = $1 AND previous_xml IS NOT NULL";
        Ok(self.values(sql, &[&copy]).await?.pop())
    }

    pub async fn load_earlier_events(
        &mut self,
        loaded: &mut EarlierEvents,
        wanted: WantedEarlierEvents,
        now: Time,
    ) -> Result<()> {
        let mut by_query: BTreeMap<(&str, Span), Vec<_>> = BTreeMap::new();
        for ((event, span), (event_type, key)) in &wanted {
            by_query
                .entry((event_type, *span))
                .or_default()
                .push((key.as_str(), *event));
        }
        for ((event_type, span), things) in by_query {
            let keys = Vec::from_iter(things.iter().map(|(key, _)| *key));
            let found = self
                .earlier_events(event_type, &keys, Moment::Ago(span), now)
                .await?;
            for (key, event) in things {
                loaded.insert((event, span), found.get(key).cloned().map(EventText::new));
            }
        }
        Ok(())
    }

    /// The longest history that a source of this type keeps.
    pub async fn history_of_type(&mut self, event_type: &str) -> Result<Option<Span>> {
        let sql = "SELECT max(history) FROM sources WHERE event_type = $1";
        self.value(sql, &[&event_type]).await
    }

    /// A thing's present event, with its own time or else one at which it was reported.
    pub async fn present_event_with_time(
        &mut self,
        event_type: &str,
        key: &str,
    ) -> Result<Option<(Time, String)>> {
        let sql = "SELECT coalesce(time, seen_at), xml FROM things
                   WHERE key = $2 AND source IN (SELECT id FROM sources WHERE event_type = $1)
                   ORDER BY leads DESC, id LIMIT 1";
        self.optional(sql, &[&event_type, &key]).await
    }

    /// The present events of those of a source's things that it leads, by key.
    pub async fn leading_events(
        &mut self,
        source: Id,
        keys: &[&str],
    ) -> Result<Vec<(String, i64, String)>> {
        let sql =
            "SELECT key, digest, xml FROM things WHERE source = $1 AND leads = 1 AND key IN (…)";
        self.all_by_key(sql, &source, keys).await
    }
}

impl Tx {
    pub(super) async fn add_history(
        &mut self,
        entries: &[HistoryEntry<'_>],
        now: Time,
    ) -> Result<()> {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else {
            return Ok(());
        };
        // A chunk has the ID of its first entry.
        let chunk = match fastrand::u32(..BATCHES_PER_CHUNK) {
            0 => "v.column1",
            _ => {
                "coalesce((SELECT c.id FROM thing_history_chunks c WHERE c.event_type = v.column4 AND c.key = v.column5
                           ORDER BY c.since DESC, c.id DESC LIMIT 1), v.column1)"
            }
        };
        let sql = format!(
            "INSERT INTO thing_history (id, source, at, event_type, key, xml, chunk)
             SELECT v.*, {chunk} FROM (VALUES (…)) AS v"
        );
        let rows = entries
            .iter()
            .map(|one| row![one.id, one.source, now, one.thing.0, one.thing.1, &*one.xml]);
        self.run_rows(&sql, rows.collect()).await?;
        for source in BTreeSet::from_iter(entries.iter().map(|one| one.source)) {
            self.add_chunks(source, now, first.id..=last.id).await?;
        }
        Ok(())
    }

    /// Adds the chunks that these new entries begin.
    async fn add_chunks(&mut self, source: Id, now: Time, ids: RangeInclusive<Id>) -> Result<()> {
        let sql = "INSERT INTO thing_history_chunks (id, event_type, key, since)
                   SELECT id, event_type, key, at FROM thing_history
                   WHERE source = $1 AND at = $2 AND id BETWEEN $3 AND $4 AND chunk = id";
        self.run(sql, &[&source, &now, ids.start(), ids.end()])
            .await
    }

    /// Sets how long a source's history is kept. One that begins now starts with the present events,
    /// or a thing that never changes would have none.
    pub async fn set_history(
        &mut self,
        source: &SourceRecord,
        history: Option<Span>,
        now: Time,
    ) -> Result<()> {
        if source.history.is_none() && history.is_some() && source.mode == Mode::State {
            let sql = "INSERT INTO thing_history (id, chunk, source, at, event_type, key, xml)
                       SELECT new_id, new_id, source, CAST($2 AS BIGINT), CAST($3 AS TEXT), key, xml FROM (
                           SELECT $4 + row_number() OVER (ORDER BY id) AS new_id, id FROM things
                           WHERE source = $1 AND leads = 1) AS numbered
                       JOIN things USING (id)";
            let before = self.next_id();
            let arguments: [&dyn Argument; 4] = [&source.id, &now, &source.event_type, &before];
            let last = Id(before.0 + self.count_changed(sql, &arguments).await? as i64);
            self.use_ids(Ids(Id(last.0 + 1)))?;
            self.add_chunks(source.id, now, before..=last).await?;
        }
        let sql = "UPDATE sources SET history = $2 WHERE id = $1";
        self.run(sql, &[&source.id, &history]).await
    }
}

impl Store {
    /// Deletes the entries that stopped being current longer ago than their source's `history`, in
    /// steps so small that no push waits long behind one.
    pub async fn prune_thing_history(&self, now: Time) -> Result<()> {
        let next = "SELECT min(source) FROM thing_history WHERE source > $1";
        let mut last = Id::default();
        loop {
            let mut db = self.read().await?;
            let Some(source) = db.value::<Option<Id>>(next, &[&last]).await? else {
                return Ok(());
            };
            let sql = "SELECT history, mode FROM sources WHERE id = $1 AND history IS NOT NULL";
            let kept: Option<(Span, Mode)> = db.optional(sql, &[&source]).await?;
            drop(db);
            let before = now - kept.map_or(Span::ZERO, |(history, _)| history);
            let is_replaced = match kept {
                Some((_, Mode::State)) => format!(
                    "xml = '' OR EXISTS (SELECT 1 {} AND (h.at, h.id) > (thing_history.at, thing_history.id))",
                    entries_of("thing_history.event_type", "thing_history.key", "$2")
                ),
                Some((_, Mode::Stream)) | None => "TRUE".to_owned(),
            };
            self.prune_history_of(source, before, &is_replaced).await?;
            last = source;
        }
    }

    async fn prune_history_of(&self, source: Id, before: Time, is_replaced: &str) -> Result<()> {
        let old = format!(
            "FROM thing_history WHERE source = $1 AND at <= $2 AND (at, id) > ($3, $4) AND ({is_replaced})"
        );
        let (mut at, mut id): HistoryCursor = Default::default();
        loop {
            let sql = format!("SELECT at, id {old} ORDER BY at, id LIMIT $5");
            let from: [&dyn Argument; 4] = [&source, &before, &at, &id];
            let arguments = [&from[..], &[&ROWS_PER_STEP]].concat();
            let found: Vec<HistoryCursor> = self.read().await?.all(&sql, &arguments).await?;
            let Some(&end) = found.last() else {
                return Ok(());
            };
            // Exclusive, so that no batch is adding to a chunk that is deleted here.
            let mut tx = self.write().await?;
            let sql = format!("DELETE {old} AND (at, id) <= ($5, $6) RETURNING chunk");
            let arguments = [&from[..], &[&end.0, &end.1]].concat();
            let chunks = BTreeSet::<Id>::from_iter(tx.values(&sql, &arguments).await?);
            let sql = "DELETE FROM thing_history_chunks WHERE id IN (…)
                       AND NOT EXISTS (SELECT 1 FROM thing_history h WHERE h.chunk = thing_history_chunks.id)";
            tx.run_in(sql, &[], &Vec::from_iter(chunks)).await?;
            tx.commit().await?;
            (at, id) = end;
        }
    }
}
