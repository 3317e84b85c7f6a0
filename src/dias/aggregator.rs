//! The aggregator: validates the states that disseminators offer, and counts them in the
//! aggregates.

use std::collections::BTreeMap;

use super::bloom::{BloomFilter, BloomLayout, CountingBloomFilter, mix};
use super::functions::{AggregateSummary, SortedValues};
use super::message::{Retraction, StateOffer, StateReceipt};
use super::peer::{Identity, NodeId, PeerHandle, ShortName};
use super::settings::{MAX_NODES, Round, StableMap};
use super::state::NodeState;

/// What an offer did to the aggregates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Validation {
    Added,
    Replaced,
    Duplicate,
    /// The offer is older than the state held, or its incarnation was retracted.
    Rejected,
}

/// A node's entry in the aggregator's member table.
pub(crate) struct MemberEntry {
    pub(super) peer: PeerHandle,
    /// `None` once this incarnation is retracted. The entry stays, so that a late message cannot
    /// bring the value back.
    pub(super) held: Option<StateOffer>,
    /// The round of the last sign of life, or of the retraction.
    pub last_seen: Round,
}

impl MemberEntry {
    pub fn identity(&self) -> &Identity {
        &self.peer
    }

    pub fn state(&self) -> Option<&NodeState> {
        self.held.as_ref().map(|offer| &offer.state)
    }

    fn accepts(&self, peer: &PeerHandle, offer: &StateOffer) -> bool {
        let is_newer =
            |held: &StateOffer| offer.sequence > held.sequence || offer.version() == held.version();
        peer.incarnation > self.peer.incarnation
            || (peer.incarnation == self.peer.incarnation
                && self.held.as_ref().is_some_and(is_newer))
    }
}

/// The states that are counted.
struct CountedStates {
    /// State membership in the aggregator: each counted pair of a disseminator and its state.
    sma: CountingBloomFilter,
    values: BTreeMap<ShortName, SortedValues>,
    revision: u64,
}

impl CountedStates {
    fn key(peer: &PeerHandle, state: &NodeState) -> u64 {
        mix(peer.id.0, state.id.0)
    }

    fn add(&mut self, peer: &PeerHandle, state: &NodeState) {
        self.sma.insert(Self::key(peer, state));
        for (aggregate, weighted) in state.values() {
            self.values
                .entry(aggregate.clone())
                .or_default()
                .add(&peer.name, *weighted);
        }
        self.revision += 1;
    }

    fn remove(&mut self, peer: &PeerHandle, state: &NodeState) {
        self.sma.remove(Self::key(peer, state));
        for (aggregate, weighted) in state.values() {
            if let Some(values) = self.values.get_mut(aggregate) {
                values.remove(&peer.name, *weighted);
                if values.is_empty() {
                    self.values.remove(aggregate);
                }
            }
        }
        self.revision += 1;
    }
}

pub(super) struct Aggregator {
    layout: BloomLayout,
    /// Disseminator membership in the aggregator: every node in the member table.
    dma: BloomFilter,
    counted: CountedStates,
    members: StableMap<NodeId, MemberEntry>,
    /// How often a filter claimed a member that the member table denied.
    pub false_positives: u64,
}

impl Aggregator {
    pub fn new(layout: BloomLayout) -> Self {
        Self {
            layout,
            dma: BloomFilter::new(layout),
            counted: CountedStates {
                sma: CountingBloomFilter::new(layout),
                values: BTreeMap::new(),
                revision: 0,
            },
            members: StableMap::default(),
            false_positives: 0,
        }
    }

    /// Applies an offer. DMA distinguishes a new disseminator from a known one, and SMA a new state
    /// from a counted one. Only a filter's positive answer is checked against the member table.
    pub fn validate(&mut self, peer: &PeerHandle, offer: &StateOffer, now: Round) -> Validation {
        if !self.dma.contains(peer.id.0) {
            return self.insert_member(peer, Some(offer), now);
        }
        let Some(member) = self.members.get_mut(&peer.id) else {
            self.false_positives += 1;
            return self.insert_member(peer, Some(offer), now);
        };
        if !member.accepts(peer, offer) {
            return Validation::Rejected;
        }
        let earlier = member.held.replace(offer.clone());
        member.peer = peer.clone();
        member.last_seen = now;
        if self
            .counted
            .sma
            .contains(CountedStates::key(peer, &offer.state))
        {
            if earlier
                .as_ref()
                .is_some_and(|held| held.state.id == offer.state.id)
            {
                return Validation::Duplicate;
            }
            self.false_positives += 1;
        }
        if let Some(earlier) = &earlier {
            self.counted.remove(peer, &earlier.state);
        }
        self.counted.add(peer, &offer.state);
        earlier.map_or(Validation::Added, |_| Validation::Replaced)
    }

    fn insert_member(
        &mut self,
        peer: &PeerHandle,
        offer: Option<&StateOffer>,
        now: Round,
    ) -> Validation {
        if self.members.len() >= MAX_NODES {
            return Validation::Rejected;
        }
        self.dma.insert(peer.id.0);
        if let Some(offer) = offer {
            self.counted.add(peer, &offer.state);
        }
        let member = MemberEntry {
            peer: peer.clone(),
            held: offer.cloned(),
            last_seen: now,
        };
        self.members.insert(peer.id, member);
        Validation::Added
    }

    /// Removes an incarnation's value from the aggregates. Returns false if this aggregator knows
    /// that the node is alive.
    pub fn retract(&mut self, retraction: &Retraction, now: Round) -> bool {
        let peer = &retraction.peer;
        let Some(member) = self.members.get_mut(&peer.id) else {
            self.insert_member(peer, None, now);
            return true;
        };
        if member.peer.incarnation > peer.incarnation
            || (member.held.is_some() && now - member.last_seen < retraction.down_for)
        {
            return false;
        }
        if let Some(held) = member.held.take() {
            self.counted.remove(peer, &held.state);
        }
        member.peer = peer.clone();
        member.last_seen = now;
        true
    }

    /// Records a sign of life, and returns the node's entry.
    pub fn mark_alive(&mut self, peer: &PeerHandle, at: Round) -> Option<&MemberEntry> {
        let member = self.members.get_mut(&peer.id)?;
        if member.held.is_some() && member.peer.incarnation == peer.incarnation {
            member.last_seen = member.last_seen.max(at);
        }
        Some(member)
    }

    /// Drops the nodes that were retracted before this round.
    pub fn forget(&mut self, before: Round) {
        self.members
            .retain(|_, member| member.held.is_some() || member.last_seen >= before);
        self.dma = BloomFilter::new(self.layout);
        self.members.keys().for_each(|node| self.dma.insert(node.0));
    }

    pub fn receipt(&self, node: NodeId) -> Option<StateReceipt> {
        self.members.get(&node).map(|member| StateReceipt {
            node,
            incarnation: member.peer.incarnation,
            version: member.held.as_ref().map(StateOffer::version),
        })
    }

    pub fn member(&self, node: NodeId) -> Option<&MemberEntry> {
        self.members.get(&node)
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = &MemberEntry> {
        self.members.values()
    }

    pub fn summary(&self, aggregate: &ShortName) -> Option<AggregateSummary> {
        self.counted.values.get(aggregate)?.summary()
    }

    pub fn revision(&self) -> u64 {
        self.counted.revision
    }
}
