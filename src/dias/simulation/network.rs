//! Real nodes on a simulated network, in virtual time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use serde::Serialize;

use crate::dias::{
    DiasMessage, DiasNode, DiasSettings, Identity, NodeCounters, NodeState, Role, Round, ShortName,
    begin_round, receive,
};

/// The probability of each network fault, for each message.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Faults {
    pub loss: f64,
    pub duplication: f64,
    /// The message arrives one to five epochs late, after newer ones.
    pub reordering: f64,
}

/// A simulated machine. `node` is `None` while it is down.
pub(in crate::dias) struct SimulatedSite {
    pub name: ShortName,
    pub role: Role,
    pub state: NodeState,
    pub node: Option<DiasNode>,
    pub is_leaving: bool,
    /// Only sites on the same side reach each other.
    pub side: usize,
    /// The incarnation for the site's next start.
    pub clock: u64,
    seed_site: usize,
}

struct Packet {
    from: usize,
    to: usize,
    message: DiasMessage,
}

/// Sums over all nodes that ever ran.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::dias) struct TrafficTotals {
    pub messages: u64,
    pub sessions: u64,
    pub false_positives: u64,
    pub repairs: u64,
}

impl TrafficTotals {
    fn add(&mut self, counters: NodeCounters) {
        self.sessions += counters.sessions;
        self.false_positives += counters.false_positives;
        self.repairs += counters.repairs;
    }
}

pub(in crate::dias) struct Network {
    pub sites: Vec<SimulatedSite>,
    pub faults: Faults,
    pub random: Rng,
    pub epoch: Round,
    settings: DiasSettings,
    arriving: VecDeque<Packet>,
    late: BTreeMap<Round, Vec<Packet>>,
    /// All messages sent, and the counters of the nodes that have stopped.
    past: TrafficTotals,
}

impl Network {
    pub fn new(settings: DiasSettings, faults: Faults, seed: u64) -> Self {
        Self {
            sites: Vec::new(),
            faults,
            random: Rng::with_seed(seed),
            epoch: 0,
            settings,
            arriving: VecDeque::new(),
            late: BTreeMap::new(),
            past: TrafficTotals::default(),
        }
    }

    /// Starts a node that knows one address: that of an earlier site.
    pub fn add(&mut self, name: ShortName, role: Role, state: NodeState) {
        let index = self.sites.len();
        self.sites.push(SimulatedSite {
            name,
            role,
            state,
            node: None,
            is_leaving: false,
            side: 0,
            clock: 1_000_000,
            seed_site: self.random.usize(..index.max(1)),
        });
        self.start(index);
    }

    /// Starts a site's node afresh, with no memory of an earlier run.
    pub fn start(&mut self, index: usize) {
        self.crash(index);
        let address = |index: usize| Arc::from(index.to_string());
        let site = &mut self.sites[index];
        let identity = Identity {
            name: site.name.clone(),
            address: address(index),
            role: site.role,
            incarnation: site.clock,
        };
        let seeds = vec![address(site.seed_site)];
        let mut node = DiasNode::new(identity, seeds, self.settings, self.random.u64(..));
        node.select(site.state.clone());
        site.node = Some(node);
        site.clock += 1000;
    }

    pub fn crash(&mut self, index: usize) {
        let site = &mut self.sites[index];
        site.is_leaving = false;
        if let Some(node) = site.node.take() {
            self.past.add(node.counters());
        }
    }

    pub fn leave(&mut self, index: usize) {
        let site = &mut self.sites[index];
        if let Some(node) = &mut site.node {
            node.leave();
            site.is_leaving = true;
        }
    }

    pub fn select(&mut self, index: usize, state: NodeState) {
        let site = &mut self.sites[index];
        if let Some(node) = &mut site.node {
            node.select(state.clone());
        }
        site.state = state;
    }

    /// Runs one epoch: every node begins a round, and then all messages and responses that are not
    /// late arrive.
    pub fn step(&mut self) {
        self.epoch += 1;
        let mut order: Vec<usize> = (0..self.sites.len()).collect();
        self.random.shuffle(&mut order);
        for from in order {
            if self.sites[from]
                .node
                .as_ref()
                .is_some_and(DiasNode::has_left)
            {
                self.crash(from);
            }
            let outgoing = self.sites[from].node.as_mut().map(begin_round);
            for outgoing in outgoing.into_iter().flatten() {
                if let Ok(to) = outgoing.address.parse() {
                    self.send(from, to, outgoing.message);
                }
            }
        }
        self.arriving
            .extend(self.late.remove(&self.epoch).into_iter().flatten());
        while let Some(Packet { from, to, message }) = self.arriving.pop_front() {
            if self.sites[from].side == self.sites[to].side
                && let Some(answer) = self.sites[to]
                    .node
                    .as_mut()
                    .and_then(|node| receive(node, message))
            {
                self.send(to, from, answer);
            }
        }
    }

    fn send(&mut self, from: usize, to: usize, message: DiasMessage) {
        self.past.messages += 1;
        if self.random.f64() < self.faults.loss {
            return;
        }
        let copy = (self.random.f64() < self.faults.duplication).then(|| message.clone());
        for message in copy.into_iter().chain([message]) {
            let packet = Packet { from, to, message };
            if self.random.f64() < self.faults.reordering {
                let arrival = self.epoch + self.random.u64(1..=5);
                self.late.entry(arrival).or_default().push(packet);
            } else {
                self.arriving.push_back(packet);
            }
        }
    }

    pub fn totals(&self) -> TrafficTotals {
        let mut totals = self.past;
        let running = self.sites.iter().filter_map(|site| site.node.as_ref());
        running.for_each(|node| totals.add(node.counters()));
        totals
    }
}
