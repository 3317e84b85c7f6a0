//! Migration. Each node places a copy of its disseminator with two *backups*, and is their
//! *primary*. When the primary leaves or stays silent, a backup runs the copy, which retracts the
//! primary's value from every aggregator until the primary returns.
//!
//! A retraction makes all aggregators outdated at once, so the copy needs only the primary's
//! identity and none of its filters.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::Round;
use super::bloom::{BloomFilter, BloomLayout};
use super::message::Retraction;
use super::peer::{IncarnationId, NodeId, PeerHandle};
use super::pool::AggregationPool;
use super::view::PeerView;

/// The nodes that hold a copy of this node's disseminator.
#[derive(Default)]
pub(super) struct Backups {
    /// Each backup, with the round in which its copy must be renewed.
    backups: Vec<(PeerHandle, Round)>,
}

impl Backups {
    const WANTED: usize = 2;

    /// Replaces backups that do not answer, and returns those to contact in this round.
    pub fn due(&mut self, view: &PeerView, now: Round, random: &mut Rng) -> Vec<PeerHandle> {
        let timeout = AggregationPool::REPLY_TIMEOUT * Round::from(AggregationPool::MAX_ATTEMPTS);
        self.backups.retain(|(_, due)| now < due + timeout);
        if self.backups.len() < Self::WANTED
            && let Some(peer) = view.pick(random)
            && !self.peers().any(|backup| backup.id == peer.id)
        {
            self.backups.push((peer.clone(), now));
        }
        let is_due =
            |due: Round| now >= due && (now - due).is_multiple_of(AggregationPool::REPLY_TIMEOUT);
        let due = self.backups.iter().filter(|(_, due)| is_due(*due));
        due.map(|(peer, _)| peer.clone()).collect()
    }

    pub fn confirm(&mut self, peer: &PeerHandle, until: Round) {
        if let Some(backup) = self
            .backups
            .iter_mut()
            .find(|(backup, _)| backup.id == peer.id)
        {
            *backup = (peer.clone(), until);
        }
    }

    pub fn remove(&mut self, node: NodeId) {
        self.backups.retain(|(backup, _)| backup.id != node);
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerHandle> {
        self.backups.iter().map(|(peer, _)| peer)
    }
}

/// A primary that is believed to be running.
struct LivePrimary {
    peer: PeerHandle,
    last_seen: Round,
    renewed: Round,
}

/// A primary that is down, and whose disseminator runs on this node.
struct MigratedPrimary {
    peer: PeerHandle,
    /// `None` after a clean leave.
    down_since: Option<Round>,
    until: Round,
    /// The aggregators that have confirmed the retraction.
    confirmed: BloomFilter,
}

impl MigratedPrimary {
    fn retraction(&self, now: Round) -> Retraction {
        Retraction {
            peer: self.peer.clone(),
            down_for: self.down_since.map_or(0, |since| now - since),
        }
    }
}

/// The nodes for which this node is a backup.
pub(super) struct Primaries {
    grace: Round,
    live: BTreeMap<NodeId, LivePrimary>,
    migrated: BTreeMap<NodeId, MigratedPrimary>,
}

impl Primaries {
    /// The limit for live primaries, and for migrated ones. It also bounds the retractions in a
    /// message.
    const MAX_PRIMARIES: usize = 64;

    pub fn new(grace: Round) -> Self {
        Self {
            grace,
            live: BTreeMap::new(),
            migrated: BTreeMap::new(),
        }
    }

    /// Starts or renews the backup of `peer`. Returns false if there is no room, or the request is
    /// outdated.
    pub fn back_up(&mut self, peer: &PeerHandle, now: Round) -> bool {
        let has_room = match self.live.get(&peer.id) {
            Some(primary) => primary.peer.incarnation <= peer.incarnation,
            None => self.live.len() < Self::MAX_PRIMARIES,
        };
        if has_room {
            let primary = LivePrimary {
                peer: peer.clone(),
                last_seen: now,
                renewed: now,
            };
            self.live.insert(peer.id, primary);
        }
        has_room
    }

