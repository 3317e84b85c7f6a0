//! Turning one source's views, failures and silence into the engine's updates.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::quality::FixedState;
use futures_util::future::BoxFuture;

use super::quality::{QualityObservation, ViewThings};
use super::writer::{self, MatchedAhead, Writer};
use crate::engine::replica::last_seen_resolution;
use crate::engine::{
    self, IngestOptions, SourceRecord, SourceUpdate, ThingUpdate, Update, UpdateKind, health,
};
use crate::model::{Id, Mode, Span, Time};
use crate::qoi::{Advice, Declaration, PublisherSpec};
use crate::sources::{Activity, Checkpoint, OnCommit, Sink, Source, Submission, View, ViewEvent};
use crate::store::{Result, Store, Tx};

/// A source's way into the writer.
#[derive(Clone)]
pub(super) struct Ingest {
    pub writer: Writer,
    pub source: Arc<Source>,
    /// The ID of the source's record.
    pub id: Id,
}

/// The keys of things that were last seen `before`.
pub(super) struct Expired {
    keys: Vec<String>,
    before: Time,
}

impl Ingest {
    /// Finds or adds the source's record.
    pub async fn register(writer: Writer, source: Source, rank: i64) -> Result<Self> {
        let (mut tx, now) = (writer.store.write().await?, writer.now());
        tx.register_own_source(health::EVENT_TYPE, now).await?;
        let (name, event_type) = (source.name(), source.event_type());
        let record = (tx.register_source(name, event_type, source.mode(), rank, now)).await?;
        tx.set_history(&record, source.history(), now).await?;
        tx.commit().await?;
        let publisher = PublisherSpec {
            name: record.name,
            event_type: record.event_type,
            rank,
            every: source.every(),
            config: source.quality_config(),
        };
        let blind_after = source.blind_after();
        let ingest = Self {
            writer,
            source: Arc::new(source),
            id: record.id,
        };
        let registered = SourceUpdate::Registered { blind_after };
        ingest.submit(Submission::of_source(registered)).await?;
        ingest.writer.quality.add_publisher(ingest.id, publisher);
        Ok(ingest)
    }

    pub fn with_store(&self, store: Store) -> Self {
        Self {
            writer: self.writer.with_store(store),
            ..self.clone()
        }
    }

    pub async fn stored_record(&self) -> Result<SourceRecord> {
        self.writer.store.read().await?.source(self.id).await
    }

