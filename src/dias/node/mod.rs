//! One node: its view, its two agents and its wards, and how they work together.

mod receive;
mod round;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fastrand::Rng;
use serde::Serialize;

use super::agenda::{Agenda, Reason};
use super::aggregator::{Aggregator, Member};
use super::bloom::Shape;
use super::carrier::{Carriers, Wards};
use super::disseminator::{Class, Disseminator};
use super::message::{Body, Descriptor, Message, Offer, Retraction, Version};
use super::peer::{Identity, Name, Peer};
use super::state::State;
use super::tally::Summary;
use super::view::View;
use super::{Round, Settings};

/// What a node has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Counters {
    /// Sessions opened, with retries, refreshes and those with carriers.
    pub sessions: u64,
    /// Offers received, by what they did.
    pub exploitations: u64,
    pub updates: u64,
    pub duplicates: u64,
    pub rejections: u64,
    /// How often DMA or SMA claimed a member that the ledger denied.
    pub false_positives: u64,
    /// How often gossip showed that a disseminator had passed this aggregator over.
    pub repairs: u64,
    /// How often peers knew a later life or state of this node than its own: once after its clock was set back, and
    /// again and again if another node has its name.
    pub overtaken: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Present,
    Leaving { attempts: usize },
    Left,
}

pub(crate) struct Node {
    me: Peer,
    settings: Settings,
    /// The addresses through which this node joins, and joins again after a partition.
    seeds: Vec<Arc<str>>,
    random: Rng,
    now: Round,
    presence: Presence,
    selected: Offer,
    /// The last state for which the filters showed no aggregator in need.
    settled: Option<Version>,
    /// Whether all known aggregators are to be classified again.
    reclassify: bool,
    view: View,
    agenda: Agenda,
    disseminator: Option<Disseminator>,
    aggregator: Option<Aggregator>,
    carriers: Carriers,
    wards: Wards,
    counters: Counters,
}

impl Node {
    /// A node with no value, which knows only its seeds' addresses.
    pub fn new(identity: Identity, seeds: Vec<Arc<str>>, settings: Settings, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shape = Shape::new(settings.filter_cells, random.u64(..));
        let mut node = Self {
            disseminator: identity
                .role
                .disseminates()
                .then(|| Disseminator::new(shape)),
            aggregator: identity.role.aggregates().then(|| Aggregator::new(shape)),
            me: Peer::new(identity),
            settings,
            seeds,
            random,
            now: 0,
            presence: Presence::Present,
            selected: Offer {
                sequence: 0,
                state: State::default(),
            },
            settled: None,
            reclassify: false,
            view: View::new(settings.view, settings.grace.max(20)),
            agenda: Agenda::default(),
            carriers: Carriers::default(),
            wards: Wards::new(settings.grace),
            counters: Counters::default(),
        };
        node.count_self();
        node
    }

    /// Makes this the selected state. A node with no disseminator contributes nothing.
    pub fn select(&mut self, state: State) {
        if self.disseminator.is_some() && state.id != self.selected.state.id {
            let sequence = self.selected.sequence + 1;
            self.selected = Offer { sequence, state };
            self.reclassify = true;
            self.count_self();
        }
    }

    /// From now on, rounds only look for a carrier, until [`Self::has_left`].
    pub fn leave(&mut self) {
        let is_alone = self.view.descriptors().is_empty();
        self.presence = if is_alone {
            Presence::Left
        } else {
            Presence::Leaving { attempts: 0 }
        };
    }

    pub fn has_left(&self) -> bool {
        self.presence == Presence::Left
    }

    /// None if no node has a value, and on a node with no aggregator.
    pub fn summary(&self, aggregate: &Name) -> Option<Summary> {
        self.aggregator.as_ref()?.summary(aggregate)
    }

    /// Changes whenever a summary may have.
    pub fn revision(&self) -> u64 {
        self.aggregator.as_ref().map_or(0, Aggregator::revision)
    }

