//! What the rest of the service asks of the cluster.

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::calls::{Calls, Request};
use super::node::{Node, Offer, Roster};
use super::{membership, messaging};
use crate::engine::Language;
use crate::model::{Id, Span, Time, lock, random_bytes};
use crate::store::{Fence, LeaseKey, Result, Store};

pub(crate) struct Cluster(Node);

impl Cluster {
    pub fn new(store: Store, name: String, lease: Span, language: Arc<Language>) -> Self {
        Self(Node {
            store,
            name,
            lease,
            language,
            last_overdue_at: Mutex::default(),
            mailbox: format!("pathbell_{}", hex::encode(random_bytes::<16>())),
            roster: watch::Sender::default(),
            offers: Mutex::default(),
            offers_changed: Notify::new(),
            pending_calls: Mutex::default(),
        })
    }

    /// Keeps this node in the cluster until the future is dropped.
    pub async fn maintain_membership(&self) {
        membership::maintain(&self.0).await
    }

    pub async fn joined(&self) {
        if self.0.store.is_shared() {
            let mut roster = self.0.roster.subscribe();
            let joined = roster.wait_for(|roster| roster.membership.is_some());
            joined.await.ok();
        }
    }

    /// Leaves the cluster, so that the other nodes take over at once.
    pub async fn leave(&self) -> Result<()> {
        let Some(membership) = self.0.roster.send_replace(Roster::default()).membership else {
            return Ok(());
        };
        let mut tx = self.0.store.write_metadata().await?;
        tx.delete_node(membership.node).await?;
        tx.commit().await
    }

    /// The ID of this node's row in the database.
    pub fn node(&self) -> Option<Id> {
        let roster = self.0.roster.borrow();
        roster.membership.as_ref().map(|fence| fence.node)
    }

    /// The store for a push that arrives now, or `None` if this node accepts none. The store refuses
    /// the push after an eviction: its sender has moved to another node, and has sent newer data.
    pub fn store_for_push(&self) -> Option<Store> {
        if !self.0.store.is_shared() {
            return Some(self.0.store.clone());
        }
        let roster = self.0.roster.borrow();
        let accepts = (roster.accepts_pushes_from).is_none_or(|from| from <= Instant::now());
        let membership = roster.membership.clone().filter(|_| accepts)?;
        Some(self.0.store.with_fence(membership))
    }

    pub fn size(&self) -> usize {
        self.0.roster.borrow().nodes.len().max(1)
    }

    /// When some node was last overdue, and so may have left pushes unanswered.
    pub fn last_overdue_at(&self) -> Time {
        *lock(&self.0.last_overdue_at)
    }

    pub fn lease(&self) -> Span {
        self.0.lease
    }

    pub fn renewal_interval(&self) -> Span {
        self.0.renewal_interval()
    }

    pub fn is_running(&self, job: impl Into<LeaseKey>) -> bool {
        self.0.calls_for(&job.into()).is_some()
    }

    pub fn offers(&self, job: &LeaseKey) -> bool {
        lock(&self.0.offers).contains_key(job)
    }

    /// Sends a request to the node that runs a job, which may be this one.
    pub async fn call<R: Request>(
        &self,
        job: impl Into<LeaseKey>,
        request: R,
    ) -> Result<R::Response> {
        messaging::call(&self.0, job.into(), request).await
    }

    /// Runs a job whenever this node has its lease. `work` must end after `stop`. If the lease is
    /// lost, `work` is dropped at any point, and its store commits nothing more.
    pub async fn run_with_lease<F: Future<Output = ()>>(
        &self,
        job: impl Into<LeaseKey>,
        is_balanced: bool,
        stop: &CancellationToken,
        work: impl Fn(Store, Calls) -> F,
    ) {
        let (node, job) = (&self.0, &job.into());
        let offer = |calls| lock(&node.offers).insert(job.clone(), Offer { is_balanced, calls });
        let _offer_guard = OfferGuard(node, job);
        offer(None);
        node.offers_changed.notify_one();
        let start = |store| {
            let (sender, calls) = Calls::new();
            offer(Some(sender));
            // Wakes the callers that are waiting for some node to run the job.
            node.roster.send_modify(|_| {});
            let work = work(store, calls);
            async {
                let _running_guard = RunningGuard(node, job);
                work.await
            }
        };
        self.run_while_fenced(|roster| roster.fence_of(job), stop, start)
            .await
    }

    /// As [`Self::run_with_lease`], for work that every node does while it is a member.
    pub async fn run_as_member<F: Future<Output = ()>>(
        &self,
        stop: &CancellationToken,
        work: impl Fn(Store) -> F,
    ) {
        self.run_while_fenced(|roster| roster.membership.clone(), stop, work)
            .await
    }

    async fn run_while_fenced<F: Future<Output = ()>>(
        &self,
        fence_in: impl Fn(&Roster) -> Option<Fence>,
        stop: &CancellationToken,
        work: impl Fn(Store) -> F,
    ) {
        if !self.0.store.is_shared() {
            return work(self.0.store.clone()).await;
        }
        let mut roster = self.0.roster.subscribe();
        while !stop.is_cancelled() {
            let fence = fence_in(&roster.borrow_and_update());
            let Some(fence) = fence else {
                stop.run_until_cancelled(roster.changed()).await;
                continue;
            };
            let held = (fence.node, fence.lease);
            let is_lost =
                |roster: &Roster| fence_in(roster).is_none_or(|now| (now.node, now.lease) != held);
            tokio::select! {
                biased;
                () = async { drop(roster.wait_for(is_lost).await) } => {}
                () = work(self.0.store.with_fence(fence)) => return,
            }
        }
    }

    /// Makes batches lock their things as they do beside other nodes.
    #[cfg(test)]
    pub fn simulate_other_nodes(&self) {
        let nodes = vec![Default::default(); 2];
        self.0.roster.send_modify(|roster| roster.nodes = nodes);
    }
}

/// Marks the job as not running when it is dropped.
struct RunningGuard<'a>(&'a Node, &'a LeaseKey);

impl Drop for RunningGuard<'_> {
    fn drop(&mut self) {
        if let Some(offer) = lock(&self.0.offers).get_mut(self.1) {
            offer.calls = None;
        }
    }
}

/// Withdraws the offer of the job when it is dropped.
struct OfferGuard<'a>(&'a Node, &'a LeaseKey);

impl Drop for OfferGuard<'_> {
    fn drop(&mut self) {
        lock(&self.0.offers).remove(self.1);
        self.0.offers_changed.notify_one();
    }
}
