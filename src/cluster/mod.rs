//! Equal nodes on one PostgreSQL: which of them does each [`LeaseKey`], and how the others reach it.
//!
//! A service on SQLite is alone, and has every duty from the start.

mod calls;
mod membership;
mod sharing;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Deserialize;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use calls::Calls;

use crate::engine::Language;
use crate::model::{Id, Span, Time, lock};
use crate::store::{Fence, LeaseKey, LeaseRecord, NodeRecord, Store};

/// `[cluster]`
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    /// How long a dead node's work waits.
    pub lease: Span,
    /// A node that starts takes the place of any other of its name at once.
    pub node: Option<String>,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self {
            lease: Span::seconds(10),
            node: None,
        }
    }
}

/// The service's own work that runs once.
#[derive(Clone, Copy)]
pub(crate) enum SingletonJob {
    /// Also catching up, `now()`, blindness, pruning and the heartbeat.
    Timers,
    Expectations,
    Federation,
    Letters,
}

impl From<SingletonJob> for LeaseKey {
    fn from(office: SingletonJob) -> Self {
        let name = match office {
            SingletonJob::Timers => "timers",
            SingletonJob::Expectations => "expectations",
            SingletonJob::Federation => "federation",
            SingletonJob::Letters => "letters",
        };
        Self {
            source: Id::default(),
            name: name.to_owned(),
        }
    }
}

pub(crate) struct Cluster {
    store: Store,
    name: String,
    lease: Span,
    language: Arc<Language>,
    mailbox: String,
    /// When a node was last seen to be overdue.
    doubted_at: Mutex<Time>,
    roster: watch::Sender<Roster>,
    /// The duties that this node is ready to do.
    offers: Mutex<BTreeMap<LeaseKey, Offer>>,
    offers_changed: Notify,
    replies: calls::Replies,
}

struct Offer {
    /// Whether it is work enough to be moved for the sake of an even spread.
    spreads: bool,
    /// While this node is doing it.
    calls: Option<mpsc::Sender<calls::Call>>,
}

/// The cluster as this node last saw it.
#[derive(Default)]
struct Roster {
    /// `None` before it has joined, and after an eviction.
    place: Option<Fence>,
    /// Set after an eviction.
    admits_from: Option<Instant>,
    nodes: Vec<NodeRecord>,
    leases: BTreeMap<LeaseKey, LeaseRecord>,
}

impl Roster {
    fn fence_of(&self, duty: &LeaseKey) -> Option<Fence> {
        let place = self.place.clone()?;
        let lease = self.leases.get(duty)?;
        (lease.node == place.node).then_some(Fence {
            lease: Some(lease.id),
            ..place
        })
    }
}

impl Cluster {
    pub fn new(store: Store, name: String, lease: Span, language: Arc<Language>) -> Self {
        let mut secret = [0; 16];
        if getrandom::fill(&mut secret).is_err() {
            fastrand::fill(&mut secret);
        }
        Self {
            store,
            name,
            lease,
            language,
            doubted_at: Mutex::default(),
            mailbox: format!("pathbell_{:032x}", u128::from_le_bytes(secret)),
            roster: watch::Sender::default(),
            offers: Mutex::default(),
            offers_changed: Notify::new(),
            replies: Default::default(),
        }
    }

    /// Its row in the database.
    pub fn node(&self) -> Option<Id> {
        self.roster.borrow().place.as_ref().map(|place| place.node)
    }

    /// The store for a push that arrives now, if this node takes any. The sender of one that has lain
    /// here through an eviction has long gone on at another node, and it would undo what came later.
    pub fn admit(&self) -> Option<Store> {
        if !self.store.is_shared() {
            return Some(self.store.clone());
        }
        let roster = self.roster.borrow();
        let is_settled = roster.admits_from.is_none_or(|from| from <= Instant::now());
        let place = roster.place.clone().filter(|_| is_settled)?;
        Some(self.store.behind(place))
    }

    pub fn size(&self) -> usize {
        self.roster.borrow().nodes.len().max(1)
    }

