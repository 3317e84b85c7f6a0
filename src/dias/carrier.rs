//! Migration. Each node places a copy of its disseminator with two *carriers*, whose *ward* it then is. When the
//! ward leaves or stays silent, the copy wakes and retracts its value from every aggregator, until the ward returns.
//!
//! A retraction outdates all aggregators at once, so the copy needs none of the ward's filters: only its identity.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::Round;
use super::agenda::Agenda;
use super::bloom::{Filter, Shape};
use super::message::Retraction;
use super::peer::{Life, NodeId, Peer};
use super::view::View;

/// The nodes that hold a copy of this one.
#[derive(Default)]
pub(super) struct Carriers {
    /// Each with the round from which it is to be asked again.
    carriers: Vec<(Peer, Round)>,
}

impl Carriers {
    const WANTED: usize = 2;

    /// Replaces carriers that do not answer, and returns those to be asked in this round.
    pub fn due(&mut self, view: &View, now: Round, random: &mut Rng) -> Vec<Peer> {
        let patience = Agenda::PATIENCE * Round::from(Agenda::ATTEMPTS);
        self.carriers.retain(|(_, due)| now < due + patience);
        if self.carriers.len() < Self::WANTED
            && let Some(peer) = view.pick(random)
            && !self.peers().any(|carrier| carrier.id == peer.id)
        {
            self.carriers.push((peer.clone(), now));
        }
        let is_due = |due: Round| now >= due && (now - due).is_multiple_of(Agenda::PATIENCE);
        let due = self.carriers.iter().filter(|(_, due)| is_due(*due));
        due.map(|(peer, _)| peer.clone()).collect()
    }

    pub fn confirm(&mut self, peer: &Peer, until: Round) {
        if let Some(carrier) = self
            .carriers
            .iter_mut()
            .find(|(carrier, _)| carrier.id == peer.id)
        {
            *carrier = (peer.clone(), until);
        }
    }

    pub fn remove(&mut self, node: NodeId) {
        self.carriers.retain(|(carrier, _)| carrier.id != node);
    }

    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.carriers.iter().map(|(peer, _)| peer)
    }
}

/// A ward that is thought to be up.
struct Watched {
    peer: Peer,
    heard: Round,
    entrusted: Round,
}

/// A ward that is away, and whose disseminator runs here.
struct Migrated {
    peer: Peer,
    /// None after a clean leave.
    down_since: Option<Round>,
    until: Round,
    /// The aggregators that have confirmed the retraction.
    told: Filter,
}

impl Migrated {
    fn retraction(&self, now: Round) -> Retraction {
        Retraction {
            peer: self.peer.clone(),
            down_for: self.down_since.map_or(0, |since| now - since),
        }
    }
}

/// The nodes of which this one holds a copy.
pub(super) struct Wards {
    grace: Round,
    watched: BTreeMap<NodeId, Watched>,
    migrated: BTreeMap<NodeId, Migrated>,
}

impl Wards {
    /// Of each kind. It also bounds the retractions in a message.
    const MOST: usize = 64;

    pub fn new(grace: Round) -> Self {
        Self {
            grace,
            watched: BTreeMap::new(),
            migrated: BTreeMap::new(),
        }
    }

    /// Whether this node takes, or keeps, the copy.
    pub fn entrust(&mut self, peer: &Peer, now: Round) -> bool {
        let has_room = match self.watched.get(&peer.id) {
            Some(ward) => ward.peer.incarnation <= peer.incarnation,
            None => self.watched.len() < Self::MOST,
        };
        if has_room {
            let ward = Watched {
                peer: peer.clone(),
                heard: now,
                entrusted: now,
            };
            self.watched.insert(peer.id, ward);
        }
        has_room
    }

    /// Notes a sign of life. For a ward that was away, it is the return.
    pub fn hear(&mut self, peer: &Peer, at: Round) {
        if let Some(ward) = self.watched.get_mut(&peer.id)
            && peer.incarnation >= ward.peer.incarnation
        {
            ward.peer = peer.clone();
            ward.heard = ward.heard.max(at);
        }
        if let Some(ward) = self.migrated.get(&peer.id)
            && (peer.incarnation > ward.peer.incarnation
                || ward.down_since.is_some_and(|since| at > since))
        {
            self.migrated.remove(&peer.id);
        }
    }

    /// Stops watching a life that is over.
    pub fn release(&mut self, peer: &Peer) {
        self.watched
            .retain(|node, ward| *node != peer.id || ward.peer.incarnation > peer.incarnation);
    }

    /// Drops the copies that are no longer wanted, and returns a retraction for each ward whose grace is over.
    pub fn lapse(&mut self, now: Round) -> Vec<Retraction> {
        let grace = self.grace;
        self.migrated.retain(|_, ward| now < ward.until);
        self.watched
            .retain(|_, ward| ward.heard - ward.entrusted < 2 * grace);
        let silent = self
            .watched
            .extract_if(.., |_, ward| now - ward.heard > grace);
        // It has ignored the probes of half the grace. Some of those may have been lost while it lived.
        let down_for = grace.div_ceil(4);
        silent
            .map(|(_, Watched { peer, .. })| Retraction { peer, down_for })
            .collect()
    }

    /// The wards that have been silent for half their grace.
    pub fn to_probe(&self, now: Round) -> Vec<Peer> {
        let silent = self
            .watched
            .values()
            .filter(|ward| now - ward.heard > self.grace / 2);
        silent.map(|ward| ward.peer.clone()).collect()
    }

    /// Runs a ward's disseminator here for a while.
    pub fn adopt(&mut self, retraction: &Retraction, shape: Shape, now: Round, until: Round) {
        let Retraction { peer, down_for } = retraction;
        let is_new = |ward: &Migrated| ward.peer.incarnation < peer.incarnation;
        if self
            .migrated
            .get(&peer.id)
            .map_or(self.migrated.len() < Self::MOST, is_new)
        {
            let ward = Migrated {
                peer: peer.clone(),
                down_since: (*down_for > 0).then(|| now.saturating_sub(*down_for)),
                until,
                told: Filter::new(shape),
            };
            self.migrated.insert(peer.id, ward);
        }
    }

    /// The retractions that an aggregator has not confirmed; all of them for no aggregator.
    pub fn owed(&self, aggregator: Option<&Peer>, now: Round) -> impl Iterator<Item = Retraction> {
        let is_owed = move |ward: &&Migrated| {
            aggregator
                .is_none_or(|peer| peer.id != ward.peer.id && !ward.told.contains(peer.life().0))
        };
        self.migrated
            .values()
            .filter(is_owed)
            .map(move |ward| ward.retraction(now))
    }

    pub fn answered(&mut self, aggregator: Life, retracted: &[Life], refused: &[Life]) {
        self.migrated.retain(|_, ward| {
            if retracted.contains(&ward.peer.life()) {
                ward.told.insert(aggregator.0);
            }
            !refused.contains(&ward.peer.life())
        });
    }
}
