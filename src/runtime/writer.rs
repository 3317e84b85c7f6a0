//! The writer's transactions. Tasks take turns at it in the order in which they ask.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use prometheus_client::registry::Registry;
use tokio::sync::{Mutex, MutexGuard};

use super::Settings;
use super::matcher::Matcher;
use super::metrics::Metrics;
use super::pause::pause_subscriptions;
use super::quality::Quality;
use super::sighting::{Sight, Sighting, Terms};
use crate::cluster::Cluster;
use crate::engine::{Detail, Rule};
use crate::model::{Id, Mode, NoticeKind, Time};
use crate::store::{Db, Error, NewNotice, Result, SourceRecord, Store, Tx};
use crate::xml::Event;

pub(super) const EVENTS_PER_BATCH: usize = 1000;
/// Few enough that a push does not wait long behind them.
pub(super) const STORED_THINGS_PER_BATCH: i64 = 300;
const NOTICES_PER_BATCH: usize = 10_000;
/// PostgreSQL's table of locks has room for 6,400 by default, which all nodes share.
const THINGS_LOCKED_AT_ONCE: usize = 4000;

/// A way to the node's one writer, whose transactions may rely on a lease.
pub(super) struct Writer {
    pub store: Store,
    core: Arc<Core>,
}

pub(super) struct Core {
    pub settings: Settings,
    pub metrics: Metrics,
    pub quality: Quality,
    pub cluster: Cluster,
    matcher: Mutex<Matcher>,
}

impl Deref for Writer {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

/// One transaction, under a filter that has every subscription committed before it.
pub(super) struct Batch<'w> {
    pub writer: &'w Writer,
    pub matcher: MutexGuard<'w, Matcher>,
    pub tx: Tx,
    pub now: Time,
    /// The notices made so far.
    pub notices: BTreeMap<NoticeKind, usize>,
    /// Subscriptions that are paused when it commits, and why.
    pub to_pause: BTreeMap<Id, String>,
    began: Instant,
}

impl Writer {
    pub fn new(store: Store, settings: Settings, registry: &mut Registry) -> Self {
        let core = Core {
            quality: Quality::new(settings.qoi.clone()),
            cluster: Cluster::new(
                store.clone(),
                settings.node.clone(),
                settings.lease,
                settings.language.clone(),
            ),
            settings,
            metrics: Metrics::new(registry),
            matcher: Mutex::default(),
        };
        Self {
            store,
            core: Arc::new(core),
        }
    }

    /// The same writer, through a store that is behind a fence.
    pub fn on(&self, store: Store) -> Arc<Self> {
        let core = self.core.clone();
        Arc::new(Self { store, core })
    }

    pub fn now(&self) -> Time {
        (self.settings.clock)()
    }

    /// Brings the filter up to date without holding up other writers of the database.
    pub async fn load(&self) -> Result<()> {
        let mut matcher = self.matcher.lock().await;
        let mut db = self.store.read().await?;
        let version = db.catch_up().await?.subscriptions_version;
        self.follow(&mut matcher, &mut db, version).await
    }

