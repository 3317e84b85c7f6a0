//! YFilter's NFA: the paths of all subscriptions, merged where they start alike.
//!
//! YFilter gives a state that `//` leaves a companion that loops on every name. Here the edges of
//! that companion are the state's own *deep* edges, which saves a state and a lookup for each.

use std::sync::atomic::{AtomicU64, Ordering};

use super::condition::Hop;
use super::names::{Names, Symbol};
use super::slab::{Id, Slab, id};
use super::table::{Hashed, Table, scatter};

id! { StateId }

/// The [bits](Symbol::bit) of the symbols that are one step away, and of those at any depth.
pub(super) type Summary = [u64; 2];

/// The way into a state, of which there is just one: the state before it, a symbol, and whether it
/// is deep. They are packed into one word, which hashes fast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Edge(u64);

impl Edge {
    pub fn new(from: StateId, symbol: Symbol, deep: bool) -> Self {
        Self(u64::from(from.0) << 32 | (symbol.index() as u64) << 1 | u64::from(deep))
    }

    pub fn from(self) -> StateId {
        StateId((self.0 >> 32) as u32)
    }

    pub fn symbol(self) -> Symbol {
        Symbol::new(self.0 as u32 as usize >> 1)
    }

    pub fn is_deep(self) -> bool {
        self.0 & 1 == 1
    }
}

/// All that a walk needs to know of a state, stored with the edge into it: one cache miss a state.
/// A removal may leave these promising more than is there, which costs a walk only a lookup.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub state: StateId,
    /// Whether a path ends here, rather than only passing through.
    pub accepts: bool,
    /// The fewest hops that any path has left after the next one.
    pub hops_beyond: u8,
    /// The symbols of the edges that leave.
    pub onward: Summary,
}

impl Target {
    fn dead_end(state: StateId) -> Self {
        Self {
            state,
            accepts: false,
            hops_beyond: u8::MAX,
            onward: [0; 2],
        }
    }
}

impl Hashed for (Edge, Target) {
    fn hash(&self) -> u32 {
        scatter(self.0.0)
    }
}

struct State {
    edge: Edge,
    /// The paths that end here, and the edges that leave.
    uses: u32,
}

pub(super) struct Nfa {
    pub names: Names,
    pub start: Target,
    version: u64,
    states: Slab<StateId, State>,
    transitions: Table<(Edge, Target)>,
}

impl Default for Nfa {
    fn default() -> Self {
        Self {
            names: Names::default(),
            start: Target::dead_end(Self::START),
            version: 0,
            states: Slab::default(),
            transitions: Table::default(),
        }
    }
}

impl Nfa {
    /// The state of the root node. It has no place in the tables.
    pub const START: StateId = StateId(u32::MAX);

    /// The state that some hops lead to, which lasts until it is released as often as acquired.
    pub fn acquire(&mut self, from: StateId, hops: &[Hop]) -> StateId {
        let mut entrance = (from != Self::START).then(|| self.states[from].edge);
        let mut state = from;
        for (index, hop) in hops.iter().enumerate() {
            let (edge, next) = self.extend(state, *hop);
            let target = self.target_mut(entrance);
            target.onward[usize::from(hop.deep)] |= 1 << edge.symbol().bit();
            target.hops_beyond = target.hops_beyond.min((hops.len() - index - 1) as u8);
            (entrance, state) = (Some(edge), next);
        }
        if !std::mem::replace(&mut self.target_mut(entrance).accepts, true) {
            self.change_version();
        }
        self.count_use(state);
        state
    }

    /// The edge of a hop and the state that it leads to, which are made if they are new.
    fn extend(&mut self, from: StateId, hop: Hop) -> (Edge, StateId) {
        let known = self
            .names
            .find(hop.label.into())
            .map(|symbol| Edge::new(from, symbol, hop.deep));
        if let Some(edge) = known
            && let Some(target) = self.follow(edge)
        {
            return (edge, target.state);
        }
        let edge = Edge::new(from, self.names.acquire(hop.label.into()), hop.deep);
        let state = self.states.insert(State { edge, uses: 0 });
        self.transitions.insert((edge, Target::dead_end(state)));
        self.count_use(from);
        (edge, state)
    }

    fn target_mut(&mut self, entrance: Option<Edge>) -> &mut Target {
        let found = entrance.and_then(|edge| {
            self.transitions
                .find_mut(scatter(edge.0), |(other, _)| *other == edge)
        });
        found.map_or(&mut self.start, |(_, target)| target)
    }

    /// Differs between any two NFAs, and any two moments of one, that could accept differently.
    pub fn version(&self) -> u64 {
        self.version
    }

    fn change_version(&mut self) {
        static LATEST: AtomicU64 = AtomicU64::new(0);
        self.version = LATEST.fetch_add(1, Ordering::Relaxed) + 1;
    }

    fn count_use(&mut self, state: StateId) {
        if state != Self::START {
            self.states[state].uses += 1;
        }
    }

    pub fn release(&mut self, mut state: StateId) {
        while state != Self::START {
            self.states[state].uses -= 1;
            if self.states[state].uses > 0 {
                return;
            }
            let edge = self.states.remove(state).edge;
            self.transitions
                .remove(scatter(edge.0), |(other, _)| *other == edge);
            self.names.release(edge.symbol());
            self.change_version();
            state = edge.from();
        }
    }

    #[inline]
    pub fn follow(&self, edge: Edge) -> Option<&Target> {
        let found = self
            .transitions
            .find(scatter(edge.0), |(other, _)| *other == edge);
        found.map(|(_, target)| target)
    }

    /// Makes a later [`Self::follow`] quick.
    #[inline]
    pub fn prefetch(&self, edge: Edge) {
        self.transitions.prefetch(scatter(edge.0));
    }

    /// Every state but the start, with the edge into it.
    pub fn edges(&self) -> impl Iterator<Item = (Edge, StateId)> {
        self.states.iter().map(|(id, state)| (state.edge, id))
    }
}
