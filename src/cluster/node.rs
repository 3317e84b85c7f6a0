//! This node's state, which its membership, its messaging and its jobs share.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::Instant;

use super::calls::{Call, Reply};
use crate::engine::Language;
use crate::model::{Span, Time, lock};
use crate::store::{Fence, LeaseKey, LeaseRecord, NodeRecord, Store};

pub(super) struct Node {
    pub store: Store,
    pub name: String,
    pub lease: Span,
    pub language: Arc<Language>,
    /// The secret `NOTIFY` channel on which this node receives calls.
    pub mailbox: String,
    /// When some node was last seen to be late in renewing its membership.
    pub last_overdue_at: Mutex<Time>,
    pub roster: watch::Sender<Roster>,
    /// The jobs that this node is ready to run.
    pub offers: Mutex<BTreeMap<LeaseKey, Offer>>,
    pub offers_changed: Notify,
    /// This node's calls to others that await a reply, by their numbers.
    pub pending_calls: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
}

pub(super) struct Offer {
    /// Whether the job is heavy enough to be moved for an even load.
    pub is_balanced: bool,
    /// Set while this node runs the job.
    pub calls: Option<mpsc::Sender<Call>>,
}

/// The cluster as this node last saw it.
#[derive(Default)]
pub(super) struct Roster {
    /// `None` before this node has joined, and after an eviction.
    pub membership: Option<Fence>,
    /// After an eviction, pushes are refused until this time.
    pub accepts_pushes_from: Option<Instant>,
    pub nodes: Vec<NodeRecord>,
    pub leases: BTreeMap<LeaseKey, LeaseRecord>,
}

impl Roster {
    /// The fence for a job whose lease this node holds.
    pub fn fence_of(&self, job: &LeaseKey) -> Option<Fence> {
        let membership = self.membership.clone()?;
        let lease = self.leases.get(job)?;
        (lease.node == membership.node).then_some(Fence {
            lease: Some(lease.id),
            ..membership
        })
    }
}

impl Node {
    /// How often a node renews its membership and looks at the others.
    pub fn renewal_interval(&self) -> Span {
        Span(self.lease.0 / 8).min(Span(500))
    }

    /// How long a renewal lasts: the lease, less the time that others need to notice and take over.
    pub fn term(&self) -> Span {
        Span(self.lease.0 - 2 * self.renewal_interval().0)
    }

    /// Where the calls for a job go, if this node is running it.
    pub fn calls_for(&self, job: &LeaseKey) -> Option<mpsc::Sender<Call>> {
        lock(&self.offers).get(job)?.calls.clone()
    }
}
