//! One node's state: its view, its two agents, its backups and its primaries. The `round` and
//! `receive` modules drive it.

use std::sync::Arc;

use fastrand::Rng;

use super::aggregator::{Aggregator, MemberEntry};
use super::bloom::BloomLayout;
use super::disseminator::{AggregatorClass, Disseminator};
use super::functions::AggregateSummary;
use super::message::{
    Descriptor, DiasMessage, MessageKind, Retraction, StateOffer, StateReceipt, Version,
};
use super::migration::{Backups, Primaries};
use super::peer::{Identity, NodeId, PeerHandle, ShortName};
use super::pool::{AggregationPool, SessionReason};
use super::state::NodeState;
use super::view::PeerView;
use super::{DiasSettings, Round};

/// What a node has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeCounters {
    /// Sessions opened, including retries, refreshes and those with backups.
    pub sessions: u64,
    /// Offers received. This field and the next three count them by their outcome.
    pub exploitations: u64,
    pub updates: u64,
    pub duplicates: u64,
    pub rejections: u64,
    /// How often DMA or SMA claimed a member that the member table denied.
    pub false_positives: u64,
    /// How often gossip showed that a disseminator had skipped this aggregator.
    pub repairs: u64,
    /// How often peers knew a later incarnation or state of this node than its own. That happens
    /// once after its clock was set back, and repeatedly if another node has its name.
    pub superseded: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeStatus {
    Running,
    Leaving { attempts: usize },
    Left,
}

pub(crate) struct DiasNode {
    pub(super) me: PeerHandle,
    pub(super) settings: DiasSettings,
    /// The addresses through which this node joins, and joins again after a partition.
    pub(super) seeds: Vec<Arc<str>>,
    pub(super) random: Rng,
    pub(super) now: Round,
    pub(super) status: NodeStatus,
    pub(super) selected: StateOffer,
    /// The last state that, according to the filters, every aggregator holds.
    pub(super) settled: Option<Version>,
    /// Whether all known aggregators must be classified again.
    pub(super) reclassify: bool,
    pub(super) view: PeerView,
    pub(super) pool: AggregationPool,
    pub(super) disseminator: Option<Disseminator>,
    pub(super) aggregator: Option<Aggregator>,
    pub(super) backups: Backups,
    pub(super) primaries: Primaries,
    pub(super) counters: NodeCounters,
}

impl DiasNode {
    /// A node with no value, which knows only its seeds' addresses.
    pub fn new(
        identity: Identity,
        seeds: Vec<Arc<str>>,
        settings: DiasSettings,
        seed: u64,
    ) -> Self {
        let mut random = Rng::with_seed(seed);
        let layout = BloomLayout::new(settings.filter_cells, random.u64(..));
        let mut node = Self {
            disseminator: identity
                .role
                .disseminates()
                .then(|| Disseminator::new(layout)),
            aggregator: identity.role.aggregates().then(|| Aggregator::new(layout)),
            me: PeerHandle::new(identity),
            settings,
            seeds,
            random,
            now: 0,
            status: NodeStatus::Running,
            selected: StateOffer {
                sequence: 0,
                state: NodeState::default(),
            },
            settled: None,
            reclassify: false,
            view: PeerView::new(settings.view, settings.grace.max(20)),
            pool: AggregationPool::default(),
            backups: Backups::default(),
            primaries: Primaries::new(settings.grace),
            counters: NodeCounters::default(),
        };
        node.count_self();
        node
    }

    /// Makes this the selected state. A node with no disseminator ignores it.
    pub fn select(&mut self, state: NodeState) {
        if self.disseminator.is_some() && state.id != self.selected.state.id {
            let sequence = self.selected.sequence + 1;
            self.selected = StateOffer { sequence, state };
            self.reclassify = true;
            self.count_self();
        }
    }

    /// Starts a clean leave. Rounds then only try to migrate the disseminator, until
    /// [`Self::has_left`].
    pub fn leave(&mut self) {
        let is_alone = self.view.descriptors().is_empty();
        self.status = if is_alone {
            NodeStatus::Left
        } else {
            NodeStatus::Leaving { attempts: 0 }
        };
    }

    pub fn has_left(&self) -> bool {
        self.status == NodeStatus::Left
    }

    /// An aggregate's result. `None` if no node has a value, or this node has no aggregator.
    pub fn summary(&self, aggregate: &ShortName) -> Option<AggregateSummary> {
        self.aggregator.as_ref()?.summary(aggregate)
    }

    /// A number that changes whenever a summary may have changed.
    pub fn revision(&self) -> u64 {
        self.aggregator.as_ref().map_or(0, Aggregator::revision)
    }

    /// The other nodes in the member table, including those recently retracted.
    pub fn members(&self) -> impl Iterator<Item = &MemberEntry> {
        let all = self.aggregator.iter().flat_map(Aggregator::members);
        all.filter(|member| member.peer.id != self.me.id)
    }