    /// Begins a batch that runs alone.
    pub async fn begin(&self) -> Result<Batch<'_>> {
        let matcher = self.matcher.lock().await;
        self.open(matcher, self.store.write().await?).await
    }

    /// Begins a batch for the first of these sightings, and says how many it may take. In a cluster
    /// it locks their things alone if it can; it then may fail with `MustRunAlone`.
    pub async fn begin_for(
        &self,
        event_type: &str,
        sightings: &[Sighting<'_>],
    ) -> Result<(Batch<'_>, usize)> {
        let nodes = self.cluster.size();
        let locked = &sightings[..sightings
            .len()
            .min(EVENTS_PER_BATCH)
            .min(THINGS_LOCKED_AT_ONCE.div_ceil(nodes))];
        // A thing's going is an event of another type.
        let may_go =
            |sighting: &Sighting| !matches!(sighting.sight, Sight::Event { .. } | Sight::Refused);
        if nodes == 1 || locked.iter().any(may_go) {
            return Ok((self.begin().await?, sightings.len()));
        }
        let hash = |sighting: &Sighting| super::digest(&format!("{event_type} {}", sighting.key));
        let things = locked.iter().map(hash).collect();
        let matcher = self.matcher.lock().await;
        let tx = self.store.write_things(&things).await?;
        Ok((self.open(matcher, tx).await?, locked.len()))
    }

    async fn follow(&self, matcher: &mut Matcher, db: &mut Db, version: Id) -> Result<()> {
        matcher.follow(db, version, &self.settings.language).await?;
        let (metrics, automaton) = (&self.metrics, &matcher.automaton);
        metrics.subscriptions.set(automaton.len() as i64);
        metrics.unindexed.set(automaton.unindexed() as i64);
        Ok(())
    }

    async fn open<'w>(
        &'w self,
        mut matcher: MutexGuard<'w, Matcher>,
        mut tx: Tx,
    ) -> Result<Batch<'w>> {
        let (began, version) = (Instant::now(), tx.subscriptions_version());
        self.follow(&mut matcher, &mut tx, version).await?;
        Ok(Batch {
            writer: self,
            to_pause: matcher.unreadable.clone(),
            matcher,
            tx,
            now: self.now(),
            notices: BTreeMap::new(),
            began,
        })
    }

    /// Applies sightings of one source, in as many batches as they need.
    pub async fn apply(
        &self,
        source: Id,
        mut sightings: &[Sighting<'_>],
        terms: Terms,
    ) -> Result<()> {
        while !sightings.is_empty() {
            let mut batch = self.begin().await?;
            let record = batch.tx.source(source).await?;
            sightings = batch.take_in(&record, sightings, terms).await?;
            batch.commit().await?;
        }
        Ok(())
    }

    /// Removes a source's things, but for those with the `kept` keys.
    pub async fn remove_things(&self, source: Id, kept: &[&str]) -> Result<()> {
        let mut keys = self
            .store
            .read()
            .await?
            .thing_keys(source, &(0..i64::MAX), Time(i64::MAX))
            .await?;
        keys.retain(|key| !kept.contains(&key.as_str()));
        self.apply(
            source,
            &Sighting::each(&keys, Sight::Removed),
            Terms::default(),
        )
        .await
    }
}

impl Batch<'_> {
    pub fn is_full(&self) -> bool {
        self.notices.values().sum::<usize>() >= NOTICES_PER_BATCH
    }

    /// The record of the source of the service's own events of one type.
    pub async fn own_source(&mut self, event_type: &str) -> Result<SourceRecord> {
        self.tx
            .enlist_source("pathbell", event_type, Mode::State, -1, self.now)
            .await
    }

    /// Makes a notice that is about no thing, for each channel in the name of its subscription.
    pub async fn announce(
        &mut self,
        kind: NoticeKind,
        event_type: &str,
        about: &str,
        detail: &Detail,
        audience: &[(Id, &Rule)],
    ) -> Result<()> {
        let subject = self.tx.next_id();
        let event = Event {
            event_type: event_type.to_owned(),
            key: about.to_owned(),
            xml: String::new(),
        };
        self.tx.add_events(&[(subject, event)], self.now).await?;
        let notice = |(channel, rule): &(Id, &Rule)| {
            NewNotice::new(
                self.tx.next_id(),
                *channel,
                rule,
                kind,
                subject,
                detail.clone(),
            )
        };
        let notices: Vec<NewNotice> = audience.iter().map(notice).collect();
        *self.notices.entry(kind).or_default() += notices.len();
        self.tx.add_notices(&notices, self.now).await
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.tx.runs_beside_others() && !self.to_pause.is_empty() {
            return Err(Error::MustRunAlone);
        }
        pause_subscriptions(
            &mut self.tx,
            &self.writer.settings.links,
            &self.to_pause,
            self.now,
        )
        .await?;
        self.tx.commit().await?;
        let metrics = &self.writer.metrics;
        metrics
            .batch_seconds
            .observe(self.began.elapsed().as_secs_f64());
        for (kind, count) in self.notices {
            metrics
                .notices
                .get_or_create(&[("kind", kind.into_str())])
                .inc_by(count as u64);
        }
        Ok(())
    }
}
