//! What a source's views, failures and silence do to its things and its health.

use std::collections::HashSet;
use std::sync::Arc;

use super::committing::NO_CHANGE;
use super::housekeeping::DELETED;
use super::quality::{Counted, Observation};
use super::sighting::{Sight, Sighting, Terms};
use super::writer::Writer;
use crate::engine::health::Status;
use crate::engine::presence;
use crate::model::{Id, Mode, Time};
use crate::qoi::Publisher;
use crate::sources::{Bookmark, Poll, Published, Source, View};
use crate::store::{Result, SourceRecord, Store};

const MAX_REMARKS: usize = 10;

#[derive(Clone)]
pub(super) struct Intake {
    pub writer: Arc<Writer>,
    pub source: Arc<Source>,
    pub id: Id,
}

impl Intake {
    pub async fn enlist(writer: Arc<Writer>, source: Source, rank: i64) -> Result<Self> {
        let mut batch = writer.begin().await?;
        let mut record = batch
            .tx
            .enlist_source(
                source.name(),
                source.event_type(),
                source.mode(),
                rank,
                batch.now,
            )
            .await?;
        record.blind_after = source.blind_after();
        batch.tx.update_source(&record).await?;
        batch.publish_health(&record).await?;
        batch.commit().await?;
        let publisher = Publisher {
            name: record.name,
            event_type: record.event_type,
            rank,
            every: source.every(),
            terms: source.terms(),
        };
        writer.quality.add_publisher(record.id, publisher);
        Ok(Self {
            writer,
            source: Arc::new(source),
            id: record.id,
        })
    }

    /// The same, through a store that is behind a fence.
    pub fn on(&self, store: Store) -> Self {
        Self {
            writer: self.writer.on(store),
            ..self.clone()
        }
    }

    /// For the node that begins to read the source, whose settings hold from now on.
    pub async fn take_up(&self) -> Result<()> {
        let mut tx = self.writer.store.write().await?;
        let mut record = tx.source(self.id).await?;
        // Cut another way, all that a stream has would pass for news. A cursor leaves old rows out by itself.
        let shape = super::digest(self.source.shape());
        if std::mem::replace(&mut record.shape, shape) != shape
            && record.mode == Mode::Stream
            && !self.source.follows_cursor()
        {
            record.view_events = None;
        }
        // Its deletion stands, though this node may not have heard of it yet.
        record.retire_at.take_if(|at| *at != DELETED);
        tx.update_source(&record).await?;
        tx.commit().await
    }

    pub async fn bookmark(&self) -> Result<Bookmark> {
        let record = self.record().await?;
        let stored = (record.bookmark).and_then(|json| serde_json::from_str(&json).ok());
        let mut bookmark: Bookmark = stored.unwrap_or_default();
        bookmark.is_past_baseline = record.view_events.is_some();
        Ok(bookmark)
    }

    /// Stores pushed views in order. The first of them began to arrive at `began`.
    pub async fn take_pushes(&self, views: &[&View], began: Time) -> Result<()> {
        let sightings: Vec<Sighting> = views.iter().flat_map(|view| self.sightings(view)).collect();
        let newest = views.iter().filter_map(|view| newest_time(view)).max();
        let first = |record: &mut SourceRecord, now| {
            if !views.iter().all(|view| is_all_refused(view)) {
                record
                    .health
                    .see_view(newest, self.source.stale_after(), now);
            }
        };
        let last = |record: &mut SourceRecord, _| {
            views
                .last()
                .into_iter()
                .for_each(|view| describe(record, view))
        };
        let status_changed = self
            .apply(
                &sightings,
                Terms {
                    began: Some(began),
                    ..self.terms()
                },
                &first,
                &last,
            )
            .await?;
        for view in views {
            self.account_for(view, began);
        }
        self.reconsider_if(status_changed).await
    }

    /// Counts and measures a view that came unasked.
    pub fn account_for(&self, view: &View, began: Time) {
        self.count(view);
        let hash = |published: &Published| super::digest(&published.event.key) as u64;
        let things = match self.source.mode() {
            Mode::State => Counted::Keys(view.events.iter().map(hash).collect()),
            Mode::Stream => Counted::Count(view.events.len()),
        };
        self.measure(things, newest_time(view), began);
    }