    /// The name and state of each node that the summaries cover, including this one.
    pub fn counted_states(&self) -> impl Iterator<Item = (&ShortName, &NodeState)> {
        let all = self.aggregator.iter().flat_map(Aggregator::members);
        all.filter_map(|member| Some((&member.identity().name, member.state()?)))
    }

    /// The nodes in the view, each with the age of its descriptor.
    pub fn neighbours(&self) -> impl Iterator<Item = (&Identity, Round)> {
        self.view
            .descriptors()
            .iter()
            .map(|descriptor| (&*descriptor.peer, descriptor.age))
    }

    /// Whether the node has found the federation, and has had a session with every node that it
    /// knows of.
    pub fn is_caught_up(&self) -> bool {
        !self.view.descriptors().is_empty() && self.pool.is_empty()
    }

    pub fn now(&self) -> Round {
        self.now
    }

    pub fn counters(&self) -> NodeCounters {
        let false_positives = self.aggregator.as_ref().map_or(0, |it| it.false_positives);
        NodeCounters {
            false_positives,
            ..self.counters
        }
    }

    pub(super) fn count_self(&mut self) {
        if let Some(aggregator) = &mut self.aggregator {
            aggregator.validate(&self.me, &self.selected, self.now);
        }
    }

    /// This node's receipt for `node`, to include in a session.
    pub(super) fn receipt(&self, node: NodeId) -> Option<StateReceipt> {
        self.aggregator.as_ref()?.receipt(node)
    }

    pub(super) fn message(&self, body: MessageKind) -> DiasMessage {
        let from = self.me.clone();
        DiasMessage { from, body }
    }

    pub(super) fn gossip(&self) -> Vec<Descriptor> {
        let own = Descriptor {
            peer: self.me.clone(),
            age: 0,
            settled: self.settled,
        };
        std::iter::once(own)
            .chain(self.view.descriptors().iter().cloned())
            .collect()
    }

    fn random_layout(&mut self) -> BloomLayout {
        BloomLayout::new(self.settings.filter_cells, self.random.u64(..))
    }

    /// Starts over with empty filters, so that every aggregator is unexploited.
    pub(super) fn renew_filters(&mut self) {
        let layout = self.random_layout();
        if let Some(disseminator) = &mut self.disseminator {
            *disseminator = Disseminator::new(layout);
        }
        self.reclassify = true;
    }

    /// Why a peer needs a session, according to this node's filters and those of its migrated
    /// primaries.
    pub(super) fn session_reason(&self, peer: &PeerHandle) -> Option<SessionReason> {
        if !peer.role.aggregates() {
            return None;
        }
        let classify =
            |memory: &Disseminator| memory.classify(peer.incarnation_id(), self.selected.state.id);
        match self.disseminator.as_ref().map(classify) {
            Some(AggregatorClass::Unexploited) => Some(SessionReason::Unexploited),
            Some(AggregatorClass::Outdated) => Some(SessionReason::Outdated),
            _ => self
                .primaries
                .unconfirmed(Some(peer), self.now)
                .next()
                .map(|_| SessionReason::Outdated),
        }
    }

    pub(super) fn classify(&mut self, peer: &PeerHandle) {
        if let Some(reason) = self.session_reason(peer) {
            self.pool.add(peer, reason);
        }
    }

    /// The silence after which this node probes another by itself. By then a backup has had time to
    /// retract a dead node, and gossip would almost surely have mentioned a live one.
    pub(super) fn probe_after(&self) -> Round {
        let nodes = self.aggregator.as_ref().map_or(0, |it| it.members().len());
        let (view, sessions) = (self.settings.view.max(1), self.settings.sessions.max(1));
        self.settings.grace + (10 * nodes / view).max(nodes / sessions) as Round
    }

    /// Applies a retraction. Returns false if this node knows that the retracted node is alive.
    pub(super) fn retract(&mut self, retraction: &Retraction) -> bool {
        let (peer, now) = (&retraction.peer, self.now);
        let accepted = peer.id != self.me.id
            && self
                .aggregator
                .as_mut()
                .is_none_or(|aggregator| aggregator.retract(retraction, now));
        if accepted {
            self.view.remove(peer);
            self.pool.close(peer.id);
            self.backups.remove(peer.id);
            self.primaries.release(peer);
        }
        accepted
    }

    /// Retracts a primary on this node, and takes over its disseminator to retract it on all
    /// others.
    pub(super) fn adopt(&mut self, retraction: &Retraction) {
        if self.retract(retraction) {
            let (layout, until) = (self.random_layout(), self.now + 2 * self.probe_after());
            self.primaries.adopt(retraction, layout, self.now, until);
            self.reclassify = true;
        }
    }
}
