//! The state that a store shares with its clones and its transactions.

use std::sync::Arc;

use tokio::sync::{Mutex, Notify, watch};
use tokio::time::Instant;

use crate::model::{Id, IdPrefix};
use crate::store::db::batch_queue::BatchQueue;
use crate::store::db::connections::Connections;
use crate::store::rule_cache::RuleCache;
use crate::store::thing_cache::ThingCache;
use crate::store::{Db, Error, Result};

pub(in crate::store) struct Shared {
    pub connections: Arc<Connections>,
    /// Held while a message to another node is posted.
    pub posting: Mutex<()>,
    pub id_prefix: IdPrefix,
    pub signals: Signals,
    pub batch_queue: BatchQueue,
    pub thing_cache: std::sync::Mutex<ThingCache>,
    pub rule_cache: std::sync::Mutex<RuleCache>,
}

/// Wakes this process's tasks after a commit that gave them work. They also poll, for the commits of
/// other processes.
#[derive(Default)]
pub(crate) struct Signals {
    pub subscriptions: Notify,
    pub outbox: Notify,
    pub(in crate::store) committed: Notify,
}

/// A fencing token: the node, and perhaps the lease, that must still exist for a transaction to commit.
#[derive(Clone)]
pub(crate) struct Fence {
    pub node: Id,
    pub lease: Option<Id>,
    /// No other node can have evicted this one before then.
    pub valid_until: watch::Receiver<Instant>,
}

/// Fails if the fence's lease, or without one its node, is no longer in the database.
pub(in crate::store) async fn check_fence(fence: Option<&Fence>, db: &mut Db) -> Result<()> {
    let (sql, id) = match fence.map(|fence| (fence.node, fence.lease)) {
        None => return Ok(()),
        Some((_, Some(lease))) => ("SELECT id FROM leases WHERE id = $1", lease),
        Some((node, None)) => ("SELECT id FROM nodes WHERE id = $1", node),
    };
    let is_held = db.exists(sql, &[&id]).await?;
    is_held.then_some(()).ok_or(Error::LeaseLost)
}
