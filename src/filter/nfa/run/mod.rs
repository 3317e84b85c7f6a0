//! Runs the NFA over a shape, to find the hits of each state.
//!
//! The run goes state by state rather than node by node. So it visits a state once however many
//! nodes reach it, and prefetches a whole level's edges before it reads any. The hits in a small
//! shape are [`masks`], and in a larger one [`lists`].
//!
//! Every hop goes down at least one level, so the run drops nodes whose subtree is too shallow for
//! every path that continues from them. An accepting state has no hops left, so it loses no hits.

mod lists;
mod masks;
mod node_sets;
mod summary;

use super::edge::{EdgeOrigin, StateId, StateInfo};
use super::skeleton::{NodeIndex, ShapeNode};
use super::states::Nfa;
use crate::filter::collections::bits;
use lists::Lists;
use masks::Masks;
use node_sets::NodeSets;
use summary::ShapeSummary;

/// The initial capacity for the edges that one level tries.
const INITIAL_EDGES: usize = 256;

#[derive(Default)]
pub(crate) struct Runner {
    summary: ShapeSummary,
    masks: Masks,
    lists: Lists,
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

fn run<H: NodeSets>(
    sets: &mut H,
    nfa: &Nfa,
    shape: &[ShapeNode],
    summary: &ShapeSummary,
    mut emit: impl FnMut(StateId, &[NodeIndex]),
) {
    let [mut level, mut queued] = [(); 2].map(|()| Vec::with_capacity(INITIAL_EDGES));
    // Queues and prefetches the edges from a state that the symbol masks do not rule out.
    let queue_edges =
        |queued: &mut Vec<_>, sets: &H, origin: EdgeOrigin, from: &StateInfo, hits| {
            let (below, nodes) = sets.look_below(from, hits, summary);
            for descendant in [false, true] {
                let kind = usize::from(descendant);
                for bit in bits(below[kind] & from.outgoing[kind] & summary.tall_enough(from)) {
                    for &symbol in summary.symbols(bit) {
                        if let Some(nodes) = sets.start_edge(symbol, nodes[kind]) {
                            let edge = origin.edge(symbol, descendant);
                            nfa.transitions.prefetch(edge);
                            queued.push((edge, nodes));
                        }
                    }
                }
            }
        };
    let root = sets.reset(shape, summary);
    queue_edges(&mut queued, sets, EdgeOrigin::start(), &nfa.start, root);
    while !queued.is_empty() {
        std::mem::swap(&mut level, &mut queued);
        for (edge, nodes) in level.drain(..) {
            if let Some(target) = nfa.transitions.get(edge)
                && summary.may_match(edge, target)
                && let Some(hits) = sets.finish_edge(edge, nodes, shape, summary)
            {
                if target.accepts {
                    emit(target.state, sets.node_indexes(hits));
                }
                let origin = EdgeOrigin::new(Some(edge), target.state);
                queue_edges(&mut queued, sets, origin, target, hits);
            }
        }
    }
}