    /// Stores the outcome of a poll that began at `began`.
    pub async fn take_poll(
        &self,
        outcome: std::result::Result<Poll, String>,
        began: Time,
    ) -> Result<()> {
        let took = self.writer.now() - began;
        let stamp = |record: &mut SourceRecord| {
            (record.polled_at, record.poll_took) = (Some(began), Some(took))
        };
        let before = self.record().await?;
        let poll = match outcome.and_then(|poll| self.refuse_if_emptied(poll, &before)) {
            Ok(poll) => poll,
            Err(error) => {
                self.writer
                    .metrics
                    .views
                    .add(self.source.name(), "failed", 1);
                let source = self.source.name().to_owned();
                self.writer
                    .observe(Observation::FailedPoll { source, took });
                let fail = |record: &mut SourceRecord, now| {
                    stamp(record);
                    record.health.fail(error.clone(), now);
                };
                let status_changed = self.apply(&[], self.terms(), &fail, NO_CHANGE).await?;
                return self.reconsider_if(status_changed).await;
            }
        };
        let view = match &poll {
            Poll::View(view, _) => Some(view),
            Poll::Unchanged => None,
        };
        let first = |record: &mut SourceRecord, now| {
            stamp(record);
            record
                .health
                .see_view(view.and_then(newest_time), self.source.stale_after(), now);
        };
        // The bookmark comes last, so that a view which a crash cut short is read again.
        let last = |record: &mut SourceRecord, _| {
            if let Poll::View(view, bookmark) = &poll {
                describe(record, view);
                record.bookmark = serde_json::to_string(bookmark).ok();
            }
        };
        let seen: Vec<Sighting> = view
            .into_iter()
            .flat_map(|view| self.sightings(view))
            .collect();
        let terms = Terms {
            baseline: self.source.mode() == Mode::Stream && before.view_events.is_none(),
            began: Some(began),
            ..self.terms()
        };
        let status_changed = if self.source.follows_cursor() {
            self.apply(&seen, terms, &first, &last).await?
        } else {
            let status_changed = self.apply(&seen, terms, &first, NO_CHANGE).await?;
            let absent = self.absent_keys(view.map(|_| &seen[..])).await?;
            self.apply(
                &Sighting::each(&absent, Sight::Missed),
                terms,
                NO_CHANGE,
                &last,
            )
            .await?;
            status_changed
        };
        let things = view.map_or(before.view_events.unwrap_or(0) as usize, |view| {
            view.events.len()
        });
        self.measure(
            Counted::Count(things),
            view.and_then(newest_time).max(before.health.newest_time),
            began,
        );
        match view {
            Some(view) => self.count(view),
            None => self
                .writer
                .metrics
                .views
                .add(self.source.name(), "unchanged", 1),
        }
        self.reconsider_if(status_changed).await
    }

    /// Notices that the source has fallen silent.
    pub async fn check_silence(&self) -> Result<()> {
        let wait =
            |record: &mut SourceRecord, now| record.health.wait(self.source.stale_after(), now);
        let mut record = self.record().await?;
        let status = record.health.status;
        wait(&mut record, self.writer.now());
        let status_changed = record.health.status != status
            && self.apply(&[], self.terms(), &wait, NO_CHANGE).await?;
        self.reconsider_if(status_changed).await
    }

    pub async fn record(&self) -> Result<SourceRecord> {
        self.writer.store.read().await?.source(self.id).await
    }

    pub fn terms(&self) -> Terms {
        let gone_after = match self.source.mode() {
            Mode::State => self.source.gone_after().into(),
            Mode::Stream => i64::MAX,
        };
        Terms {
            gone_after,
            grain: presence::grain(self.source.expire()),
            ..Terms::default()
        }
    }

    /// A table that is being reloaded must not make everything gone.
    fn refuse_if_emptied(
        &self,
        poll: Poll,
        record: &SourceRecord,
    ) -> std::result::Result<Poll, String> {
        let may_be_empty = self.source.allow_empty()
            || self.source.follows_cursor()
            || record.view_events.unwrap_or(0) == 0;
        let Poll::View(view, _) = &poll else {
            return Ok(poll);
        };
        match view.refused.first() {
            // A cursor must get past such rows.
            Some(refusal) if is_all_refused(view) && !self.source.follows_cursor() => Err(format!("every payload was refused: {}", refusal.reason)),
            None if view.events.is_empty() && !may_be_empty => {
                Err("the view is empty, and the last was not; if that is normal here, set allow_empty = true".to_owned())
            }
            _ => Ok(poll),
        }
    }

