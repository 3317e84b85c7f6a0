//! The visits of one level of the tree, divided by what their nodes hold.

use std::ops::Range;

use super::search_path::NodeVisit;
use crate::filter::index::QueryTree;

/// Indexes of visits. A node may have both entries and branches, but most have only one kind.
#[derive(Default)]
pub(super) struct LevelVisits {
    pub with_entries: Vec<usize>,
    pub with_branches: Vec<usize>,
}

impl LevelVisits {
    /// The CPU can't predict which kind a node is, so each visit is written to both lists, and
    /// overwritten in a list that it does not belong to.
    #[inline]
    pub fn divide<S>(&mut self, tree: &QueryTree, visits: &[NodeVisit<S>], level: Range<usize>) {
        self.with_entries.resize(level.len(), 0);
        self.with_branches.resize(level.len(), 0);
        let (mut entries_end, mut branches_end) = (0, 0);
        for visit in level {
            let node = tree.node(visits[visit].node);
            self.with_entries[entries_end] = visit;
            self.with_branches[branches_end] = visit;
            entries_end += usize::from(!node.entries.is_empty());
            branches_end += usize::from(!node.branches.is_empty());
        }
        self.with_entries.truncate(entries_end);
        self.with_branches.truncate(branches_end);
    }
}
