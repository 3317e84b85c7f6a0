//! Runs the NFA over a shape, to find the hits of each state.
//!
//! The run goes state by state rather than node by node. So it visits a state once however many
//! nodes reach it, and prefetches a whole level's edges before it reads any. The hits in a small
//! shape are [`masks`], and in a larger one [`lists`].
//!
//! Whether a state leads on is as good as random, so a loop that branched on it would spend most of
//! its time on mispredictions. Each level is therefore a few short loops, which write every candidate
//! to a [`Sieve`] and count only those that pass.
//!
//! Every hop goes down at least one level, so the run drops nodes whose subtree is too shallow for
//! every path that continues from them. An accepting state has no hops left, so it loses no hits.

mod lists;
mod masks;
mod node_sets;
mod sieve;
mod summary;

use super::edge::{Edge, EdgeOrigin, StateId, StateInfo};
use super::skeleton::{NodeIndex, ShapeNode};
use super::states::Nfa;
use crate::filter::collections::Range32;
use lists::Lists;
use masks::Masks;
use node_sets::NodeSets;
use sieve::Sieve;
use summary::ShapeSummary;

const MIN_MEDIUM_NODES: usize = u64::BITS as usize + 1;
const MIN_LARGE_NODES: usize = u128::BITS as usize + 1;

/// One run. It goes a level at a time, so that the runs for several events can take turns.
#[derive(Default)]
pub(crate) struct Runner {
    summary: ShapeSummary,
    small: (Masks<u64>, Level<u64>),
    medium: (Masks<u128>, Level<u128>),
    large: (Lists, Level<Range32>),
}

impl Runner {
    pub fn start(&mut self, nfa: &Nfa, shape: &[ShapeNode]) {
        self.summary.read(shape, &nfa.names);
        match shape.len() {
            ..MIN_MEDIUM_NODES => start(&mut self.small, nfa, shape, &self.summary),
            MIN_MEDIUM_NODES..MIN_LARGE_NODES => start(&mut self.medium, nfa, shape, &self.summary),
            _ => start(&mut self.large, nfa, shape, &self.summary),
        }
    }

    /// Follows the edges of one level, and prefetches those of the next. Returns whether there are any.
    pub fn advance(&mut self, nfa: &Nfa, shape: &[ShapeNode]) -> bool {
        match shape.len() {
            ..MIN_MEDIUM_NODES => advance(&mut self.small, nfa, shape, &self.summary),
            MIN_MEDIUM_NODES..MIN_LARGE_NODES => {
                advance(&mut self.medium, nfa, shape, &self.summary)
            }
            _ => advance(&mut self.large, nfa, shape, &self.summary),
        }
    }

    /// Calls `emit` with each accepting state that has hits, and its hits in ascending order.
    pub fn accepting(&mut self, shape: &[ShapeNode], emit: impl FnMut(StateId, &[NodeIndex])) {
        match shape.len() {
            ..MIN_MEDIUM_NODES => accepting(&mut self.small, emit),
            MIN_MEDIUM_NODES..MIN_LARGE_NODES => accepting(&mut self.medium, emit),
            _ => accepting(&mut self.large, emit),
        }
    }
}

/// For a state and one axis: the bits of the symbols to try, and the nodes that edges start from.
type Axis<N> = (u64, EdgeOrigin, N);

/// The buffers for one level of the run. `N` is a set of nodes.
struct Level<N> {
    /// The states that accept or may lead on, each with its incoming edge and its hits.
    states: Sieve<(Edge, StateInfo, N)>,
    axes: Sieve<Axis<N>>,
    edges: Sieve<(Edge, N)>,
    accepting: Sieve<(StateId, N)>,
}

impl<N> Default for Level<N> {
    fn default() -> Self {
        Self {
            states: Sieve::default(),
            axes: Sieve::default(),
            edges: Sieve::default(),
            accepting: Sieve::default(),
        }
    }
}

fn start<H: NodeSets>(
    (sets, level): &mut (H, Level<H::Nodes>),
    nfa: &Nfa,
    shape: &[ShapeNode],
    summary: &ShapeSummary,
) {
    let root = sets.reset(shape, summary);
    level.accepting.clear();
    level.axes.clear();
    add_axes(
        &mut level.axes,
        (EdgeOrigin::start(), &nfa.start, root),
        sets,
        summary,
    );
    find_edges(level, sets, nfa, summary);
}

fn advance<H: NodeSets>(
    (sets, level): &mut (H, Level<H::Nodes>),
    nfa: &Nfa,
    shape: &[ShapeNode],
    summary: &ShapeSummary,
) -> bool {
    level.states.clear();
    for &(edge, nodes) in level.edges.passed() {
        let Some(target) = nfa.transitions.get(edge) else {
            continue;
        };
        let is_needed = summary.may_lead_on(edge, target) | target.accepts;
        if let Some(hits) = sets.finish_edge(edge, nodes, is_needed, shape, summary) {
            level.states.push_if(is_needed, (edge, *target, hits));
        }
    }
    level.axes.clear();
    for (edge, info, hits) in level.states.passed() {
        level.accepting.push_if(info.accepts, (info.state, *hits));
        let origin = EdgeOrigin::new(Some(*edge), info.state);
        add_axes(&mut level.axes, (origin, info, *hits), sets, summary);
    }
    find_edges(level, sets, nfa, summary);
    !level.edges.passed().is_empty()
}

fn accepting<H: NodeSets>(
    (sets, level): &mut (H, Level<H::Nodes>),
    mut emit: impl FnMut(StateId, &[NodeIndex]),
) {
    for &(state, hits) in level.accepting.passed() {
        emit(state, sets.node_indexes(hits));
    }
}

#[inline(always)]
fn add_axes<H: NodeSets>(
    axes: &mut Sieve<Axis<H::Nodes>>,
    (origin, from, hits): (EdgeOrigin, &StateInfo, H::Nodes),
    sets: &H,
    summary: &ShapeSummary,
) {
    let (below, nodes) = sets.look_below(from, hits, summary);
    for axis in 0..2 {
        let symbols = below[axis] & from.symbols[axis] & summary.tall_enough(from);
        axes.push_if(
            symbols != 0,
            (symbols, origin.along(axis == 1), nodes[axis]),
        );
    }
}

/// Lists and prefetches the edges that the symbol masks do not rule out.
#[inline(always)]
fn find_edges<H: NodeSets>(
    level: &mut Level<H::Nodes>,
    sets: &H,
    nfa: &Nfa,
    summary: &ShapeSummary,
) {
    level.edges.clear();
    let (axes, mut at, mut done) = (level.axes.passed(), 0, 0);
    // One loop over the bits of all axes, as a loop for each would end unpredictably.
    while let Some(&(symbols, origin, nodes)) = axes.get(at) {
        let left = symbols & !done;
        for &symbol in summary.symbols(left.trailing_zeros() as usize) {
            let (nodes, has_nodes) = sets.start_edge(symbol, nodes);
            level.edges.push_if(has_nodes, (origin.edge(symbol), nodes));
        }
        let is_last = left & (left - 1) == 0;
        at += usize::from(is_last);
        done = std::hint::select_unpredictable(is_last, 0, left ^ (left - 1));
    }
    for (edge, _) in level.edges.passed() {
        nfa.transitions.prefetch(*edge);
    }
}
