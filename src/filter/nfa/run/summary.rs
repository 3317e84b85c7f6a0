//! Summarizes a shape for pruning the run: where each symbol occurs, and what is below each node.

use crate::filter::collections::{SlabId, bits};
use crate::filter::nfa::edge::{Edge, StateInfo, SymbolMasks};
use crate::filter::nfa::names::{Symbol, SymbolTable};
use crate::filter::nfa::skeleton::{NodeIndex, ShapeNode};

/// Subtrees taller than this all count as equally tall.
pub(crate) const HEIGHTS: usize = 8;

#[derive(Clone, Copy, Default)]
pub(crate) struct Subtree {
    /// The index after the last descendant.
    pub end: NodeIndex,
    /// The number of levels below the node.
    pub height: u8,
    pub below: SymbolMasks,
}

/// The symbols of an event that share one bit.
#[derive(Default)]
struct BitSymbols {
    symbols: Vec<Symbol>,
    /// The symbols below the nodes that these symbols match.
    below: SymbolMasks,
}

#[derive(Default)]
pub(crate) struct ShapeSummary {
    /// Indexed by [`NodeIndex`].
    pub subtrees: Vec<Subtree>,
    /// Each node with each symbol that matches it, ascending.
    pub labels: Vec<(NodeIndex, Symbol)>,
    /// For each symbol, the nodes that it matches, ascending.
    pub node_indexes: Vec<Vec<NodeIndex>>,
    bits: Vec<BitSymbols>,
    /// For each height, the bits of the symbols that match a node at least that tall.
    tall_symbols: [u64; HEIGHTS],
}

impl ShapeSummary {
    pub fn read(&mut self, shape: &[ShapeNode], names: &SymbolTable) {
        self.labels.clear();
        for (node, node_index) in shape.iter().zip(0..).skip(1) {
            names.accepting(node.name(), |symbol| self.labels.push((node_index, symbol)));
        }
        self.bits.resize_with(64, BitSymbols::default);
        for bit in bits(self.tall_symbols[0]) {
            let BitSymbols { symbols, below } = &mut self.bits[bit];
            symbols
                .drain(..)
                .for_each(|symbol| self.node_indexes[symbol.index()].clear());
            *below = [0; 2];
        }
        self.subtrees.clear();
        self.subtrees
            .extend((1..=shape.len() as NodeIndex).map(|end| Subtree {
                end,
                ..Subtree::default()
            }));
        for &(node_index, symbol) in &self.labels {
            if self.node_indexes.len() <= symbol.index() {
                self.node_indexes.resize_with(symbol.index() + 1, Vec::new);
            }
            if self.node_indexes[symbol.index()].is_empty() {
                self.bits[symbol.bit()].symbols.push(symbol);
            }
            self.node_indexes[symbol.index()].push(node_index);
            let parent = &mut self.subtrees[shape[node_index as usize].parent() as usize];
            parent.below = union(parent.below, [1 << symbol.bit(); 2]);
        }
        for node_index in (1..shape.len()).rev() {
            let (child, parent) = (
                self.subtrees[node_index],
                &mut self.subtrees[shape[node_index].parent() as usize],
            );
            parent.end = parent.end.max(child.end);
            parent.height = parent.height.max(child.height.saturating_add(1));
            parent.below[1] |= child.below[1];
        }
        self.tall_symbols = [0; HEIGHTS];
        for &(node_index, symbol) in &self.labels {
            let (subtree, bit) = (
                self.subtrees[node_index as usize],
                &mut self.bits[symbol.bit()],
            );
            bit.below = union(bit.below, subtree.below);
            self.tall_symbols[usize::from(subtree.height).min(HEIGHTS - 1)] |= 1 << symbol.bit();
        }
        for height in (1..HEIGHTS).rev() {
            self.tall_symbols[height - 1] |= self.tall_symbols[height];
        }
    }

    /// The event's symbols that have this bit.
    #[inline]
    pub fn symbols(&self, bit: usize) -> &[Symbol] {
        &self.bits[bit].symbols
    }

    /// The bits of the symbols whose nodes are tall enough for the shortest path from a state.
    #[inline]
    pub fn tall_enough(&self, from: &StateInfo) -> u64 {
        self.tall_symbols[height_needed(from)]
    }

    /// Whether a path could continue from some node with the edge's symbol.
    #[inline]
    pub fn may_lead_on(&self, edge: Edge, target: &StateInfo) -> bool {
        let (below, symbols) = (self.bits[edge.symbol().bit()].below, target.symbols);
        ((below[0] & symbols[0]) | (below[1] & symbols[1])) & self.tall_enough(target) != 0
    }
}

/// The minimum height of a node that an edge from this state leads to, for a path to end at or
/// below it. The state's own hits must be one taller.
#[inline]
pub(crate) fn height_needed(from: &StateInfo) -> usize {
    usize::from(from.hops_beyond).min(HEIGHTS - 1)
}

#[inline]
pub(crate) fn union(one: SymbolMasks, other: SymbolMasks) -> SymbolMasks {
    [one[0] | other[0], one[1] | other[1]]
}