    /// Since when no node has been overdue, and so left pushes unheard.
    pub fn sound_since(&self) -> Time {
        *lock(&self.doubted_at)
    }

    pub fn lease(&self) -> Span {
        self.lease
    }

    pub fn does(&self, duty: impl Into<LeaseKey>) -> bool {
        let offers = self.offers();
        offers
            .get(&duty.into())
            .is_some_and(|offer| offer.calls.is_some())
    }

    pub fn is_ready_for(&self, duty: &LeaseKey) -> bool {
        self.offers().contains_key(duty)
    }

    /// Does a duty whenever this node has its lease. `work` ends after `stop`, or is dropped at any
    /// point when the lease is lost; its store commits nothing from then on.
    pub async fn lead<F: Future<Output = ()>>(
        &self,
        duty: impl Into<LeaseKey>,
        spreads: bool,
        stop: &CancellationToken,
        work: impl Fn(Store, Calls) -> F,
    ) {
        let duty = &duty.into();
        let offer = |calls| self.offers().insert(duty.clone(), Offer { spreads, calls });
        let _withdrawal = Withdrawal(self, duty);
        offer(None);
        self.offers_changed.notify_one();
        let start = |store| {
            let (sender, calls) = Calls::new();
            offer(Some(sender));
            // Callers may be waiting for a node to answer.
            self.roster.send_modify(|_| {});
            let work = work(store, calls);
            async {
                let _idle = Idle(self, duty);
                work.await
            }
        };
        self.whenever(|roster| roster.fence_of(duty), stop, start)
            .await
    }

    /// As [`lead`](Self::lead), for work that every node does for as long as it has its place.
    pub async fn take_part<F: Future<Output = ()>>(
        &self,
        stop: &CancellationToken,
        work: impl Fn(Store) -> F,
    ) {
        self.whenever(|roster| roster.place.clone(), stop, work)
            .await
    }

    async fn whenever<F: Future<Output = ()>>(
        &self,
        fence_in: impl Fn(&Roster) -> Option<Fence>,
        stop: &CancellationToken,
        work: impl Fn(Store) -> F,
    ) {
        if !self.store.is_shared() {
            return work(self.store.clone()).await;
        }
        let mut roster = self.roster.subscribe();
        while !stop.is_cancelled() {
            let fence = fence_in(&roster.borrow_and_update());
            let Some(fence) = fence else {
                stop.run_until_cancelled(roster.changed()).await;
                continue;
            };
            let held = (fence.node, fence.lease);
            let has_fallen =
                |roster: &Roster| fence_in(roster).is_none_or(|now| (now.node, now.lease) != held);
            tokio::select! {
                biased;
                () = async { drop(roster.wait_for(has_fallen).await) } => {}
                () = work(self.store.behind(fence)) => return,
            }
        }
    }

    fn offers(&self) -> MutexGuard<'_, BTreeMap<LeaseKey, Offer>> {
        lock(&self.offers)
    }
}

/// When it is dropped, this node has stopped doing the duty.
struct Idle<'a>(&'a Cluster, &'a LeaseKey);

impl Drop for Idle<'_> {
    fn drop(&mut self) {
        if let Some(offer) = self.0.offers().get_mut(self.1) {
            offer.calls = None;
        }
    }
}

/// When it is dropped, this node will not do the duty again.
struct Withdrawal<'a>(&'a Cluster, &'a LeaseKey);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.offers().remove(self.1);
        self.0.offers_changed.notify_one();
    }
}

#[cfg(test)]
impl Cluster {
    /// Has batches run as they do beside other nodes.
    pub fn imagine_company(&self) {
        let node = NodeRecord {
            id: Id::default(),
            name: String::new(),
            version: String::new(),
            mailbox: String::new(),
            started_at: Default::default(),
            silence: Span::ZERO,
            is_expired: false,
        };
        self.roster
            .send_modify(|roster| roster.nodes = vec![node; 2]);
    }
}