    /// For the node that begins to read the source. Its settings apply from now on.
    pub async fn start(&self) -> Result<()> {
        let started = SourceUpdate::Started {
            shape: engine::digest(self.source.shape()),
            follows_cursor: self.source.follows_cursor(),
        };
        self.submit(Submission::of_source(started)).await
    }

    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        let record = self.stored_record().await?;
        let stored = (record.checkpoint).and_then(|json| serde_json::from_str(&json).ok());
        let mut checkpoint: Checkpoint = stored.unwrap_or_default();
        checkpoint.is_past_baseline = record.view_events.is_some();
        Ok(checkpoint)
    }

    /// Commits a submission. If that changes the source's status, redundant sources may then take
    /// its things over, or give them back.
    pub async fn submit_matched(
        &self,
        submission: Submission<'_>,
        ahead: Option<MatchedAhead>,
    ) -> Result<()> {
        let options = self.options(submission.began);
        match self.commit(submission, &options, ahead).await? {
            true => self.fail_over().await,
            false => Ok(()),
        }
    }

    /// Matches a submission's first events now, while an earlier one is still being committed.
    pub async fn match_ahead(&self, submission: &Submission<'_>) -> Result<MatchedAhead> {
        let options = self.options(submission.began);
        let updates = updates_of(submission, &options);
        writer::match_ahead(&self.writer, &self.writer.evaluator, &updates).await
    }

    /// Pushed views, in order. The first of them began to arrive at `began`.
    pub fn pushes<'v>(&self, views: &[&'v View], began: Time) -> Submission<'v> {
        let newest = views.iter().filter_map(|view| view.newest_time()).max();
        let is_readable = views.iter().any(|view| view.summary().unreadable.is_none());
        let last_view = views.last().map(|view| view.summary());
        let mut before = Vec::from_iter(
            views
                .last()
                .into_iter()
                .flat_map(|view| view.source_updates()),
        );
        before.extend(is_readable.then_some(SourceUpdate::View(newest)));
        let mut things = Vec::new();
        for view in views {
            things.append(&mut self.updates(view));
        }
        Submission {
            before,
            things,
            after: Vec::from_iter(last_view.map(SourceUpdate::ViewStored)),
            began: Some(began),
            ..Submission::default()
        }
    }

    /// Marks the source as silent if no view has come for too long.
    pub async fn check_silence(&self) -> Result<()> {
        let mut record = self.stored_record().await?;
        let (status, now) = (record.health.status, self.writer.now());
        record.apply(&SourceUpdate::Idle, self.source.stale_after(), now);
        if record.health.status == status {
            return Ok(());
        }
        self.submit(Submission::of_source(SourceUpdate::Idle)).await
    }

    /// How long an unreported thing lasts, for a source where time decides that and not polls.
    pub fn lifetime(&self) -> Option<Span> {
        match self.source.mode() {
            Mode::State => self.source.expire(),
            Mode::Stream => Some(self.writer.settings.retention),
        }
    }

    /// The things that have outlived [`lifetime`](Self::lifetime), if there are any. Pushes could be
    /// stored without a break since `listening_since`.
    pub async fn expired(&self, listening_since: Time) -> Result<Option<Expired>> {
        let mut db = self.writer.store.read().await?;
        let record = db.source(self.id).await?;
        // A thing whose message may be waiting in a backlog is not absent.
        let read_until = db.subjects_read_until(self.id).await?;
        let read_until = match self.source.partitions() {
            [] => self.writer.now(),
            _ => read_until.unwrap_or_default().min(self.writer.now()),
        };
        let has_whole_views = self.source.every().is_some() && !self.source.follows_cursor();
        let expired =
            |lifetime| record.expired(lifetime, has_whole_views, listening_since, read_until);
        let Some((misses, before)) = self.lifetime().and_then(expired) else {
            return Ok(None);
        };
        let keys = db.thing_keys(self.id, &misses, before).await?;
        Ok((!keys.is_empty()).then_some(Expired { keys, before }))
    }

    pub async fn expire(&self, Expired { keys, before }: Expired) -> Result<()> {
        self.commit_for_keys(&keys, UpdateKind::Expired(before))
            .await
    }

    /// Counts and measures a stored view that was pushed, and so may list only some of the things.
    fn record_partial_view(&self, view: &View, began: Time) {
        self.count(view);
        // The seed is fixed, as the nodes of a cluster pool their hashes.
        let hash = |published: &ViewEvent| FixedState::default().hash_one(&published.event.key);
        let things = match self.source.mode() {
            Mode::State => ViewThings::Keys(view.events.iter().map(hash).collect()),
            Mode::Stream => ViewThings::Count(view.events.len()),
        };
        self.measure(things, view.newest_time(), began);
    }

    pub fn measure(&self, things: ViewThings, newest: Option<Time>, began: Time) {
        self.writer.quality.observe(QualityObservation::View {
            source: self.source.name().to_owned(),
            things,
            newest,
            took: self.writer.now() - began,
        });
    }

    pub fn count(&self, view: &View) {
        let (metrics, name) = (&self.writer.metrics, self.source.name());
        metrics.views.add(name, "stored", 1);
        metrics.payloads.add(name, "accepted", view.event_count());
        metrics.payloads.add(name, "refused", view.refused_count());
    }

    pub fn options(&self, began: Option<Time>) -> IngestOptions {
        let source = &self.source;
        IngestOptions {
            gone_after: match source.mode() {
                Mode::State => source.gone_after().into(),
                Mode::Stream => i64::MAX,
            },
            last_seen_resolution: last_seen_resolution(source.expire()),
            stale_after: source.stale_after(),
            began,
            ..IngestOptions::new(self.id, source.event_type())
        }
    }

    /// Returns whether the source's status changed.
    pub async fn commit(
        &self,
        submission: Submission<'_>,
        options: &IngestOptions,
        ahead: Option<MatchedAhead>,
    ) -> Result<bool> {
        let updates = updates_of(&submission, options);
        let ahead = match ahead {
            Some(ahead) => ahead,
            None => writer::match_ahead(&self.writer, &self.writer.evaluator, &updates).await?,
        };
        let Some(on_commit) = submission.on_commit else {
            return writer::apply_matched(&self.writer, &updates, ahead, None).await;
        };
        let (before, things) = (submission.before.len(), submission.things.len());
        let thing = |position: usize| position.saturating_sub(before).min(things);
        let on_commit: OnCommit = &|tx: &mut Tx, applied: Range<usize>| {
            on_commit(tx, thing(applied.start)..thing(applied.end))
        };
        writer::apply_matched(&self.writer, &updates, ahead, Some(on_commit)).await
    }

    async fn commit_for_keys(&self, keys: &[String], kind: UpdateKind<'_>) -> Result<()> {
        let submission = Submission {
            things: ThingUpdate::for_each_key(keys, kind),
            ..Submission::default()
        };
        self.commit(submission, &self.options(None), None)
            .await
            .map(drop)
    }

    /// After a change of the source's status, elects the leader of each of its things again.
    pub async fn fail_over(&self) -> Result<()> {
        let mut db = self.writer.store.read().await?;
        let record = db.source(self.id).await?;
        if record.mode == Mode::Stream || !db.has_redundant_source(&record).await? {
            return Ok(());
        }
        let keys = db.all_thing_keys(self.id).await?;
        drop(db);
        self.commit_for_keys(&keys, UpdateKind::Failover).await
    }
}

