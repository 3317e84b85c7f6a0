//! Starting and stopping the sources and the background jobs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::join;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ingest::Ingest;
use super::jobs;
use super::own_source::OwnSource;
use super::quality::Quality;
use super::running_source::Feed;
use super::settings::Settings;
use super::writer::Writer;
use crate::cluster::{Calls, Cluster, SingletonJob};
use crate::engine::source::{DELETED, RETIREMENT_GRACE};
use crate::model::{Id, Time, lock};
use crate::sources::Source;
use crate::store::{Result, Store};

pub(crate) struct Runtime {
    writer: Writer,
    /// By name.
    sources: Mutex<BTreeMap<String, Arc<Feed>>>,
    ready: AtomicBool,
    tasks: TaskTracker,
    stop: CancellationToken,
}

// TEMPORARY
impl std::ops::Deref for Runtime {
    type Target = Quality;

    fn deref(&self) -> &Quality {
        self.quality()
    }
}

impl Runtime {
    /// The runtime's tasks join `tasks`, and end after `stop`.
    pub fn new(
        store: Store,
        settings: Settings,
        registry: &mut Registry,
        tasks: TaskTracker,
        stop: CancellationToken,
    ) -> Self {
        Self {
            writer: Writer::new(store, settings, registry),
            sources: Mutex::default(),
            ready: AtomicBool::new(false),
            tasks,
            stop,
        }
    }

    /// Loads the filters, and starts the sources and the jobs. The `configured` sources are ranked
    /// in their order; the `saved` ones come with their ranks.
    pub async fn start(&self, configured: Vec<Source>, saved: Vec<(Source, i64)>) -> Result<()> {
        let writer = &self.writer;
        writer.cluster.joined().await;
        writer.refresh_filters().await?;
        // The first node to start retires all sources, and registering brings back those that are
        // still configured. While other nodes run, housekeeping finds the sources that none has.
        let mut tx = writer.store.write().await?;
        if tx.leases().await?.is_empty() {
            for record in tx.sources().await? {
                let at = writer.now() + RETIREMENT_GRACE;
                tx.retire_source(record.id, at).await?;
            }
        }
        tx.commit().await?;
        let mut ingests = Vec::new();
        for (source, rank) in configured.into_iter().zip(0..).chain(saved) {
            ingests.push(Ingest::register(writer.clone(), source, rank).await?);
        }
        self.spawn_job(SingletonJob::Expectations, jobs::expectations::run);
        self.quality().negotiate().await;
        // No source polls before all are registered, or it would take the lead from retired ones.
        for ingest in ingests {
            self.run_source(ingest);
        }
        self.spawn_job(SingletonJob::Timers, |writer, _, stop| {
            jobs::run(writer, stop)
        });
        if writer.store.is_shared() {
            let writer = writer.clone();
            let syncing = async move {
                let forwarding = writer.quality.forward_observations();
                join(sync_with_other_nodes(&writer), forwarding).await
            };
            (self.tasks).spawn(self.stop.clone().run_until_cancelled_owned(syncing));
        }
        self.ready.store(true, Ordering::Release);
        Ok(())
    }

    pub fn cluster(&self) -> &Cluster {
        &self.writer.cluster
    }

    pub fn quality(&self) -> &Quality {
        &self.writer.quality
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
            && !self.stop.is_cancelled()
            && self.cluster().admit().is_some()
    }

    /// Starts a source while the service runs, replacing any of the same name.
    // RENAME start_source
    pub async fn attach(&self, source: Source, rank: i64) -> Result<()> {
        let old = self.stop_tasks_of(source.name()).await;
        let ingest = Ingest::register(self.writer.clone(), source, rank).await?;
        let replaced = old.filter(|old| *old != ingest.id);
        self.quality().negotiate().await;
        self.run_source(ingest);
        let at = self.writer.now() + RETIREMENT_GRACE;
        self.retire(replaced, at).await
    }

    /// Stops a source for good. Its things are gone, unless another source reports them.
    // RENAME delete_source
    pub async fn detach(&self, name: &str) -> Result<()> {
        self.retire(self.forget(name).await, DELETED).await
    }

    /// Stops a source on this node only. Returns the ID of its record, if it was running.
    // RENAME stop_source
    pub async fn forget(&self, name: &str) -> Option<Id> {
        self.quality().remove_publisher(name);
        self.stop_tasks_of(name).await
    }

    // RENAME running_source
    pub fn feed(&self, name: &str) -> Option<Arc<Feed>> {
        lock(&self.sources).get(name).cloned()
    }

    // RENAME running_sources
    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        lock(&self.sources).values().cloned().collect()
    }

    /// How many subscriptions the filters hold, and how many of them no index serves.
    pub fn filter_size(&self) -> (i64, i64) {
        let metrics = &self.writer.metrics;
        (metrics.subscriptions.get(), metrics.unindexed.get())
    }

    /// A source for Pathbell's own events of one type, which writes through this store.
    pub async fn own_source(&self, store: &Store, event_type: &str) -> Result<OwnSource> {
        OwnSource::register(self.writer.with_store(store.clone()), event_type).await
    }

    fn spawn_job<F: Future<Output = ()> + Send + 'static>(
        &self,
        job: SingletonJob,
        work: fn(Writer, Calls, CancellationToken) -> F,
    ) {
        let (writer, stop) = (self.writer.clone(), self.stop.clone());
        self.tasks.spawn(async move {
            let work = |store, calls| work(writer.with_store(store), calls, stop.clone());
            writer.cluster.lead(job, false, &stop, work).await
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

    fn run_source(&self, ingest: Ingest) {
        let running = Feed::start(ingest, &self.tasks, self.stop.child_token());
        lock(&self.sources).insert(running.source().name().to_owned(), running);
    }

    async fn stop_tasks_of(&self, name: &str) -> Option<Id> {
        let running = lock(&self.sources).remove(name)?;
        running.stop().await;
        Some(running.id())
    }
}

/// Loads the subscriptions and adaptations that other nodes commit, so that no push has to wait
/// while many of them are loaded.
async fn sync_with_other_nodes(writer: &Writer) {
    loop {
        tokio::time::sleep(writer.cluster.beat().duration()).await;
        let sync = async {
            let mut db = writer.refresh_filters().await?;
            if !writer.cluster.does(SingletonJob::Expectations) {
                writer.quality.load_steering(&mut db).await?;
            }
            Result::Ok(())
        };
        if let Err(error) = sync.await {
            tracing::error!(%error, "this node can't follow the others");
        }
    }
}
