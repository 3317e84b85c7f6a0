//! Joining the cluster, staying in it, evicting dead nodes, and taking leases.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::balancing::{self, Moves};
use super::messaging::listen;
use super::node::{Node, Roster};
use crate::model::{Id, Time, lock, plain_error};
use crate::store::{Fence, Result, Store};

/// A node that wakes from a freeze refuses pushes for this long, to drain those that piled up.
const REJOIN_DELAY: Duration = Duration::from_secs(1);

/// One period in the cluster, from joining until an eviction.
struct Membership {
    fence: Fence,
    /// No other node can evict this one before this time.
    valid_until: watch::Sender<Instant>,
    accepts_pushes_from: Option<Instant>,
    /// False for one term after a database outage, during which the others could not renew either.
    may_evict: AtomicBool,
}

/// Keeps this node in the cluster until the future is dropped.
pub(super) async fn maintain(node: &Node) {
    let mut replaced_name = Some(node.name.as_str());
    while node.store.is_shared() {
        let membership = match join(node, replaced_name).await {
            Ok(membership) => membership,
            Err(error) => {
                tracing::error!(%error, "this node could not join the cluster");
                tokio::time::sleep(node.renewal_interval().duration()).await;
                continue;
            }
        };
        // Two nodes that were given one name must not keep evicting each other.
        replaced_name = None;
        tokio::select! {
            () = renew(node, &membership) => {}
            () = balance_leases(node, &membership) => {}
            () = listen(node) => {}
        }
        node.roster.send_modify(|roster| roster.membership = None);
        tracing::warn!(
            "this node was taken for dead, or another has started under its name (cluster.node); it joins again"
        );
    }
}

async fn join(node: &Node, replaced_name: Option<&str>) -> Result<Membership> {
    let joining = async {
        let (mut tx, began) = (node.store.write_metadata().await?, Instant::now());
        if replaced_name.is_some() {
            tx.evict_nodes(replaced_name).await?;
        }
        let id = tx
            .add_node(&node.name, &node.mailbox, &node.language, node.term())
            .await?;
        tx.commit().await.map(|()| (id, began))
    };
    // The node that holds the lock may be frozen, with nobody else left to disconnect it.
    let disconnecting = async {
        loop {
            node.store
                .disconnect_nodes(Some(node.term()), replaced_name)
                .await?;
            tokio::time::sleep(node.renewal_interval().duration()).await;
        }
    };
    let (id, began) = tokio::select! {
        joined = joining => joined,
        failed = disconnecting => failed,
    }?;
    let valid_until = watch::Sender::new(began + node.term().duration());
    let fence = Fence {
        node: id,
        lease: None,
        valid_until: valid_until.subscribe(),
    };
    Ok(Membership {
        fence,
        valid_until,
        accepts_pushes_from: replaced_name
            .is_none()
            .then(|| Instant::now() + REJOIN_DELAY),
        may_evict: AtomicBool::new(true),
    })
}

/// Renews the membership, and returns once this node has been evicted. It never waits for a lock.
async fn renew(node: &Node, membership: &Membership) {
    let term = node.term().duration();
    let (mut last_contact, mut evicts_from) = (Instant::now(), Instant::now());
    let mut has_timed_out = false;
    loop {
        let began = Instant::now();
        if began > last_contact + term {
            evicts_from = began + term;
        }
        let may_evict = began >= evicts_from;
        membership.may_evict.store(may_evict, Ordering::Relaxed);
        let renewal = async {
            node.store
                .disconnect_nodes(may_evict.then(|| node.term()), None)
                .await?;
            last_contact = began;
            if std::mem::take(&mut has_timed_out) {
                tracing::info!("the database answers again");
            }
            node.store
                .renew_node(membership.fence.node, node.term())
                .await
        };
        match tokio::time::timeout(term, renewal).await {
            Ok(Ok(true)) => drop(membership.valid_until.send_replace(began + term)),
            Ok(Ok(false)) => return,
            Ok(Err(error)) => tracing::error!(%error, "this node could not renew its membership"),
            Err(_) => {
                has_timed_out = true;
                tokio::spawn(log_outage(node.store.clone(), term));
                node.store.reconnect();
            }
        }
        if last_contact != began {
            evicts_from = Instant::now() + term;
            membership.may_evict.store(false, Ordering::Relaxed);
        }
        tokio::time::sleep_until(began + node.renewal_interval().duration()).await;
    }
}

