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

use super::edge::{Edge, EdgeOrigin, Outgoing, StateId, StateInfo};
use super::skeleton::{NodeIndex, ShapeNode};
use super::states::Nfa;
use crate::filter::collections::Range32;
use lists::Lists;
use masks::Masks;
use node_sets::NodeSets;
use sieve::Sieve;
use summary::ShapeSummary;

#[derive(Default)]
pub(crate) struct Runner {
    summary: ShapeSummary,
    masks: (Masks, Level<u64>),
    lists: (Lists, Level<Range32>),
}

impl Runner {
    /// Calls `emit` with each accepting state that has hits, and its hits in ascending order.
    pub fn accepting(
        &mut self,
        nfa: &Nfa,
        shape: &[ShapeNode],
        emit: impl FnMut(StateId, &[NodeIndex]),
    ) {
        self.summary.read(shape, &nfa.names);
        if shape.len() <= masks::MAX_NODES {
            run(&mut self.masks, nfa, shape, &self.summary, emit);
        } else {
            run(&mut self.lists, nfa, shape, &self.summary, emit);
        }
    }
}

/// The buffers for one level of the run. `N` is a set of nodes.
struct Level<N> {
    /// The states that lead on, each with its hits.
    states: Sieve<(EdgeOrigin, Outgoing, N)>,
    /// For a state and one axis: the bits of the symbols to try, and the nodes that edges start from.
    axes: Sieve<(u64, EdgeOrigin, bool, N)>,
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

fn run<H: NodeSets>(
    (sets, level): &mut (H, Level<H::Nodes>),
    nfa: &Nfa,
    shape: &[ShapeNode],
    summary: &ShapeSummary,
    mut emit: impl FnMut(StateId, &[NodeIndex]),
) {
    let root = sets.reset(shape, summary);
    level.accepting.clear();
    level.states.clear();
    (level.states).push_if(true, (EdgeOrigin::start(), nfa.start.outgoing, root));
    while !level.states.passed().is_empty() {
        find_axes(level, sets, summary);
        find_edges(level, sets, nfa, summary);
        level.states.clear();
        for &(edge, nodes) in level.edges.passed() {
            let Some(StateInfo {
                state,
                accepts,
                outgoing,
            }) = nfa.transitions.get(edge)
            else {
                continue;
            };
            let leads_on = summary.may_lead_on(edge, outgoing);
            if let Some(hits) = sets.finish_edge(edge, nodes, leads_on | accepts, shape, summary) {
                level.accepting.push_if(*accepts, (*state, hits));
                let origin = EdgeOrigin::new(Some(edge), *state);
                level.states.push_if(leads_on, (origin, *outgoing, hits));
            }
        }
    }
    for &(state, hits) in level.accepting.passed() {
        emit(state, sets.node_indexes(hits));
    }
}

#[inline(always)]
fn find_axes<H: NodeSets>(level: &mut Level<H::Nodes>, sets: &H, summary: &ShapeSummary) {
    level.axes.clear();
    for (origin, outgoing, hits) in level.states.passed() {
        let (below, nodes) = sets.look_below(outgoing, *hits, summary);
        for axis in 0..2 {
            let symbols = below[axis] & outgoing.symbols[axis] & summary.tall_enough(outgoing);
            (level.axes).push_if(symbols != 0, (symbols, *origin, axis == 1, nodes[axis]));
        }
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
    while let Some(&(symbols, origin, descendant, nodes)) = axes.get(at) {
        let left = symbols & !done;
        for &symbol in summary.symbols(left.trailing_zeros() as usize) {
            let (nodes, has_nodes) = sets.start_edge(symbol, nodes);
            (level.edges).push_if(has_nodes, (origin.edge(symbol, descendant), nodes));
        }
        let is_last = left & (left - 1) == 0;
        at += usize::from(is_last);
        done = std::hint::select_unpredictable(is_last, 0, left ^ (left - 1));
    }
    for (edge, _) in level.edges.passed() {
        nfa.transitions.prefetch(*edge);
    }
}
