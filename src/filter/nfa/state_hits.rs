//! The result of running the NFA over one shape: the hits of each accepting state.

use super::edge::StateId;
use super::run::Runner;
use super::skeleton::{NodeIndex, ShapeNode};
use super::states::Nfa;
use crate::filter::collections::{Range32, SparseMap};

#[derive(Clone, Default)]
pub(crate) struct StateHits {
    nfa_version: u64,
    shape: Vec<ShapeNode>,
    accepting: SparseMap<StateId, Range32>,
    hits: Vec<NodeIndex>,
    /// The largest number of hits of any accepting state.
    max_hits: usize,
}

impl StateHits {
    /// Takes the result of a run that has ended.
    pub fn collect(&mut self, nfa: &Nfa, shape: &[ShapeNode], run: &mut Runner) {
        self.nfa_version = nfa.version();
        shape.clone_into(&mut self.shape);
        self.accepting.clear();
        self.hits.clear();
        self.max_hits = 1;
        run.accepting(shape, |state, hits| {
            let start = self.hits.len();
            self.hits.extend_from_slice(hits);
            self.accepting
                .insert(state, Range32::new(start, self.hits.len()));
            self.max_hits = self.max_hits.max(hits.len());
        });
    }

    pub fn is_current(&self, nfa: &Nfa) -> bool {
        self.nfa_version == nfa.version()
    }

    pub fn fits_shape(&self, nfa: &Nfa, shape: &[ShapeNode]) -> bool {
        let pairs = self.shape.iter().zip(shape);
        // Without an early exit, this compiles to vector instructions.
        self.is_current(nfa)
            && self.shape.len() == shape.len()
            && pairs.fold(true, |all, (one, other)| all & (one == other))
    }

    pub fn size(&self) -> usize {
        self.shape.len() + self.hits.len()
    }

    pub fn parent(&self, node_index: NodeIndex) -> NodeIndex {
        self.shape[node_index as usize].parent()
    }

    pub fn ancestor(&self, node_index: NodeIndex, levels: u8) -> NodeIndex {
        (0..levels).fold(node_index, |node_index, _| self.parent(node_index))
    }

    pub fn depth(&self, node_index: NodeIndex) -> u64 {
        let ancestors = std::iter::successors(Some(node_index), |node_index| {
            Some(self.parent(*node_index))
        });
        ancestors.take_while(|node_index| *node_index != 0).count() as u64
    }

    /// The hits of an accepting state, ascending.
    #[inline(always)]
    pub fn hits(&self, state: StateId) -> &[NodeIndex] {
        if state == StateId::START {
            return &[0];
        }
        self.accepting
            .get(state)
            .map_or(&[], |found| &self.hits[found.range()])
    }

    /// The indexes in `scope` of a node's ancestors that are exactly `hops` levels up, or if
    /// `descendant`, at least that many.
    pub fn ancestors_in(
        &self,
        node_index: NodeIndex,
        hops: u8,
        descendant: bool,
        scope: &[NodeIndex],
    ) -> impl Iterator<Item = usize> {
        let higher = move |node_index: &NodeIndex| {
            (descendant && *node_index != 0).then(|| self.parent(*node_index))
        };
        let ancestors = std::iter::successors(Some(self.ancestor(node_index, hops)), higher);
        ancestors.filter_map(|ancestor| scope.binary_search(&ancestor).ok())
    }

    /// The accepting states that have hits, except the start state.
    pub fn reached(&self) -> &[StateId] {
        self.accepting.filled()
    }

    pub fn max_hits(&self) -> usize {
        self.max_hits
    }
}
