//! One source's queue of pushes. Pushes that wait together share a commit, and a large group is
//! matched while the group before it is being committed.

use std::sync::Mutex;

use tokio::sync::{Mutex as AsyncMutex, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::ingest::Ingest;
use super::writer::{MatchedAhead, UPDATES_PER_BATCH};
use crate::model::{Time, lock};
use crate::sources::{Activity, Sink, Submission, View};
use crate::store::{Result, Store};

/// One collects and matches a group while the other commits the group before.
pub(super) const WORKERS: usize = 2;
const MAX_WAITING_PUSHES: usize = 2000;
/// A smaller group gains more from taking in later pushes than from being matched early.
const MIN_EVENTS_TO_MATCH_EARLY: usize = UPDATES_PER_BATCH / 4;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PushError {
    #[error("too many pushes are waiting for this source")]
    Busy,
    /// Part of the view may be stored. Pushing it again does no harm.
    #[error("the view could not be stored")]
    NotStored,
}

struct Push {
    /// The store refuses to commit if this node was evicted after the push arrived. `None` for a flush.
    view: Option<(View, Store)>,
    began: Time,
    stored: oneshot::Sender<()>,
    /// The sender's share of the memory for request bodies, held while the view waits.
    _memory_permit: Box<dyn Send + Sync>,
}

pub(super) struct PushQueue {
    ingest: Ingest,
    sender: mpsc::Sender<Push>,
    /// Held by the worker that is collecting a group.
    receiver: AsyncMutex<mpsc::Receiver<Push>>,
    /// Held by the worker that is committing a group.
    committing: AsyncMutex<()>,
    /// When a push last could not be stored. `expire` counts from then at the earliest.
    last_gap: Mutex<Time>,
}

/// Pushes that share a commit.
#[derive(Default)]
struct PushGroup {
    pushes: Vec<Push>,
    events: usize,
    matched_ahead: Option<MatchedAhead>,
}

impl PushQueue {
    pub fn new(ingest: Ingest) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING_PUSHES);
        Self {
            ingest: Ingest {
                writer: ingest.writer.failing_fast(),
                ..ingest
            },
            sender,
            receiver: AsyncMutex::new(receiver),
            committing: AsyncMutex::default(),
            last_gap: Mutex::default(),
        }
    }

    /// Returns once the view is durable.
    pub async fn push(
        &self,
        view: View,
        store: Store,
        memory_permit: Box<dyn Send + Sync>,
    ) -> std::result::Result<(), PushError> {
        let (push, stored) = self.new_push(Some((view, store)), memory_permit);
        self.sender.try_send(push).map_err(|_| PushError::Busy)?;
        stored.await.map_err(|_| PushError::NotStored)
    }

    /// Returns once the pushes that are now waiting on this node are stored, or have failed.
    pub async fn flush(&self) {
        let (push, stored) = self.new_push(None, Box::new(()));
        self.sender.send(push).await.ok();
        stored.await.ok();
    }

    pub fn mark_ingest_gap(&self) {
        *lock(&self.last_gap) = self.ingest.writer.now();
    }

    pub fn last_ingest_gap(&self) -> Time {
        *lock(&self.last_gap)
    }

    /// Collects and commits groups until `stop`. [`WORKERS`] tasks run this at once.
    pub async fn work(&self, stop: &CancellationToken) {
        loop {
            let mut receiver = self.receiver.lock().await;
            let Some(mut group) = self.collect(&mut receiver, stop).await else {
                return;
            };
            // Taken before the receiver is released, so that groups commit in order.
            let committing = self.committing.lock().await;
            if group.matched_ahead.is_none() {
                group.fill(&mut receiver);
            }
            drop(receiver);
            let committed = group.commit(&self.ingest).await;
            if let Err(error) = committed {
                self.mark_ingest_gap();
                let source = self.ingest.source.name();
                tracing::error!(source, %error, "pushes could not be stored");
                continue;
            }
            drop(committing);
            group.acknowledge(&self.ingest);
        }
    }

    /// Refuses the waiting pushes and all later ones. It is for when the workers have ended.
    pub async fn close(&self) {
        let mut receiver = self.receiver.lock().await;
        receiver.close();
        while receiver.recv().await.is_some() {}
    }

    fn new_push(
        &self,
        view: Option<(View, Store)>,
        memory_permit: Box<dyn Send + Sync>,
    ) -> (Push, oneshot::Receiver<()>) {
        let (stored, receiver) = oneshot::channel();
        let push = Push {
            view,
            began: self.ingest.writer.now(),
            stored,
            _memory_permit: memory_permit,
        };
        (push, receiver)
    }

    /// Waits for the next group. Returns `None` after `stop`.
    async fn collect(
        &self,
        receiver: &mut mpsc::Receiver<Push>,
        stop: &CancellationToken,
    ) -> Option<PushGroup> {
        let mut group = PushGroup::default();
        group.add(stop.run_until_cancelled(receiver.recv()).await??);
        group.fill(receiver);
        if group.events >= MIN_EVENTS_TO_MATCH_EARLY {
            // After a failure here, the commit matches again and reports the error.
            let matched = Box::pin(self.ingest.match_ahead(&group.submission(&self.ingest))).await;
            group.matched_ahead = matched.ok();
        }
        Some(group)
    }
}

impl PushGroup {
    fn add(&mut self, push: Push) {
        let events = push.view.as_ref().map(|(view, store)| {
            // Pushes from before this node's eviction are outdated, and fail.
            let is_current = |(_, other): &(View, Store)| other.node() == store.node();
            (self.pushes).retain(|earlier| earlier.view.as_ref().is_none_or(is_current));
            view.events.len()
        });
        self.events += events.unwrap_or(0).max(1);
        self.pushes.push(push);
    }

    fn fill(&mut self, receiver: &mut mpsc::Receiver<Push>) {
        while self.events < UPDATES_PER_BATCH
            && let Ok(push) = receiver.try_recv()
        {
            self.add(push);
        }
    }

    fn views(&self) -> impl Iterator<Item = &(View, Store)> {
        self.pushes.iter().flat_map(|push| &push.view)
    }

    fn submission(&self, ingest: &Ingest) -> Submission<'_> {
        let views = Vec::from_iter(self.views().map(|(view, _)| view));
        ingest.pushes(&views, self.pushes[0].began)
    }

    async fn commit(&mut self, ingest: &Ingest) -> Result<()> {
        let matched_ahead = self.matched_ahead.take();
        let Some((_, store)) = self.views().next() else {
            return Ok(());
        };
        let (ingest, submission) = (ingest.with_store(store.clone()), self.submission(ingest));
        Box::pin(ingest.submit_matched(submission, matched_ahead)).await
    }

    /// Counts the committed views, and answers their senders.
    fn acknowledge(self, ingest: &Ingest) {
        for (view, _) in self.views() {
            ingest.record(Activity::PartialView(view, self.pushes[0].began));
        }
        for push in self.pushes {
            push.stored.send(()).ok();
        }
    }
}