impl Sink for Ingest {
    fn store(&self) -> &Store {
        &self.writer.store
    }

    fn source_id(&self) -> Id {
        self.id
    }

    fn now(&self) -> Time {
        self.writer.now()
    }

    fn updates<'v>(&self, view: &'v View) -> Vec<ThingUpdate<'v>> {
        view.updates(self.source.mode())
    }

    fn submit<'a>(&'a self, submission: Submission<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.submit_matched(submission, None))
    }

    fn fail(&self, error: String, began: Time) -> BoxFuture<'_, Result<()>> {
        let (source, took) = (self.source.name().to_owned(), self.now() - began);
        self.writer.metrics.views.add(&source, "failed", 1);
        (self.writer.quality).observe(QualityObservation::FailedPoll { source, took });
        let polled = SourceUpdate::Polled {
            at: began,
            took: Some(took),
        };
        self.submit(Submission {
            before: vec![polled, SourceUpdate::Failed(error)],
            ..Submission::default()
        })
    }

    fn record(&self, activity: Activity) {
        let (metrics, name) = (&self.writer.metrics, self.source.name());
        match activity {
            Activity::PartialView(view, began) => self.record_partial_view(view, began),
            Activity::Events(count) => metrics.payloads.add(name, "accepted", count),
            Activity::UpstreamView {
                things,
                newest,
                began,
            } => self.measure(ViewThings::Count(things), newest, began),
            Activity::DeadLetter => metrics.views.add(name, "set_aside", 1),
            Activity::Dropped(count) => metrics.views.add(name, "dropped", count),
        }
    }

    fn advice(&self) -> Vec<Advice> {
        self.writer.quality.advice(self.source.name())
    }

    fn declare(&self, mut capabilities: Declaration) -> BoxFuture<'_, bool> {
        let known = self.writer.settings.qoi.properties();
        capabilities.retain(|property, _| known.iter().any(|(name, _)| name == property));
        Box::pin(async {
            let source = self.source.name();
            let declared = self.writer.quality.declare(source, capabilities).await;
            if let Ok(Err(error)) = &declared {
                tracing::warn!(
                    source,
                    "the capabilities from upstream are refused: {error}"
                );
            }
            declared.is_ok()
        })
    }
}

fn updates_of<'a>(submission: &'a Submission, options: &'a IngestOptions) -> Vec<Update<'a>> {
    let of_source = |update| Update::Source(options, update);
    (submission.before.iter().map(of_source))
        .chain(
            submission
                .things
                .iter()
                .map(|one| Update::Thing(options, one)),
        )
        .chain(submission.after.iter().map(of_source))
        .collect()
}
