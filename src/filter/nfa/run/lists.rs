//! Node sets as ascending lists of indexes, for a shape of any size.

use super::node_sets::NodeSets;
use super::summary::{ShapeSummary, Subtree, height_needed, union};
use crate::filter::collections::{Range32, SlabId};
use crate::filter::nfa::edge::{Edge, StateInfo, SymbolMasks};
use crate::filter::nfa::names::Symbol;
use crate::filter::nfa::skeleton::{NodeIndex, ShapeNode};

/// Scanning this many nodes is faster than two binary searches.
const FEW_NODES: usize = 12;

#[derive(Default)]
pub(crate) struct Lists {
    /// All lists, concatenated.
    hits: Vec<NodeIndex>,
    /// For each node, one plus the start in `hits` of the last list of origins that contained it.
    marks: Vec<usize>,
}

impl NodeSets for Lists {
    type Nodes = Range32;

    fn reset(&mut self, shape: &[ShapeNode], _: &ShapeSummary) -> Range32 {
        self.marks.clear();
        self.marks.resize(shape.len(), 0);
        self.hits.clear();
        self.hits.push(0);
        Range32::new(0, 1)
    }

    /// Edges start from the hits themselves.
    #[inline]
    fn look_below(
        &self,
        from: &StateInfo,
        hits: Range32,
        summary: &ShapeSummary,
    ) -> (SymbolMasks, [Range32; 2]) {
        let below = self.hits[hits.range()].iter().map(|hit| {
            let Subtree { height, below, .. } = summary.subtrees[*hit as usize];
            let is_tall = usize::from(height) > height_needed(from);
            std::hint::select_unpredictable(is_tall, below, [0; 2])
        });
        (below.fold([0; 2], union), [hits; 2])
    }

    #[inline]
    fn start_edge(&self, _: Symbol, origins: Range32) -> (Range32, bool) {
        (origins, true)
    }

    #[inline]
    fn finish_edge(
        &mut self,
        edge: Edge,
        origins: Range32,
        is_needed: bool,
        shape: &[ShapeNode],
        summary: &ShapeSummary,
    ) -> Option<Range32> {
        if !is_needed {
            return None;
        }
        let (start, accepted) = (
            self.hits.len(),
            &summary.node_indexes[edge.symbol().index()],
        );
        match edge.is_descendant() {
            true => self.add_descendants(accepted, origins, summary),
            false => self.add_children(accepted, origins, shape, summary),
        }
        (self.hits.len() > start).then(|| Range32::new(start, self.hits.len()))
    }

    #[inline]
    fn node_indexes(&mut self, hits: Range32) -> &[NodeIndex] {
        &self.hits[hits.range()]
    }
}

impl Lists {
    #[inline]
    fn add_descendants(
        &mut self,
        accepted: &[NodeIndex],
        origins: Range32,
        summary: &ShapeSummary,
    ) {
        let mut covered = 0;
        for origin in origins.range() {
            let origin = self.hits[origin];
            if origin >= covered {
                covered = summary.subtrees[origin as usize].end;
                for &node_index in around(accepted, origin, covered) {
                    if origin < node_index && node_index < covered {
                        self.hits.push(node_index);
                    }
                }
            }
        }
    }

    #[inline]
    fn add_children(
        &mut self,
        accepted: &[NodeIndex],
        origins: Range32,
        shape: &[ShapeNode],
        summary: &ShapeSummary,
    ) {
        let (first, mut end) = (origins.range().start, 0);
        for &origin in &self.hits[origins.range()] {
            self.marks[origin as usize] = first + 1;
            end = end.max(summary.subtrees[origin as usize].end);
        }
        for &node_index in around(accepted, self.hits[first], end) {
            if self.marks[shape[node_index as usize].parent() as usize] == first + 1 {
                self.hits.push(node_index);
            }
        }
    }
}

/// A slice of `node_indexes` that includes all between `after` and `before`, and few others.
#[inline]
fn around(node_indexes: &[NodeIndex], after: NodeIndex, before: NodeIndex) -> &[NodeIndex] {
    if node_indexes.len() <= FEW_NODES {
        return node_indexes;
    }
    &node_indexes[node_indexes.partition_point(|node_index| *node_index <= after)
        ..node_indexes.partition_point(|node_index| *node_index < before)]
}
