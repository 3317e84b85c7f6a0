//! The NFA's edges, and the transition tables.

use super::names::Symbol;
use crate::filter::collections::{HashTable, Hashed, SlabId, id, mix};
use crate::filter::plan::Hop;

id! { StateId }

impl StateId {
    /// The state of the root node. It is not stored in the tables.
    pub const START: Self = Self(std::num::NonZeroU32::MAX);
}

/// Two sets of [symbol bits](Symbol::bit): one for the child axis, one for the descendant axis.
pub(crate) type SymbolMasks = [u64; 2];

/// The number of transition tables. Edges further from the start share the last one.
const DEPTHS: usize = 4;

/// The only edge into some state. One word, which hashes fast, holds the origin state, its distance
/// from the start, the symbol, and whether it is a descendant edge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Edge(u64);

/// The bits of an [`Edge`] that all edges from one state share, or all along one of its axes.
#[derive(Clone, Copy)]
pub(crate) struct EdgeOrigin(u64);

impl EdgeOrigin {
    /// `incoming` is the edge into `state`, or `None` for the start state.
    #[inline]
    pub fn new(incoming: Option<Edge>, state: StateId) -> Self {
        let depth = incoming.map_or(0, |edge| (edge.depth() + 1).min(DEPTHS - 1));
        Self((state.index() as u64) << 32 | (depth as u64) << 30)
    }

    pub fn start() -> Self {
        Self::new(None, StateId::START)
    }

    #[inline]
    pub fn along(self, descendant: bool) -> Self {
        Self(self.0 | u64::from(descendant))
    }

    #[inline]
    pub fn edge(self, symbol: Symbol) -> Edge {
        Edge(self.0 | (symbol.index() as u64) << 1)
    }
}

impl Edge {
    pub fn from(self) -> StateId {
        StateId::new((self.0 >> 32) as usize)
    }

    fn depth(self) -> usize {
        (self.0 as u32 >> 30) as usize
    }

    pub fn symbol(self) -> Symbol {
        Symbol::new(((self.0 as u32) << 2 >> 3) as usize)
    }

    pub fn is_descendant(self) -> bool {
        self.0 & 1 == 1
    }
}

/// What a run needs to know about a state. It is stored with the incoming edge, so that a state
/// costs one cache miss. After a removal it may overestimate, which only wastes a lookup.
#[derive(Clone, Copy)]
pub(crate) struct StateInfo {
    pub state: StateId,
    /// Whether a path ends here, rather than only passing through.
    pub accepts: bool,
    /// The fewest hops that any path has left after the next one.
    pub hops_beyond: u8,
    /// The symbols of the outgoing edges.
    pub symbols: SymbolMasks,
}

const _: () = assert!(size_of::<Option<(Edge, StateInfo)>>() == 32);

impl StateInfo {
    pub fn dead_end(state: StateId) -> Self {
        Self {
            state,
            accepts: false,
            hops_beyond: u8::MAX,
            symbols: [0; 2],
        }
    }

    /// Records that a path continues from this state by `hops`, the first of which has `symbol`.
    pub fn add_outgoing(&mut self, symbol: Symbol, hops: &[Hop]) {
        self.symbols[usize::from(hops[0].descendant)] |= 1 << symbol.bit();
        self.hops_beyond = self.hops_beyond.min((hops.len() - 1) as u8);
    }
}

impl Hashed for (Edge, StateInfo) {
    const MAX_SPARSE_SLOTS: usize = 1 << 15;

    fn hash(&self) -> u32 {
        mix(self.0.0)
    }
}

/// One table for each distance from the start. Most lookups are of the few edges near the start,
/// and a table of their own keeps those in the CPU caches.
#[derive(Default)]
pub(crate) struct Transitions([HashTable<(Edge, StateInfo)>; DEPTHS]);

impl Transitions {
    #[inline]
    pub fn get(&self, edge: Edge) -> Option<&StateInfo> {
        let (_, target) =
            self.0[edge.depth()].find_likely(mix(edge.0), |(other, _)| *other == edge)?;
        Some(target)
    }

    #[inline]
    pub fn get_mut(&mut self, edge: Edge) -> Option<&mut StateInfo> {
        let (_, target) =
            self.0[edge.depth()].find_mut(mix(edge.0), |(other, _)| *other == edge)?;
        Some(target)
    }

    #[inline]
    pub fn prefetch(&self, edge: Edge) {
        self.0[edge.depth()].prefetch(mix(edge.0));
    }

    pub fn insert(&mut self, edge: Edge, target: StateInfo) {
        self.0[edge.depth()].insert((edge, target));
    }

    pub fn remove(&mut self, edge: Edge) {
        self.0[edge.depth()].remove(mix(edge.0), |(other, _)| *other == edge);
    }
}
