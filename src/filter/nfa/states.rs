//! The NFA's states, and how paths are added and removed.
//!
//! YFilter gives a state that `//` leaves a companion state that loops on every name. Here the
//! companion's edges are the state's own *descendant* edges, which saves a state and a lookup for
//! each.

use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::edge::{Edge, EdgeOrigin, StateId, StateInfo, Transitions};
use super::names::SymbolTable;
use crate::filter::collections::Slab;
use crate::filter::plan::Hop;

struct NfaState {
    edge: Edge,
    /// The number of paths that end here, plus the number of outgoing edges.
    uses: u32,
}

pub(crate) struct Nfa {
    pub names: SymbolTable,
    pub start: StateInfo,
    version: u64,
    states: Slab<StateId, NfaState>,
    pub transitions: Transitions,
}

impl Default for Nfa {
    fn default() -> Self {
        Self {
            names: SymbolTable::default(),
            start: StateInfo::dead_end(StateId::START),
            version: 0,
            states: Slab::default(),
            transitions: Transitions::default(),
        }
    }
}

impl Nfa {
    /// Adds a path and returns its final state, which lasts until it is released as often as
    /// acquired.
    pub fn acquire(&mut self, from: StateId, hops: &[Hop]) -> StateId {
        let mut incoming = self.states.get(from).map(|state| state.edge);
        let mut target = incoming
            .and_then(|edge| self.transitions.get_mut(edge))
            .unwrap_or(&mut self.start);
        for (index, hop) in hops.iter().enumerate() {
            let symbol = self.names.find(hop.label.into());
            let (state, known) = (target.state, symbol.is_some());
            let symbol = symbol.unwrap_or_else(|| self.names.acquire(hop.label.into()));
            target.add_outgoing(symbol, &hops[index..]);
            let edge = EdgeOrigin::new(incoming, state)
                .along(hop.descendant)
                .edge(symbol);
            incoming = Some(edge);
            target = match self.transitions.get_mut(edge) {
                Some(next) => next,
                None => {
                    // Each edge holds a reference to its name.
                    if known {
                        self.names.acquire(hop.label.into());
                    }
                    return self.add_states(edge, &hops[index + 1..]);
                }
            };
        }
        let state = target.state;
        if !std::mem::replace(&mut target.accepts, true) {
            self.change_version();
        }
        self.count_use(state);
        state
    }

    /// Creates the states for a new edge, whose name is already acquired, and for the hops after
    /// it.
    fn add_states(&mut self, mut edge: Edge, mut hops: &[Hop]) -> StateId {
        self.count_use(edge.from());
        self.change_version();
        // The edges are inserted together at the end, so that their cache misses overlap.
        let mut new: SmallVec<[(Edge, StateInfo); 8]> = SmallVec::new();
        let last = loop {
            let state = self.states.insert(NfaState { edge, uses: 1 });
            let mut target = StateInfo::dead_end(state);
            self.transitions.prefetch(edge);
            let [hop, rest @ ..] = hops else {
                target.accepts = true;
                new.push((edge, target));
                break state;
            };
            let symbol = self.names.acquire(hop.label.into());
            target.add_outgoing(symbol, hops);
            new.push((edge, target));
            (edge, hops) = (
                EdgeOrigin::new(Some(edge), state)
                    .along(hop.descendant)
                    .edge(symbol),
                rest,
            );
        };
        new.into_iter()
            .for_each(|(edge, target)| self.transitions.insert(edge, target));
        last
    }

    /// Changes whenever the accepted paths may change, and is unique across all NFAs. Caches
    /// compare it.
    pub fn version(&self) -> u64 {
        self.version
    }

    fn change_version(&mut self) {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        self.version = LATEST.fetch_add(1, Ordering::Relaxed) + 1;
    }

    fn count_use(&mut self, state: StateId) {
        if state != StateId::START {
            self.states[state].uses += 1;
        }
    }

    pub fn release(&mut self, mut state: StateId) {
        while state != StateId::START {
            self.states[state].uses -= 1;
            if self.states[state].uses > 0 {
                return;
            }
            let edge = self.states.remove(state).edge;
            self.transitions.remove(edge);
            self.names.release(edge.symbol());
            self.change_version();
            state = edge.from();
        }
    }

    /// Every state but the start, with its incoming edge.
    pub fn edges(&self) -> impl Iterator<Item = (Edge, StateId)> {
        self.states.iter().map(|(id, state)| (state.edge, id))
    }
}
