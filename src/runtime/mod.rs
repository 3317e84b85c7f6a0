//! The one writer, and the tasks that feed it. The rules that it applies are in [`crate::engine`].
//!
//! Each source has a task, which hands its views to the [`writer`] in batches. Timers, catching up
//! and housekeeping take their turns at the writer in between. The database is the only state:
//! the filter is derived from it, so a failed transaction leaves nothing to undo. In a [`cluster`]
//! each node has a writer, and each of those tasks runs on the node that has its lease.

mod blindness;
mod catch_up;
mod clock;
mod committing;
mod expiry;
mod feed;
mod heartbeat;
mod housekeeping;
mod intake;
mod judge;
mod ledger;
mod link;
mod matcher;
mod metrics;
mod pause;
mod probe;
mod quality;
mod reading;
mod sighting;
mod subject;
#[cfg(test)]
mod tests;
mod timers;
mod writer;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::join;
use prometheus_client::registry::Registry;
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cluster::{Calls, Cluster, SingletonJob};
pub(crate) use feed::Feed;
pub(crate) use quality::{Assessment, Observation};

use crate::delivery::Links;
use crate::engine::Language;
use crate::model::{Id, Span, Time, lock};
use crate::qoi;
use crate::sources::Source;
use crate::store::{Result, Store};
use crate::xml::Event;
use housekeeping::{DELETED, RETIREMENT_GRACE};
use intake::Intake;
use writer::Writer;

pub(crate) struct Settings {
    pub language: Arc<Language>,
    pub links: Links,
    /// How long history, and the keys that a stream no longer has, are kept.
    pub retention: Span,
    /// For an owner who is no admin.
    pub most_open_incidents: u32,
    /// How often subscriptions that use `now()` see the stored things again.
    pub reevaluate: Span,
    pub heartbeat_url: Option<url::Url>,
    pub qoi: qoi::Settings,
    /// This node's name in a cluster, and how long a dead node's work waits there.
    pub node: String,
    pub lease: Span,
    /// [`Time::now`], but for tests.
    pub clock: fn() -> Time,
}

pub(crate) struct Runtime {
    writer: Arc<Writer>,
    feeds: Mutex<BTreeMap<String, Arc<Feed>>>,
    ready: AtomicBool,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Runtime {
    /// Its tasks join `tasks`, and end after `stop`.
    pub fn new(
        store: Store,
        settings: Settings,
        registry: &mut Registry,
        tasks: TaskTracker,
        stop: CancellationToken,
    ) -> Self {
        Self {
            writer: Arc::new(Writer::new(store, settings, registry)),
            feeds: Mutex::default(),
            ready: AtomicBool::new(false),
            tasks,
            stop,
        }
    }

    /// Loads the filter, and starts the sources and the timers. The `configured` sources rank in
    /// their order; the `saved` ones come with their ranks.
    pub async fn start(&self, configured: Vec<Source>, saved: Vec<(Source, i64)>) -> Result<()> {
        let writer = &self.writer;
        writer.load().await?;
        writer.cluster.joined().await;
        let mut tx = writer.store.write().await?;
        // Those that start below are taken out of retirement again, and their clocks start anew. Among
        // nodes that are at work, housekeeping finds the sources that none of them has.
        let leases = tx.leases().await?;
        if leases
            .iter()
            .all(|lease| lease.duty == SingletonJob::Letters.into())
        {
            for record in tx.sources().await? {
                tx.retire_source(record.id, writer.now() + RETIREMENT_GRACE)
                    .await?;
            }
        }
        tx.commit().await?;
        let mut intakes = Vec::new();
        for (source, rank) in configured.into_iter().zip(0..).chain(saved) {
            intakes.push(Intake::enlist(writer.clone(), source, rank).await?);
        }
        self.lead(SingletonJob::Expectations, quality::run);
        self.negotiate().await;
        // No source polls before all are back, or it would take the lead from those still retired.
        for intake in intakes {
            self.run_feed(intake);
        }
        self.lead(SingletonJob::Timers, |writer, _, stop| {
            keep_time(writer, stop)
        });
        if writer.store.is_shared() {
            let following = join(
                follow_others(writer.clone()),
                quality::pass_on(writer.clone()),
            );
            self.tasks
                .spawn(self.stop.clone().run_until_cancelled_owned(following));
        }
        self.ready.store(true, Ordering::Release);
        Ok(())
    }

    pub fn cluster(&self) -> &Cluster {
        &self.writer.cluster
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
            && !self.stop.is_cancelled()
            && self.cluster().admit().is_some()
    }

    /// Starts a source while the service runs, in place of any of that name.
    pub async fn attach(&self, source: Source, rank: i64) -> Result<()> {
        let old = self.stop_feed(source.name()).await;
        let intake = Intake::enlist(self.writer.clone(), source, rank).await?;
        let replaced = old.filter(|old| *old != intake.id);
        self.negotiate().await;
        self.run_feed(intake);
        self.retire(replaced, self.writer.now() + RETIREMENT_GRACE)
            .await
    }

    /// Stops a source for good. Its things go, unless another source has them.
    pub async fn detach(&self, name: &str) -> Result<()> {
        self.retire(self.forget(name).await, DELETED).await
    }

    /// Stops a source on this node alone. Returns the ID of its record, if it was running.
    pub async fn forget(&self, name: &str) -> Option<Id> {
        self.writer.quality.remove_publisher(name);
        self.stop_feed(name).await
    }

    pub fn feed(&self, name: &str) -> Option<Arc<Feed>> {
        lock(&self.feeds).get(name).cloned()
    }

    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        lock(&self.feeds).values().cloned().collect()
    }

