//! Node sets as the bits of one integer, for a small shape. Following an edge is then one `&`.

use std::ops::{BitAnd, BitOrAssign, Shl};

use super::node_sets::NodeSets;
use super::summary::{HEIGHTS, ShapeSummary, height_needed, union};
use crate::filter::collections::{SlabId, bits};
use crate::filter::nfa::edge::{Edge, StateInfo, SymbolMasks};
use crate::filter::nfa::names::Symbol;
use crate::filter::nfa::skeleton::{NodeIndex, ShapeNode};

/// An unsigned integer that has a bit for each node.
pub(crate) trait Mask:
    Copy
    + Default
    + PartialEq
    + From<u64>
    + BitAnd<Output = Self>
    + BitOrAssign
    + Shl<usize, Output = Self>
{
    fn members(self) -> impl Iterator<Item = usize>;

    fn single(node_index: usize) -> Self {
        Self::from(1) << node_index
    }
}

impl Mask for u64 {
    fn members(self) -> impl Iterator<Item = usize> {
        bits(self)
    }
}

impl Mask for u128 {
    fn members(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lowest = (self != 0).then(|| self.trailing_zeros() as usize);
            self &= self.wrapping_sub(1);
            lowest
        })
    }
}

#[derive(Default)]
pub(crate) struct Masks<M> {
    /// For each node, its children and its descendants.
    below: Vec<[M; 2]>,
    /// For each symbol, the nodes that it matches. Only the current event's symbols are up to date.
    accepted: Vec<M>,
    /// For each height, the nodes at least that tall. Hits need one more height than edges do.
    tall: [M; HEIGHTS + 1],
    /// The buffer that `node_indexes` returns.
    listed: Vec<NodeIndex>,
}

impl<M: Mask> NodeSets for Masks<M> {
    type Nodes = M;

    fn reset(&mut self, shape: &[ShapeNode], summary: &ShapeSummary) -> M {
        self.below.clear();
        self.below.resize(shape.len(), Default::default());
        for node_index in (1..shape.len()).rev() {
            let (child, [_, mut subtree]) = (M::single(node_index), self.below[node_index]);
            subtree |= child;
            let [children, descendants] = &mut self.below[shape[node_index].parent() as usize];
            *children |= child;
            *descendants |= subtree;
        }
        self.tall = Default::default();
        for (node_index, subtree) in summary.subtrees.iter().enumerate() {
            self.tall[usize::from(subtree.height).min(HEIGHTS)] |= M::single(node_index);
        }
        for height in (0..HEIGHTS).rev() {
            let taller = self.tall[height + 1];
            self.tall[height] |= taller;
        }
        self.accepted
            .resize(summary.node_indexes.len(), M::default());
        for (_, symbol) in &summary.labels {
            self.accepted[symbol.index()] = M::default();
        }
        for (node_index, symbol) in &summary.labels {
            self.accepted[symbol.index()] |= M::single(*node_index as usize);
        }
        M::single(0)
    }

    /// Edges start from the children or descendants that are tall enough.
    #[inline]
    fn look_below(
        &self,
        from: &StateInfo,
        hits: M,
        summary: &ShapeSummary,
    ) -> (SymbolMasks, [M; 2]) {
        let (height, mut symbols, mut nodes) = (height_needed(from), [0; 2], [M::default(); 2]);
        for hit in (hits & self.tall[height + 1]).members() {
            symbols = union(symbols, summary.subtrees[hit].below);
            nodes[0] |= self.below[hit][0];
            nodes[1] |= self.below[hit][1];
        }
        (symbols, nodes.map(|nodes| nodes & self.tall[height]))
    }

    #[inline]
    fn start_edge(&self, symbol: Symbol, nodes: M) -> (M, bool) {
        let hits = nodes & self.accepted[symbol.index()];
        (hits, hits != M::default())
    }

    #[inline]
    fn finish_edge(
        &mut self,
        _: Edge,
        hits: M,
        _: bool,
        _: &[ShapeNode],
        _: &ShapeSummary,
    ) -> Option<M> {
        Some(hits)
    }

    #[inline]
    fn node_indexes(&mut self, hits: M) -> &[NodeIndex] {
        self.listed.clear();
        self.listed
            .extend(hits.members().map(|hit| hit as NodeIndex));
        &self.listed
    }
}
