//! An aggregator: validates what disseminators offer, and keeps the tallies.

use std::collections::BTreeMap;

use super::bloom::{CountingFilter, Filter, Shape, mix};
use super::message::{Offer, Receipt, Retraction};
use super::peer::{Identity, Name, NodeId, Peer};
use super::state::State;
use super::tally::{Summary, Tally};
use super::{MAX_NODES, Map, Round};

/// What an offer did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Added,
    Replaced,
    Duplicate,
    /// It is older than what is held, or its life is retracted.
    Rejected,
}

/// The ledger's entry for a node.
pub(crate) struct Member {
    pub(super) peer: Peer,
    /// None once this life is retracted. The entry stays, so that a late message can't bring the value back.
    pub(super) held: Option<Offer>,
    /// The last sign of life; once retracted, the retraction.
    pub heard: Round,
}

impl Member {
    pub fn identity(&self) -> &Identity {
        &self.peer
    }

    pub fn state(&self) -> Option<&State> {
        self.held.as_ref().map(|offer| &offer.state)
    }

    fn accepts(&self, peer: &Peer, offer: &Offer) -> bool {
        let follows =
            |held: &Offer| offer.sequence > held.sequence || offer.version() == held.version();
        peer.incarnation > self.peer.incarnation
            || (peer.incarnation == self.peer.incarnation
                && self.held.as_ref().is_some_and(follows))
    }
}

/// The states that are counted.
struct Counted {
    /// State membership in the aggregator: each counted pair of a disseminator and its state.
    sma: CountingFilter,
    tallies: BTreeMap<Name, Tally>,
    revision: u64,
}

impl Counted {
    fn key(peer: &Peer, state: &State) -> u64 {
        mix(peer.id.0, state.id.0)
    }

    fn add(&mut self, peer: &Peer, state: &State) {
        self.sma.insert(Self::key(peer, state));
        for (aggregate, reading) in state.readings() {
            self.tallies
                .entry(aggregate.clone())
                .or_default()
                .add(&peer.name, *reading);
        }
        self.revision += 1;
    }

    fn remove(&mut self, peer: &Peer, state: &State) {
        self.sma.remove(Self::key(peer, state));
        for (aggregate, reading) in state.readings() {
            if let Some(tally) = self.tallies.get_mut(aggregate) {
                tally.remove(&peer.name, *reading);
                if tally.is_empty() {
                    self.tallies.remove(aggregate);
                }
            }
        }
        self.revision += 1;
    }
}

pub(super) struct Aggregator {
    shape: Shape,
    /// Disseminator membership in the aggregator: every node in the ledger.
    dma: Filter,
    counted: Counted,
    ledger: Map<NodeId, Member>,
    /// How often a filter said yes and the ledger no.
    pub false_positives: u64,
}

impl Aggregator {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            dma: Filter::new(shape),
            counted: Counted {
                sma: CountingFilter::new(shape),
                tallies: BTreeMap::new(),
                revision: 0,
            },
            ledger: Map::default(),
            false_positives: 0,
        }
    }

    /// DMA tells a new disseminator from a known one, and SMA a new state from a counted one. Only a filter's yes
    /// is checked against the ledger.
    pub fn validate(&mut self, peer: &Peer, offer: &Offer, now: Round) -> Verdict {
        if !self.dma.contains(peer.id.0) {
            return self.enter(peer, Some(offer), now);
        }
        let Some(member) = self.ledger.get_mut(&peer.id) else {
            self.false_positives += 1;
            return self.enter(peer, Some(offer), now);
        };
        if !member.accepts(peer, offer) {
            return Verdict::Rejected;
        }
        let earlier = member.held.replace(offer.clone());
        member.peer = peer.clone();
        member.heard = now;
        if self.counted.sma.contains(Counted::key(peer, &offer.state)) {
            if earlier
                .as_ref()
                .is_some_and(|held| held.state.id == offer.state.id)
            {
                return Verdict::Duplicate;
            }
            self.false_positives += 1;
        }
        if let Some(earlier) = &earlier {
            self.counted.remove(peer, &earlier.state);
        }
        self.counted.add(peer, &offer.state);
        earlier.map_or(Verdict::Added, |_| Verdict::Replaced)
    }

    fn enter(&mut self, peer: &Peer, offer: Option<&Offer>, now: Round) -> Verdict {
        if self.ledger.len() >= MAX_NODES {
            return Verdict::Rejected;
        }
        self.dma.insert(peer.id.0);
        if let Some(offer) = offer {
            self.counted.add(peer, &offer.state);
        }
        let member = Member {
            peer: peer.clone(),
            held: offer.cloned(),
            heard: now,
        };
        self.ledger.insert(peer.id, member);
        Verdict::Added
    }

    /// Takes a life's value out of the tallies. False if this aggregator knows that the node lives.
    pub fn retract(&mut self, retraction: &Retraction, now: Round) -> bool {
        let peer = &retraction.peer;
        let Some(member) = self.ledger.get_mut(&peer.id) else {
            self.enter(peer, None, now);
            return true;
        };
        if member.peer.incarnation > peer.incarnation
            || (member.held.is_some() && now - member.heard < retraction.down_for)
        {
            return false;
        }
        if let Some(held) = member.held.take() {
            self.counted.remove(peer, &held.state);
        }
        member.peer = peer.clone();
        member.heard = now;
        true
    }

    /// Notes a sign of life, and returns the node's entry.
    pub fn hear(&mut self, peer: &Peer, at: Round) -> Option<&Member> {
        let member = self.ledger.get_mut(&peer.id)?;
        if member.held.is_some() && member.peer.incarnation == peer.incarnation {
            member.heard = member.heard.max(at);
        }
        Some(member)
    }

    /// Drops the nodes that were retracted before this round.
    pub fn forget(&mut self, before: Round) {
        self.ledger
            .retain(|_, member| member.held.is_some() || member.heard >= before);
        self.dma = Filter::new(self.shape);
        self.ledger.keys().for_each(|node| self.dma.insert(node.0));
    }

    pub fn receipt(&self, node: NodeId) -> Option<Receipt> {
        self.ledger.get(&node).map(|member| Receipt {
            node,
            incarnation: member.peer.incarnation,
            version: member.held.as_ref().map(Offer::version),
        })
    }

    pub fn member(&self, node: NodeId) -> Option<&Member> {
        self.ledger.get(&node)
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.ledger.values()
    }

    pub fn summary(&self, aggregate: &Name) -> Option<Summary> {
        self.counted.tallies.get(aggregate)?.summary()
    }

    pub fn revision(&self) -> u64 {
        self.counted.revision
    }
}