    /// The things that a good poll lacks. Without a view, the last one still holds.
    async fn absent_keys(&self, seen: Option<&[Sighting<'_>]>) -> Result<Vec<String>> {
        let misses = match (self.source.mode(), seen) {
            (Mode::State, Some(_)) => 0..i64::MAX,
            (Mode::State, None) => 1..i64::MAX,
            // A stream's absent key is marked once, and then left to expire.
            (Mode::Stream, Some(_)) => 0..1,
            (Mode::Stream, None) => return Ok(Vec::new()),
        };
        let seen = seen.unwrap_or_default();
        let events = seen
            .iter()
            .filter(|sighting| matches!(sighting.sight, Sight::Event { .. }))
            .count();
        let mut db = self.writer.store.read().await?;
        if db.source(self.id).await?.health.status != Status::Ok
            || db.count_things(self.id, &misses).await? == events as i64
        {
            return Ok(Vec::new());
        }
        let seen: HashSet<&str> = seen.iter().map(|sighting| sighting.key).collect();
        let mut keys = db.thing_keys(self.id, &misses, Time(i64::MAX)).await?;
        keys.retain(|key| !seen.contains(key.as_str()));
        Ok(keys)
    }

    /// With a change of health, the lead of things that other sources have too may pass.
    pub async fn reconsider_if(&self, status_changed: bool) -> Result<()> {
        if !status_changed || self.source.mode() == Mode::Stream {
            return Ok(());
        }
        let record = self.record().await?;
        let mut db = self.writer.store.read().await?;
        if db.rivals(&record).await?.is_empty() {
            return Ok(());
        }
        let keys = db
            .thing_keys(self.id, &(0..i64::MAX), Time(i64::MAX))
            .await?;
        drop(db);
        self.writer
            .apply(
                self.id,
                &Sighting::each(&keys, Sight::Reconsidered),
                self.terms(),
            )
            .await
    }

    pub fn sightings<'v>(&self, view: &'v View) -> Vec<Sighting<'v>> {
        let mut events: Vec<&Published> = view.events.iter().collect();
        if self.source.mode() == Mode::Stream {
            // Feeds list the newest first, but a cancellation must come after what it cancels.
            events.sort_by_key(|published| published.time);
        }
        let events = events.into_iter().map(Sighting::published);
        let refused = view
            .refused
            .iter()
            .filter_map(|refusal| refusal.key.as_deref());
        events
            .chain(refused.map(|key| Sighting {
                key,
                sight: Sight::Refused,
            }))
            .collect()
    }

    pub fn measure(&self, things: Counted, newest: Option<Time>, began: Time) {
        self.writer.observe(Observation::View {
            source: self.source.name().to_owned(),
            things,
            newest,
            took: self.writer.now() - began,
        });
    }

    fn count(&self, view: &View) {
        let (metrics, name) = (&self.writer.metrics, self.source.name());
        metrics.views.add(name, "stored", 1);
        metrics.payloads.add(name, "accepted", view.events.len());
        metrics.payloads.add(name, "refused", view.refused.len());
    }
}

/// Not even the key of any payload could be read, so the view shows nothing of any thing.
pub(super) fn is_all_refused(view: &View) -> bool {
    view.events.is_empty()
        && !view.refused.is_empty()
        && view.refused.iter().all(|refusal| refusal.key.is_none())
}

pub(super) fn newest_time(view: &View) -> Option<Time> {
    view.events
        .iter()
        .filter_map(|published| published.time)
        .max()
}

pub(super) fn describe(record: &mut SourceRecord, view: &View) {
    let reasons = view.refused.iter().map(|refusal| refusal.reason.as_str());
    let remarks: Vec<&str> = view
        .warnings
        .iter()
        .map(String::as_str)
        .chain(reasons)
        .take(MAX_REMARKS)
        .collect();
    record.view_events = Some(view.events.len() as i64);
    record.view_refused = view.refused.len() as i64;
    record.view_remarks = remarks.join("\n");
}
