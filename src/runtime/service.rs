//! Starting and stopping the sources and the background jobs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ingest::Ingest;
use super::jobs;
use super::own_source::OwnSource;
use super::quality::Quality;
use super::running_source::RunningSource;
use super::settings::RuntimeConfig;
use super::shared_filters::Pending;
use super::writer::Writer;
use crate::cluster::{Calls, Cluster, SingletonJob};
use crate::engine::evaluation::STEPS_PER_SECOND;
use crate::engine::source::{DELETED, RETIREMENT_GRACE};
use crate::model::{Id, Span, Time, lock};
use crate::sources::Source;
use crate::store::{Result, Store, Tx};

pub(crate) struct Runtime {
    writer: Writer,
    /// By name.
    sources: Mutex<BTreeMap<String, Arc<RunningSource>>>,
    ready: AtomicBool,
    /// Requests that load their subscriptions wait here, where they hold no database connection.
    load_turns: Arc<tokio::sync::Mutex<()>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Runtime {
    /// The runtime's tasks join `tasks`, and end after `stop`.
    pub fn new(
        store: Store,
        settings: RuntimeConfig,
        registry: &mut Registry,
        tasks: TaskTracker,
        stop: CancellationToken,
    ) -> Self {
        Self {
            writer: Writer::new(store, settings, registry),
            sources: Mutex::default(),
            ready: AtomicBool::new(false),
            load_turns: Arc::default(),
            tasks,
            stop,
        }
    }

    /// Loads the filters, and starts the sources and the jobs. The `configured` sources are ranked
    /// in their order; the `saved` ones come with their ranks.
    pub async fn start(&self, configured: Vec<Source>, saved: Vec<(Source, i64)>) -> Result<()> {
        let writer = &self.writer;
        writer.cluster.joined().await;
        writer.refresh_filters(Pending::Load).await?;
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
        let usage = jobs::usage::run(writer.clone());
        (self.tasks).spawn(self.stop.clone().run_until_cancelled_owned(usage));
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
            && self.cluster().store_for_push().is_some()
    }

    /// Starts a source while the service runs, replacing any of the same name.
    pub async fn start_source(&self, source: Source, rank: i64) -> Result<()> {
        let old = self.stop_tasks_of(source.name()).await;
        let ingest = Ingest::register(self.writer.clone(), source, rank).await?;
        let replaced = old.filter(|old| *old != ingest.id);
        self.quality().negotiate().await;
        self.run_source(ingest);
        let at = self.writer.now() + RETIREMENT_GRACE;
        self.retire(replaced, at).await
    }

    /// Stops a source for good. Its things are gone, unless another source reports them.
    pub async fn delete_source(&self, name: &str) -> Result<()> {
        self.retire(self.stop_source(name).await, DELETED).await
    }

    /// Stops a source that is no longer configured. Its things stay for a while, as after a restart
    /// without it. In a cluster, housekeeping retires it once no node has it.
    pub async fn remove_source(&self, name: &str) -> Result<()> {
        let stopped = self.stop_source(name).await;
        let at = self.writer.now() + RETIREMENT_GRACE;
        self.retire(stopped.filter(|_| !self.writer.store.is_shared()), at)
            .await
    }

    /// Stops a source on this node only. Returns the ID of its record, if it was running.
    pub async fn stop_source(&self, name: &str) -> Option<Id> {
        self.quality().remove_publisher(name);
        self.stop_tasks_of(name).await
    }

    pub fn running_source(&self, name: &str) -> Option<Arc<RunningSource>> {
        lock(&self.sources).get(name).cloned()
    }

    pub fn running_sources(&self) -> Vec<Arc<RunningSource>> {
        lock(&self.sources).values().cloned().collect()
    }

    /// How many subscriptions the filters hold, and how many of them no index serves.
    pub fn filter_size(&self) -> (i64, i64) {
        let metrics = &self.writer.metrics;
        (metrics.subscriptions.get(), metrics.unindexed.get())
    }

    /// How often `now()` and `ago()` are evaluated again.
    pub fn reevaluate(&self) -> Span {
        self.writer.settings.reevaluate
    }

    /// Counts the time of a user's preview or search.
    pub fn record_scan(&self, user: Id, took: Duration) {
        let steps = took.as_secs_f64() * STEPS_PER_SECOND;
        self.writer.evaluator.budgets.record(user, steps as u64);
    }

    /// Stores now what this node has counted of its owners' processor time.
    pub async fn store_usage(&self) -> Result<()> {
        jobs::usage::store(&self.writer).await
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
            writer.cluster.run_with_lease(job, false, &stop, work).await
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
        let running = RunningSource::start(ingest, &self.tasks, self.stop.child_token());
        lock(&self.sources).insert(running.source().name().to_owned(), running);
    }

    async fn stop_tasks_of(&self, name: &str) -> Option<Id> {
        let running = lock(&self.sources).remove(name)?;
        running.stop().await;
        Some(running.id())
    }

    /// Commits a transaction that has added subscriptions and changed no others. It returns once they
    /// are loaded, which no push has to wait for.
    pub async fn commit_new_subscriptions(&self, tx: Tx) -> Result<()> {
        let pending = self.writer.evaluator.filters.mark_pending(&tx);
        tx.commit().await?;
        let (writer, turns) = (self.writer.clone(), self.load_turns.clone());
        // In a task of its own, so that the load goes on if the client disconnects.
        let load = tokio::spawn(async move {
            let (_pending, _turn) = (pending, turns.lock().await);
            // The subscriptions are saved in any case, and after a failure the next push loads them.
            writer.refresh_filters(Pending::Load).await.ok();
        });
        load.await.ok();
        Ok(())
    }
}

/// Loads the subscriptions and adaptations that other nodes commit, so that no push has to wait
/// while many of them are loaded.
async fn sync_with_other_nodes(writer: &Writer) {
    loop {
        tokio::time::sleep(writer.cluster.renewal_interval().duration()).await;
        let sync = async {
            let mut db = writer.refresh_filters(Pending::Load).await?;
            if !writer.cluster.is_running(SingletonJob::Expectations) {
                writer.quality.load_steering(&mut db).await?;
            }
            Result::Ok(())
        };
        if let Err(error) = sync.await {
            tracing::error!(%error, "the check for other nodes' changes failed");
        }
    }
}
