//! The tree nodes that a search has visited, and the hits that led to each.

use crate::filter::collections::HitSet;
use crate::filter::index::TreeNodeId;

pub(crate) struct NodeVisit<S> {
    pub node: TreeNodeId,
    /// The index of the visit to the parent node.
    pub parent: u32,
    /// The hits that passed the test of the branch to this node.
    pub members: S,
}

#[derive(Default)]
pub(crate) struct SearchPath<S> {
    /// In breadth-first order.
    pub visits: Vec<NodeVisit<S>>,
    /// The index of the current visit.
    pub current: usize,
    pub level: u8,
}

impl<S: HitSet> SearchPath<S> {
    /// The hits that remained at `level` on the way to the current visit. Level 0 means all `hits`.
    #[inline]
    pub fn members_at(&self, level: u8, hits: usize) -> S {
        if level == 0 {
            return S::all(hits);
        }
        let visit =
            (level..self.level).fold(self.current, |visit, _| self.visits[visit].parent as usize);
        self.visits[visit].members.clone()
    }

    /// Queues a visit to a child of the current node, unless no hit leads there.
    #[inline]
    pub fn push(&mut self, node: TreeNodeId, members: S) {
        if !members.is_empty() {
            self.visits.push(NodeVisit {
                node,
                parent: self.current as u32,
                members,
            });
        }
    }
}
