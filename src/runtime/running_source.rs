//! A source at work. Every node accepts its pushes. One node has the lease to poll it, and one
//! node that of each of its partitions.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ingest::Ingest;
use super::poller::{self, GetStatus, PollNow, PollerStatus};
use super::pushes::{self, PushError, PushQueue};
use crate::model::Id;
use crate::sources::{Source, View};
use crate::store::{LeaseKey, Store};

const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct RunningSource {
    ingest: Ingest,
    pushes: PushQueue,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl RunningSource {
    pub(super) fn start(ingest: Ingest, tasks: &TaskTracker, stop: CancellationToken) -> Arc<Self> {
        let running = Arc::new(Self {
            pushes: PushQueue::new(ingest.clone()),
            ingest,
            stop,
            stopped: CancellationToken::new(),
        });
        let own = running.clone();
        tasks.spawn(async move {
            let _signal_end = own.stopped.clone().drop_guard();
            let mut workers = JoinSet::new();
            for _ in 0..pushes::WORKERS {
                let own = own.clone();
                workers.spawn(async move { own.pushes.work(&own.stop).await });
            }
            let pushes = async {
                // Also after a worker's panic, no push may be left without an answer.
                while workers.join_next().await.is_some() {}
                own.pushes.close().await;
            };
            join(pushes, own.read()).await;
        });
        running
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.ingest.source
    }

    /// The ID of the source's record.
    pub fn id(&self) -> Id {
        self.ingest.id
    }

    /// Asks the node that polls the source to do so now, and does not wait for the poll.
    pub fn poll_now(self: Arc<Self>) {
        tokio::spawn(async move {
            let (cluster, lease) = (&self.ingest.writer.cluster, LeaseKey::of_source(self.id()));
            if cluster.call(lease, PollNow).await.is_err() {
                let source = self.source().name();
                tracing::warn!(source, "no node could be asked to poll it");
            }
        });
    }

    /// What the node that polls the source is doing. `None` if no node answers promptly.
    pub async fn poller_status(&self) -> Option<PollerStatus> {
        let (cluster, lease) = (&self.ingest.writer.cluster, LeaseKey::of_source(self.id()));
        let status = tokio::time::timeout(STATUS_TIMEOUT, cluster.call(lease, GetStatus));
        status.await.ok()?.ok()
    }

    /// Returns once the view is durable. `memory_permit` is dropped together with the view.
    pub async fn push(
        &self,
        view: View,
        store: Store,
        memory_permit: impl Send + Sync + 'static,
    ) -> Result<(), PushError> {
        self.pushes.push(view, store, Box::new(memory_permit)).await
    }

    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    async fn read(&self) {
        let (ingest, source, stop) = (&self.ingest, self.source(), &self.stop);
        let cluster = &ingest.writer.cluster;
        let read_source = |store: Store, calls| async move {
            // Boxed, since each future that it is passed to would keep room for a copy.
            let polling = Box::pin(poller::run(
                ingest.with_store(store.clone()),
                &self.pushes,
                calls,
                stop,
            ));
            match source.has_single_reader() {
                true => join(polling, self.read_partition(store, "")).await.0,
                false => polling.await,
            }
        };
        let partitions = source.partitions().iter().map(|name| {
            let lease = LeaseKey {
                source: ingest.id,
                name: name.clone(),
            };
            cluster.run_with_lease(lease, true, stop, move |store, _| {
                self.read_partition(store, name)
            })
        });
        let (lease, is_balanced) = (LeaseKey::of_source(ingest.id), source.has_single_reader());
        let partitions = join_all(partitions);
        join(
            cluster.run_with_lease(lease, is_balanced, stop, read_source),
            partitions,
        )
        .await;
    }

    async fn read_partition(&self, store: Store, partition: &str) {
        let sink = self.ingest.with_store(store);
        let reading = self.source().read(partition, &sink);
        self.stop.run_until_cancelled(reading).await;
    }
}