    /// Records a sign of life. If the primary was believed to be down, its migration ends.
    pub fn mark_alive(&mut self, peer: &PeerHandle, at: Round) {
        if let Some(primary) = self.live.get_mut(&peer.id)
            && peer.incarnation >= primary.peer.incarnation
        {
            primary.peer = peer.clone();
            primary.last_seen = primary.last_seen.max(at);
        }
        if let Some(primary) = self.migrated.get(&peer.id)
            && (peer.incarnation > primary.peer.incarnation
                || primary.down_since.is_some_and(|since| at > since))
        {
            self.migrated.remove(&peer.id);
        }
    }

    /// Stops backing up an incarnation that has ended.
    pub fn release(&mut self, peer: &PeerHandle) {
        self.live.retain(|node, primary| {
            *node != peer.id || primary.peer.incarnation > peer.incarnation
        });
    }

    /// Drops the copies that are no longer renewed, and returns a retraction for each primary whose
    /// grace is over.
    pub fn expire(&mut self, now: Round) -> Vec<Retraction> {
        let grace = self.grace;
        self.migrated.retain(|_, primary| now < primary.until);
        self.live
            .retain(|_, primary| primary.last_seen - primary.renewed < 2 * grace);
        let silent = self
            .live
            .extract_if(.., |_, primary| now - primary.last_seen > grace);
        // The primary has ignored probes for half the grace. Claim only a quarter, as some may have
        // been lost.
        let down_for = grace.div_ceil(4);
        silent
            .map(|(_, LivePrimary { peer, .. })| Retraction { peer, down_for })
            .collect()
    }

    /// The primaries that have been silent for half their grace.
    pub fn to_probe(&self, now: Round) -> Vec<PeerHandle> {
        let silent = self
            .live
            .values()
            .filter(|primary| now - primary.last_seen > self.grace / 2);
        silent.map(|primary| primary.peer.clone()).collect()
    }

    /// Runs a primary's disseminator on this node until round `until`.
    pub fn adopt(
        &mut self,
        retraction: &Retraction,
        layout: BloomLayout,
        now: Round,
        until: Round,
    ) {
        let Retraction { peer, down_for } = retraction;
        let is_new = |primary: &MigratedPrimary| primary.peer.incarnation < peer.incarnation;
        if self
            .migrated
            .get(&peer.id)
            .map_or(self.migrated.len() < Self::MAX_PRIMARIES, is_new)
        {
            let primary = MigratedPrimary {
                peer: peer.clone(),
                down_since: (*down_for > 0).then(|| now.saturating_sub(*down_for)),
                until,
                confirmed: BloomFilter::new(layout),
            };
            self.migrated.insert(peer.id, primary);
        }
    }

    /// The retractions that `aggregator` has not confirmed, or with `None` all of them.
    pub fn unconfirmed(
        &self,
        aggregator: Option<&PeerHandle>,
        now: Round,
    ) -> impl Iterator<Item = Retraction> {
        let is_unconfirmed = move |primary: &&MigratedPrimary| {
            aggregator.is_none_or(|peer| {
                peer.id != primary.peer.id && !primary.confirmed.contains(peer.incarnation_id().0)
            })
        };
        self.migrated
            .values()
            .filter(is_unconfirmed)
            .map(move |primary| primary.retraction(now))
    }

    pub fn record_reply(
        &mut self,
        aggregator: IncarnationId,
        retracted: &[IncarnationId],
        refused: &[IncarnationId],
    ) {
        self.migrated.retain(|_, primary| {
            if retracted.contains(&primary.peer.incarnation_id()) {
                primary.confirmed.insert(aggregator.0);
            }
            !refused.contains(&primary.peer.incarnation_id())
        });
    }
}
