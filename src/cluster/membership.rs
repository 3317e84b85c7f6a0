//! Joining the cluster, staying in it, evicting the dead, and taking leases.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::sharing::{self, Moves};
use super::{Cluster, Roster};
use crate::model::{Id, Span, Time, lock};
use crate::store::{Fence, Result};

/// Long enough for a node that wakes to have read, and refused, the pushes that piled up meanwhile.
const SETTLING: Duration = Duration::from_secs(1);

/// One stay in the cluster, from joining until an eviction.
struct Stay {
    place: Fence,
    sure_until: watch::Sender<Instant>,
    admits_from: Option<Instant>,
    /// False for a term after the database was out of reach, as the others could not renew either.
    may_evict: AtomicBool,
}

impl Cluster {
    /// How often a node renews its place and looks at the others.
    pub fn beat(&self) -> Span {
        Span(self.lease.0 / 8).min(Span(500))
    }

    /// Short of the lease by the time that the others need to notice and take over.
    fn term(&self) -> Span {
        Span(self.lease.0 - 2 * self.beat().0)
    }

    /// Keeps this node in the cluster until the future is dropped.
    pub async fn stay(&self) {
        let mut namesake = Some(self.name.as_str());
        while self.store.is_shared() {
            let stay = match self.join(namesake).await {
                Ok(stay) => stay,
                Err(error) => {
                    tracing::error!(%error, "this node could not join the cluster");
                    tokio::time::sleep(self.beat().duration()).await;
                    continue;
                }
            };
            // Two nodes that were given one name must not keep evicting each other.
            namesake = None;
            tokio::select! {
                () = self.renew(&stay) => {}
                () = self.share_duties(&stay) => {}
                () = self.listen() => {}
            }
            self.roster.send_modify(|roster| roster.place = None);
            tracing::warn!(
                "this node was taken for dead, or another has started under its name (cluster.node); it joins again"
            );
        }
    }

    pub async fn joined(&self) {
        if self.store.is_shared() {
            let mut roster = self.roster.subscribe();
            roster.wait_for(|roster| roster.place.is_some()).await.ok();
        }
    }

    /// Lets the others take over at once.
    pub async fn leave(&self) -> Result<()> {
        let Some(place) = self.roster.send_replace(Roster::default()).place else {
            return Ok(());
        };
        let mut tx = self.store.write_briefly().await?;
        tx.delete_node(place.node).await?;
        tx.commit().await
    }

    async fn join(&self, namesake: Option<&str>) -> Result<Stay> {
        let joining = async {
            let (mut tx, began) = (self.store.write_briefly().await?, Instant::now());
            if namesake.is_some() {
                tx.evict_nodes(namesake).await?;
            }
            let node = tx
                .add_node(&self.name, &self.mailbox, &self.language, self.term())
                .await?;
            tx.commit().await.map(|()| (node, began))
        };
        // The node that holds the lock may be frozen, with nobody else left to disconnect it.
        let clearing = async {
            loop {
                self.store
                    .disconnect_nodes(Some(self.term()), namesake)
                    .await?;
                tokio::time::sleep(self.beat().duration()).await;
            }
        };
        let (node, began) = tokio::select! {
            joined = joining => joined,
            failed = clearing => failed,
        }?;
        let sure_until = watch::Sender::new(began + self.term().duration());
        let place = Fence {
            node,
            lease: None,
            sure_until: sure_until.subscribe(),
        };
        Ok(Stay {
            place,
            sure_until,
            admits_from: namesake.is_none().then(|| Instant::now() + SETTLING),
            may_evict: AtomicBool::new(true),
        })
    }

    /// Returns once this node has been evicted. It waits for no lock.
    async fn renew(&self, stay: &Stay) {
        let term = self.term().duration();
        let (mut in_touch_at, mut evicts_from) = (Instant::now(), Instant::now());
        loop {
            let began = Instant::now();
            if began > in_touch_at + term {
                evicts_from = began + term;
            }
            let may_evict = began >= evicts_from;
            stay.may_evict.store(may_evict, Ordering::Relaxed);
            let renewal = async {
                self.store
                    .disconnect_nodes(may_evict.then(|| self.term()), None)
                    .await?;
                in_touch_at = began;
                self.store.renew_node(stay.place.node, self.term()).await
            };
            match tokio::time::timeout(term, renewal).await {
                Ok(Ok(true)) => drop(stay.sure_until.send_replace(began + term)),
                Ok(Ok(false)) => return,
                Ok(Err(error)) => tracing::error!(%error, "this node could not renew its place"),
                Err(_) => {
                    tracing::error!("the database does not answer in time");
                    self.store.reconnect();
                }
            }
            if in_touch_at != began {
                evicts_from = Instant::now() + term;
                stay.may_evict.store(false, Ordering::Relaxed);
            }
            tokio::time::sleep_until(began + self.beat().duration()).await;
        }
    }

    async fn share_duties(&self, stay: &Stay) {
        let mut starts = HashMap::new();
        loop {
            if let Err(error) = self.review(stay, &mut starts).await {
                tracing::error!(%error, "the leases are out of reach");
            }
            let changed = self.offers_changed.notified();
            tokio::time::timeout(self.beat().duration(), changed)
                .await
                .ok();
        }
    }

    /// `starts` has the leases taken from live nodes, and when those will have noticed.
    async fn review(&self, stay: &Stay, starts: &mut HashMap<Id, Instant>) -> Result<()> {
        let node = stay.place.node;
        let offers = self
            .offers()
            .iter()
            .map(|(duty, offer)| (duty.clone(), offer.spreads))
            .collect();
        let survey = async || {
            let mut db = self.store.read().await?;
            Result::Ok((db.nodes().await?, db.leases().await?))
        };
        let (mut nodes, mut leases) = survey().await?;
        if nodes.iter().any(|node| node.silence > self.beat() * 3) {
            *lock(&self.doubted_at) = Time::now();
        }
        // After a freeze, this node's knowledge of the database is stale until it has renewed.
        let may_evict =
            || stay.may_evict.load(Ordering::Relaxed) && *stay.sure_until.borrow() > Instant::now();
        let has_dead = may_evict()
            && nodes
                .iter()
                .any(|other| other.is_expired && other.id != node);
        if has_dead || sharing::plan(node, &offers, &leases) != Moves::default() {
            let mut tx = self
                .store
                .behind(stay.place.clone())
                .write_briefly()
                .await?;
            let mut evicted = Vec::new();
            if has_dead && may_evict() {
                self.store.disconnect_nodes(Some(self.term()), None).await?;
                evicted = tx.evict_nodes(None).await?;
            }
            let moves = sharing::plan(node, &offers, &tx.leases().await?);
            tx.delete_leases(&moves.release).await?;
            for duty in &moves.claim {
                tx.put_lease(duty, node, Time::now()).await?;
            }
            for duty in &moves.take {
                let lease = tx.put_lease(duty, node, Time::now()).await?;
                starts.insert(lease, Instant::now() + (self.beat() * 2).duration());
            }
            tx.commit().await?;
            for name in evicted {
                tracing::warn!(node = name, "evicted: it stopped renewing its place");
            }
            (nodes, leases) = survey().await?;
        }
        starts.retain(|_, start| *start > Instant::now());
        leases.retain(|lease| !starts.contains_key(&lease.id));
        self.roster.send_replace(Roster {
            place: Some(stay.place.clone()),
            admits_from: stay.admits_from,
            nodes,
            leases: leases
                .into_iter()
                .map(|lease| (lease.duty.clone(), lease))
                .collect(),
        });
        Ok(())
    }
}
