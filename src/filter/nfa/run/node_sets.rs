//! What the run needs from a representation of node sets.

use super::summary::ShapeSummary;
use crate::filter::nfa::edge::{Edge, StateInfo, SymbolMasks};
use crate::filter::nfa::names::Symbol;
use crate::filter::nfa::skeleton::{NodeIndex, ShapeNode};

/// A representation of sets of a shape's nodes, with the operations that follow an edge.
pub(crate) trait NodeSets {
    type Nodes: Copy;

    /// Prepares for a shape, and returns the set that holds its root.
    fn reset(&mut self, shape: &[ShapeNode], summary: &ShapeSummary) -> Self::Nodes;
    /// For the hits that are tall enough: the symbols below them, and the nodes that child edges
    /// and descendant edges start from.
    fn look_below(
        &self,
        from: &StateInfo,
        hits: Self::Nodes,
        summary: &ShapeSummary,
    ) -> (SymbolMasks, [Self::Nodes; 2]);
    /// The cheap part of following an edge, done before the edge is known to exist. The flag is false
    /// if it can have no hits.
    fn start_edge(&self, symbol: Symbol, nodes: Self::Nodes) -> (Self::Nodes, bool);
    /// The rest of following an edge. Returns the target state's hits, if it has any. It may
    /// skip the work for hits that are not needed.
    fn finish_edge(
        &mut self,
        edge: Edge,
        nodes: Self::Nodes,
        is_needed: bool,
        shape: &[ShapeNode],
        summary: &ShapeSummary,
    ) -> Option<Self::Nodes>;
    /// The set's members, ascending.
    fn node_indexes(&mut self, hits: Self::Nodes) -> &[NodeIndex];
}
