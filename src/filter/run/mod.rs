//! Runs the NFA over a shape, to find the *hits* of each state: the nodes that its path selects.
//!
//! The run goes state by state rather than node by node. So it visits a state once however many
//! nodes reach it, and fetches a whole level's edges before it reads any, so that their cache
//! misses overlap. The hits in a small shape are [`masks`], and in any other [`lists`].
//!
//! Every hop goes down at least one generation, so the run may drop nodes that are too low for all
//! paths that go on from them. No hop is left where a path ends, so an accepting state loses none.

mod lists;
mod masks;
mod survey;

use super::edge::{Edge, Fork, Summary, Target};
use super::names::Symbol;
use super::nfa::{Nfa, StateId};
use super::outline::{Mark, Place};
use super::set::bits;
use lists::Lists;
use masks::Masks;
use survey::Survey;

/// Room for the edges that one level tries.
const USUAL_ATTEMPTS: usize = 256;

#[derive(Default)]
pub(super) struct Run {
    survey: Survey,
    masks: Masks,
    lists: Lists,
}

impl Run {
    /// Gives each accepting state that has hits, with those in ascending order.
    pub fn accepting(&mut self, nfa: &Nfa, shape: &[Mark], give: impl FnMut(StateId, &[Place])) {
        self.survey.read(shape, &nfa.names);
        if shape.len() <= masks::MAX_PLACES {
            run(&mut self.masks, nfa, shape, &self.survey, give);
        } else {
            run(&mut self.lists, nfa, shape, &self.survey, give);
        }
    }
}

/// A way to hold some nodes of a shape, and to go down from them.
trait Holder {
    type Nodes: Copy;

    /// Gets ready for a shape, and returns its root.
    fn take_up(&mut self, shape: &[Mark], survey: &Survey) -> Self::Nodes;
    /// What is below those of a state's hits that are tall enough, and the nodes that its plain
    /// and its deep edges set out with.
    fn look_below(
        &self,
        from: &Target,
        hits: Self::Nodes,
        survey: &Survey,
    ) -> (Summary, [Self::Nodes; 2]);
    /// The part of following an edge that is worth doing before it is known to exist.
    fn set_out(&self, symbol: Symbol, nodes: Self::Nodes) -> Option<Self::Nodes>;
    /// The rest of it, which gives the hits of the edge's state if there are any.
    fn arrive(
        &mut self,
        edge: Edge,
        nodes: Self::Nodes,
        shape: &[Mark],
        survey: &Survey,
    ) -> Option<Self::Nodes>;
    /// Ascending.
    fn places(&mut self, hits: Self::Nodes) -> &[Place];
}

fn run<H: Holder>(
    holder: &mut H,
    nfa: &Nfa,
    shape: &[Mark],
    survey: &Survey,
    mut give: impl FnMut(StateId, &[Place]),
) {
    let [mut level, mut attempts] = [(); 2].map(|()| Vec::with_capacity(USUAL_ATTEMPTS));
    // Adds the edges from a state that the summaries do not rule out, with what they set out with.
    let plan = |attempts: &mut Vec<_>, holder: &H, fork: Fork, from: &Target, hits| {
        let (below, nodes) = holder.look_below(from, hits, survey);
        for deep in [false, true] {
            let kind = usize::from(deep);
            for bit in bits(below[kind] & from.onward[kind] & survey.with_room(from)) {
                for &symbol in survey.symbols(bit) {
                    if let Some(nodes) = holder.set_out(symbol, nodes[kind]) {
                        let edge = fork.edge(symbol, deep);
                        nfa.transitions.prefetch(edge);
                        attempts.push((edge, nodes));
                    }
                }
            }
        }
    };
    let root = holder.take_up(shape, survey);
    plan(&mut attempts, holder, Fork::start(), &nfa.start, root);
    while !attempts.is_empty() {
        std::mem::swap(&mut level, &mut attempts);
        for (edge, nodes) in level.drain(..) {
            if let Some(target) = nfa.transitions.get(edge)
                && survey.is_promising(edge, target)
                && let Some(hits) = holder.arrive(edge, nodes, shape, survey)
            {
                if target.accepts {
                    give(target.state, holder.places(hits));
                }
                let fork = Fork::new(Some(edge), target.state);
                plan(&mut attempts, holder, fork, target, hits);
            }
        }
    }
}
