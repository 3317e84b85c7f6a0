//! Node sets as the bits of one word, for a small shape. Following an edge is then one `&`.

use super::node_sets::NodeSets;
use super::summary::{HEIGHTS, ShapeSummary, height_needed, union};
use crate::filter::collections::{SlabId, bits};
use crate::filter::nfa::edge::{Edge, StateInfo, SymbolMasks};
use crate::filter::nfa::names::Symbol;
use crate::filter::nfa::skeleton::{NodeIndex, ShapeNode};

type Mask = u64;

pub(crate) const MAX_NODES: usize = Mask::BITS as usize;

#[derive(Default)]
pub(crate) struct Masks {
    /// For each node, its children and its descendants.
    below: Vec<[Mask; 2]>,
    /// For each symbol, the nodes that it matches. Only the current event's symbols are up to date.
    accepted: Vec<Mask>,
    /// For each height, the nodes at least that tall. Hits need one more height than edges do.
    tall: [Mask; HEIGHTS + 1],
    /// The buffer that `node_indexes` returns.
    listed: Vec<NodeIndex>,
}

impl NodeSets for Masks {
    type Nodes = Mask;

    fn reset(&mut self, shape: &[ShapeNode], summary: &ShapeSummary) -> Mask {
        self.below.clear();
        self.below.resize(shape.len(), [0; 2]);
        for node_index in (1..shape.len()).rev() {
            let (child, [_, descendants]) = (1 << node_index, self.below[node_index]);
            let parent = &mut self.below[shape[node_index].parent() as usize];
            *parent = union(*parent, [child, child | descendants]);
        }
        self.tall = [0; HEIGHTS + 1];
        for (node_index, subtree) in summary.subtrees.iter().enumerate() {
            self.tall[usize::from(subtree.height).min(HEIGHTS)] |= 1 << node_index;
        }
        for height in (0..HEIGHTS).rev() {
            self.tall[height] |= self.tall[height + 1];
        }
        self.accepted.resize(summary.node_indexes.len(), 0);
        for (_, symbol) in &summary.labels {
            self.accepted[symbol.index()] = 0;
        }
        for (node_index, symbol) in &summary.labels {
            self.accepted[symbol.index()] |= 1 << node_index;
        }
        1
    }

    /// Edges start from the children or descendants that are tall enough.
    #[inline]
    fn look_below(
        &self,
        from: &StateInfo,
        hits: Mask,
        summary: &ShapeSummary,
    ) -> (SymbolMasks, [Mask; 2]) {
        let (height, mut symbols, mut nodes) = (height_needed(from), [0; 2], [0; 2]);
        for hit in bits(hits & self.tall[height + 1]) {
            symbols = union(symbols, summary.subtrees[hit].below);
            nodes = union(nodes, self.below[hit]);
        }
        (symbols, nodes.map(|nodes| nodes & self.tall[height]))
    }

    #[inline]
    fn start_edge(&self, symbol: Symbol, nodes: Mask) -> (Mask, bool) {
        let hits = nodes & self.accepted[symbol.index()];
        (hits, hits != 0)
    }

    #[inline]
    fn finish_edge(
        &mut self,
        _: Edge,
        hits: Mask,
        _: bool,
        _: &[ShapeNode],
        _: &ShapeSummary,
    ) -> Option<Mask> {
        Some(hits)
    }

    #[inline]
    fn node_indexes(&mut self, hits: Mask) -> &[NodeIndex] {
        self.listed.clear();
        self.listed.extend(bits(hits).map(|hit| hit as NodeIndex));
        &self.listed
    }
}
