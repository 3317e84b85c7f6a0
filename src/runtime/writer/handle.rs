//! What all tasks of a node share, and the transaction in which they take turns to write.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use tokio::sync::RwLock;

use super::pause::pause_subscriptions;
use crate::cluster::Cluster;
use crate::engine::Changeset;
use crate::engine::evaluation::Filters;
use crate::model::{NoticeKind, Time};
use crate::runtime::evaluator::Evaluator;
use crate::runtime::metrics::Metrics;
use crate::runtime::quality::Quality;
use crate::runtime::settings::RuntimeConfig;
use crate::runtime::shared_filters::Pending;
use crate::store::{Db, Error, Result, Store, Turn, Tx, Workload};

/// The writer counts as stalled once it has waited this long for the database's lock.
const STALL_TIME: Duration = Duration::from_millis(1400);
const STALL_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// A handle on the node's one writer. Each task has its own, since its store may check a lease.
#[derive(Clone)]
pub(in crate::runtime) struct Writer {
    pub store: Store,
    /// Whether its transactions fail while the writer is stalled, rather than wait.
    fails_fast: bool,
    shared: Arc<WriterState>,
}

pub(in crate::runtime) struct WriterState {
    pub settings: RuntimeConfig,
    pub metrics: Metrics,
    pub quality: Quality,
    pub cluster: Arc<Cluster>,
    pub evaluator: Evaluator,
    /// A batch that keeps having to match again holds this for reading. No catch-up pass begins
    /// meanwhile, because each new pass would outdate its matches once more.
    pub catch_up_gate: RwLock<()>,
}

impl Deref for Writer {
    type Target = WriterState;

    fn deref(&self) -> &WriterState {
        &self.shared
    }
}

pub(in crate::runtime) struct Transaction<'w> {
    pub tx: Tx,
    pub now: Time,
    writer: &'w Writer,
    notice_counts: BTreeMap<NoticeKind, u64>,
    began: Instant,
    _turn: Turn,
}

impl Writer {
    pub fn new(store: Store, settings: RuntimeConfig, registry: &mut Registry) -> Self {
        let (node, language) = (settings.node.clone(), settings.language.clone());
        let cluster = Cluster::new(store.clone(), node, settings.lease, language.clone());
        let cluster = Arc::new(cluster);
        let shared = Arc::new(WriterState {
            quality: Quality::new(&settings, cluster.clone(), store.is_shared()),
            evaluator: Evaluator::new(Filters::default(), language),
            metrics: Metrics::new(registry),
            catch_up_gate: RwLock::default(),
            cluster,
            settings,
        });
        Self {
            store,
            shared,
            fails_fast: false,
        }
    }

    /// The same writer through another store, usually one that checks a lease.
    pub fn with_store(&self, store: Store) -> Self {
        Self {
            store,
            ..self.clone()
        }
    }

    /// The same writer for pushes, whose senders should learn of a stall and try again.
    pub fn failing_fast(self) -> Self {
        Self {
            fails_fast: true,
            ..self
        }
    }

    pub fn now(&self) -> Time {
        (self.settings.clock)()
    }

    /// Brings the filters up to date, and pauses the subscriptions that no longer parse.
    pub async fn refresh_filters(&self, pending: Pending) -> Result<Db> {
        let mut db = self.store.read().await?;
        self.evaluator.filters.refresh(&mut db, pending).await?;
        let (subscriptions, unindexed, pauses) = self.evaluator.filters.status().await;
        self.metrics.subscriptions.set(subscriptions as i64);
        self.metrics.unindexed.set(unindexed as i64);
        if !pauses.is_empty() {
            let mut tx = self.store.write().await?;
            pause_subscriptions(&mut tx, &self.settings.urls, &pauses, self.now()).await?;
            tx.commit().await?;
        }
        Ok(db)
    }

    /// Begins a job's transaction, which runs alone in the whole cluster.
    pub async fn begin(&self) -> Result<Transaction<'_>> {
        self.begin_with(Workload::Jobs, self.store.write()).await
    }

    pub async fn begin_with(
        &self,
        workload: Workload,
        tx: impl Future<Output = Result<Tx>>,
    ) -> Result<Transaction<'_>> {
        let begin = self.store.batch_queue().begin(workload, tx);
        let (tx, _turn) = tokio::select! {
            begun = begin => begun?,
            () = self.stalled(), if self.fails_fast => return Err(Error::Stalled),
        };
        Ok(Transaction {
            tx,
            now: self.now(),
            writer: self,
            notice_counts: BTreeMap::new(),
            began: Instant::now(),
            _turn,
        })
    }

    async fn stalled(&self) {
        loop {
            tokio::time::sleep(STALL_CHECK_INTERVAL).await;
            if self.store.batch_queue().blocked_for() >= STALL_TIME {
                return;
            }
        }
    }
}

impl Transaction<'_> {
    /// Writes a changeset, and pauses the subscriptions that it names or that pass a quota by it.
    pub async fn write(&mut self, changeset: &mut Changeset<'_>) -> Result<()> {
        let (tx, settings) = (&mut self.tx, &self.writer.settings);
        if changeset.applied == 0 && changeset.notices.is_empty() {
            return Ok(());
        }
        tx.write_changeset(changeset, self.now).await?;
        let owners = Vec::from_iter(changeset.begun.keys().copied());
        let quota = settings.max_open_incidents;
        for owner in tx.owners_over_quota(&owners, quota.into()).await? {
            changeset.pause_for_quota(owner, quota);
        }
        if !changeset.pauses.is_empty() {
            if tx.is_concurrent() {
                return Err(Error::NeedsExclusiveLock);
            }
            pause_subscriptions(tx, &settings.urls, &changeset.pauses, self.now).await?;
        }
        for notice in &changeset.notices {
            *self.notice_counts.entry(notice.kind).or_default() += notice.channels.len() as u64;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        self.tx.commit().await?;
        let (metrics, took) = (&self.writer.metrics, self.began.elapsed());
        metrics.batch_seconds.observe(took.as_secs_f64());
        for (kind, count) in self.notice_counts {
            let labels = [("kind", kind.into_str())];
            metrics.notices.get_or_create(&labels).inc_by(count);
        }
        Ok(())
    }
}