async fn log_outage(store: Store, timeout: Duration) {
    let cause = match tokio::time::timeout(timeout, store.probe()).await {
        Ok(Err(error)) => plain_error(&error.to_string()),
        _ => "it does not answer in time".to_owned(),
    };
    tracing::error!("the database is unavailable: {cause}");
}

async fn balance_leases(node: &Node, membership: &Membership) {
    let mut delayed_starts = HashMap::new();
    loop {
        if let Err(error) = update_roster(node, membership, &mut delayed_starts).await {
            tracing::error!(%error, "the leases could not be updated");
        }
        let changed = node.offers_changed.notified();
        tokio::time::timeout(node.renewal_interval().duration(), changed)
            .await
            .ok();
    }
}

/// `delayed_starts` has the leases taken from live nodes, each with the time by which the old holder
/// will have noticed.
async fn update_roster(
    node: &Node,
    membership: &Membership,
    delayed_starts: &mut HashMap<Id, Instant>,
) -> Result<()> {
    let id = membership.fence.node;
    let offers = lock(&node.offers)
        .iter()
        .map(|(job, offer)| (job.clone(), offer.is_balanced))
        .collect();
    let load = async || {
        let mut db = node.store.read().await?;
        Result::Ok((db.nodes().await?, db.leases().await?))
    };
    let (mut nodes, mut leases) = load().await?;
    if nodes
        .iter()
        .any(|one| one.silence > node.renewal_interval() * 3)
    {
        *lock(&node.last_overdue_at) = Time::now();
    }
    // After a freeze, this node's knowledge of the database is stale until it has renewed.
    let may_evict = || {
        membership.may_evict.load(Ordering::Relaxed)
            && *membership.valid_until.borrow() > Instant::now()
    };
    let has_expired_nodes =
        may_evict() && nodes.iter().any(|other| other.is_expired && other.id != id);
    if has_expired_nodes || balancing::plan(id, &offers, &leases) != Moves::default() {
        let mut tx = node
            .store
            .with_fence(membership.fence.clone())
            .write_metadata()
            .await?;
        let mut evicted = Vec::new();
        if has_expired_nodes && may_evict() {
            node.store.disconnect_nodes(Some(node.term()), None).await?;
            evicted = tx.evict_nodes(None).await?;
        }
        let moves = balancing::plan(id, &offers, &tx.leases().await?);
        tx.delete_leases(&moves.release).await?;
        for job in &moves.claim {
            tx.put_lease(job, id, Time::now()).await?;
        }
        for job in &moves.take {
            let lease = tx.put_lease(job, id, Time::now()).await?;
            delayed_starts.insert(
                lease,
                Instant::now() + (node.renewal_interval() * 2).duration(),
            );
        }
        tx.commit().await?;
        for name in evicted {
            tracing::warn!(node = name, "evicted: it stopped renewing its place");
        }
        (nodes, leases) = load().await?;
    }
    delayed_starts.retain(|_, start| *start > Instant::now());
    leases.retain(|lease| !delayed_starts.contains_key(&lease.id));
    node.roster.send_replace(Roster {
        membership: Some(membership.fence.clone()),
        accepts_pushes_from: membership.accepts_pushes_from,
        nodes,
        leases: leases
            .into_iter()
            .map(|lease| (lease.job.clone(), lease))
            .collect(),
    });
    Ok(())
}
