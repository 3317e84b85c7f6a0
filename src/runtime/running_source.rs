//! A source at work. Every node accepts its pushes. One node has the lease to poll it, and one
//! node that of each of its partitions.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ingest::Ingest;
use super::poller::{self, PollNow};
use super::pushes::{PushError, PushQueue};
use super::subject;
use crate::model::Id;
use crate::sources::{Kind, Source, View};
use crate::store::{LeaseKey, Store};

// RENAME RunningSource
pub(crate) struct Feed {
    ingest: Ingest,
    pushes: PushQueue,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Feed {
    pub(super) fn start(ingest: Ingest, tasks: &TaskTracker, stop: CancellationToken) -> Arc<Self> {
        let (pushes, receiver) = PushQueue::new(ingest.clone());
        let running = Arc::new(Self {
            ingest,
            pushes,
            stop,
            stopped: CancellationToken::new(),
        });
        let own = running.clone();
        tasks.spawn(async move {
            let _signal_end = own.stopped.clone().drop_guard();
            tokio::join!(own.pushes.run(receiver, &own.stop), own.read());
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
        let is_balanced = source.every().is_some() || source.kind() == Kind::Broker;
        let poll = |store, calls| poller::run(ingest.with_store(store), &self.pushes, calls, stop);
        let follow = |name: &String| {
            let lease = LeaseKey {
                source: ingest.id,
                name: name.clone(),
            };
            let name = name.clone();
            cluster.lead(lease, true, stop, move |store, _| {
                subject::run(ingest.with_store(store), name.clone(), stop.clone())
            })
        };
        tokio::join!(
            cluster.lead(LeaseKey::of_source(ingest.id), is_balanced, stop, poll),
            join_all(source.subjects().iter().map(follow)),
        );
    }
}