    /// The other nodes in the ledger, also those lately retracted.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        let all = self.aggregator.iter().flat_map(Aggregator::members);
        all.filter(|member| member.peer.id != self.me.id)
    }

    /// The nodes in the view, each with the age of its descriptor.
    pub fn neighbours(&self) -> impl Iterator<Item = (&Identity, Round)> {
        self.view
            .descriptors()
            .iter()
            .map(|descriptor| (&*descriptor.peer, descriptor.age))
    }

    /// Whether it has found the federation and has had a session with every node that it knows of.
    pub fn is_caught_up(&self) -> bool {
        !self.view.descriptors().is_empty() && self.agenda.is_empty()
    }

    pub fn now(&self) -> Round {
        self.now
    }

    pub fn counters(&self) -> Counters {
        Counters {
            false_positives: self
                .aggregator
                .as_ref()
                .map_or(0, |aggregator| aggregator.false_positives),
            ..self.counters
        }
    }

    fn count_self(&mut self) {
        if let Some(aggregator) = &mut self.aggregator {
            aggregator.validate(&self.me, &self.selected, self.now);
        }
    }

    fn message(&self, body: Body) -> Message {
        let from = self.me.clone();
        Message { from, body }
    }

    fn gossip(&self) -> Vec<Descriptor> {
        let own = Descriptor {
            peer: self.me.clone(),
            age: 0,
            settled: self.settled,
        };
        std::iter::once(own)
            .chain(self.view.descriptors().iter().cloned())
            .collect()
    }

    fn fresh_shape(&mut self) -> Shape {
        Shape::new(self.settings.filter_cells, self.random.u64(..))
    }

    /// Starts over with empty filters, so that every aggregator is unexploited.
    fn renew_filters(&mut self) {
        let shape = self.fresh_shape();
        if let Some(disseminator) = &mut self.disseminator {
            *disseminator = Disseminator::new(shape);
        }
        self.reclassify = true;
    }

    /// What the filters, this node's and its migrated wards', say that a peer needs.
    fn need(&self, peer: &Peer) -> Option<Reason> {
        if !peer.role.aggregates() {
            return None;
        }
        let classify = |memory: &Disseminator| memory.classify(peer.life(), self.selected.state.id);
        match self.disseminator.as_ref().map(classify) {
            Some(Class::Unexploited) => Some(Reason::Unexploited),
            Some(Class::Outdated) => Some(Reason::Outdated),
            _ => self
                .wards
                .owed(Some(peer), self.now)
                .next()
                .map(|_| Reason::Outdated),
        }
    }

    fn classify(&mut self, peer: &Peer) {
        if let Some(reason) = self.need(peer) {
            self.agenda.add(peer, reason);
        }
    }

    /// The silence after which this node asks after another by itself. By then a carrier has had its grace and its
    /// sessions, and gossip would almost surely have brought word of a live node.
    fn horizon(&self) -> Round {
        let nodes = self
            .aggregator
            .as_ref()
            .map_or(0, |aggregator| aggregator.members().len());
        let (view, sessions) = (self.settings.view.max(1), self.settings.sessions.max(1));
        self.settings.grace + (10 * nodes / view).max(nodes / sessions) as Round
    }

    /// False if this node knows better.
    fn retract(&mut self, retraction: &Retraction) -> bool {
        let (peer, now) = (&retraction.peer, self.now);
        let accepted = peer.id != self.me.id
            && self
                .aggregator
                .as_mut()
                .is_none_or(|aggregator| aggregator.retract(retraction, now));
        if accepted {
            self.view.remove(peer);
            self.agenda.close(peer.id);
            self.carriers.remove(peer.id);
            self.wards.release(peer);
        }
        accepted
    }

    /// Retracts a ward here, and takes on doing so everywhere.
    fn adopt(&mut self, retraction: &Retraction) {
        if self.retract(retraction) {
            let (shape, until) = (self.fresh_shape(), self.now + 2 * self.horizon());
            self.wards.adopt(retraction, shape, self.now, until);
            self.reclassify = true;
        }
    }
}