    /// How many subscriptions the filter holds, and how many of them no index serves.
    pub fn filter_size(&self) -> (i64, i64) {
        let metrics = &self.writer.metrics;
        (metrics.subscriptions.get(), metrics.unindexed.get())
    }

    /// The source of the service's own events of one type, which it writes through this store.
    pub async fn own_source(&self, store: &Store, event_type: &str) -> Result<OwnSource> {
        let writer = self.writer.on(store.clone());
        let mut batch = writer.begin().await?;
        let id = batch.own_source(event_type).await?.id;
        batch.commit().await?;
        Ok(OwnSource { writer, id })
    }

    fn lead<F: Future<Output = ()> + Send + 'static>(
        &self,
        office: SingletonJob,
        work: fn(Arc<Writer>, Calls, CancellationToken) -> F,
    ) {
        let (writer, stop) = (self.writer.clone(), self.stop.clone());
        self.tasks.spawn(async move {
            let work = |store, calls| work(writer.on(store), calls, stop.clone());
            writer.cluster.lead(office, false, &stop, work).await
        });
    }

    async fn retire(&self, source: Option<Id>, at: Time) -> Result<()> {
        let Some(source) = source else {
            return Ok(());
        };
        let mut tx = self.writer.store.write().await?;
        tx.retire_source(source, at).await?;
        tx.commit().await
    }

    fn run_feed(&self, intake: Intake) {
        let feed = Feed::start(intake, &self.tasks, self.stop.child_token());
        lock(&self.feeds).insert(feed.source().name().to_owned(), feed);
    }

    async fn stop_feed(&self, name: &str) -> Option<Id> {
        let feed = lock(&self.feeds).remove(name)?;
        feed.stop().await;
        Some(feed.id())
    }
}

/// All that is due by the clock.
async fn keep_time(writer: Arc<Writer>, stop: CancellationToken) {
    let (writer, stop) = (|| writer.clone(), || stop.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(timers::run(writer(), stop()));
    tasks.spawn(catch_up::run(writer(), stop()));
    tasks.spawn(clock::run(writer(), stop()));
    tasks.spawn(blindness::run(writer(), stop()));
    tasks.spawn(housekeeping::run(writer(), stop()));
    if let Some(url) = &writer().settings.heartbeat_url {
        tasks.spawn(heartbeat::run(writer(), url.clone(), stop()));
    }
    while tasks.join_next().await.is_some() {}
}

/// Keeps up with what other nodes commit, so that no batch has much to catch up under its locks.
async fn follow_others(writer: Arc<Writer>) {
    loop {
        tokio::time::sleep(writer.cluster.beat().duration()).await;
        let follow = async {
            if !writer.cluster.does(SingletonJob::Expectations) {
                let mut db = writer.store.read().await?;
                writer.quality.follow_steering(&mut db).await?;
            }
            writer.load().await
        };
        if let Err(error) = follow.await {
            tracing::error!(%error, "this node can't follow the others");
        }
    }
}

/// Publishes the service's own events, each the present state of its thing.
pub(crate) struct OwnSource {
    writer: Arc<Writer>,
    id: Id,
}

impl OwnSource {
    pub async fn publish(&self, events: &[Event]) -> Result<()> {
        let sightings: Vec<_> = events
            .iter()
            .map(|event| sighting::Sighting::of(event, None))
            .collect();
        self.writer
            .apply(self.id, &sightings, Default::default())
            .await
    }

    /// All its things go, but for those with these keys.
    pub async fn retain(&self, keys: &[&str]) -> Result<()> {
        self.writer.remove_things(self.id, keys).await
    }
}

/// A hash that is stored, and so must be the same in every version.
fn digest(text: &str) -> i64 {
    let hash = Sha256::digest(text);
    i64::from_le_bytes(std::array::from_fn(|position| hash[position]))
}
