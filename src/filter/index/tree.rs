//! The decision tree's nodes and branches.

use std::iter;

use smallvec::SmallVec;

use super::branch_key::BranchKey;
use super::branch_test::BranchTest;
use super::interval::Interval;
use super::range_pairs::RangePair;
use super::thresholds::ThresholdIndex;
use crate::filter::collections::{
    HashTable, Hashed, PagedVec, Slab, SlabId, id, mix, prefetch, reserve_tightly,
};
use crate::filter::nfa::StateId;
use crate::filter::program::{LiteralId, Op, QueryId, QueryRef, siblings};

id! { TreeNodeId }
id! { LeafId }

/// Where an entry is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EntryLocation {
    Node(TreeNodeId),
    /// In a threshold index, with no node of its own.
    Threshold(LeafId),
    /// In a list of range pairs, likewise.
    Pair(LeafId),
}

/// Aligned to a cache line, so that one prefetch loads the whole node.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct TreeNode {
    /// Each starts with an [`Op::Entry`].
    pub entries: Vec<Op>,
    /// Hashed by the test's state alone, so that a search can find them from an event's hits.
    pub branches: HashTable<Branch>,
    /// A split node keeps only the entries that have no condition left to branch on.
    pub is_split: bool,
    pub level: u8,
}

pub(crate) struct Branch {
    pub test: BranchTest,
    pub children: Children,
}

#[derive(Clone, Copy)]
pub(crate) struct Child {
    pub node: TreeNodeId,
    /// The node's only query, if it has nothing left to check. A search then skips reading the
    /// node.
    pub sole: Option<QueryRef>,
}

impl From<TreeNodeId> for Child {
    fn from(node: TreeNodeId) -> Self {
        Self { node, sole: None }
    }
}

pub(crate) enum Children {
    One(Child),
    ByLiteral(HashTable<(LiteralId, Child)>),
    /// Ascending.
    ByInterval(Vec<(Interval, TreeNodeId)>),
    Thresholds(ThresholdIndex),
    Pairs(Vec<RangePair>),
}

/// What a branch leads to, in as much detail as it takes to find it there.
#[derive(Clone, Copy)]
enum Target {
    Node(TreeNodeId, Option<LiteralId>),
    Threshold(QueryId, Interval),
    Pair(QueryId),
}

impl Children {
    fn for_kind_of(key: BranchKey, first: TreeNodeId) -> Self {
        match key {
            BranchKey::Passed => Self::One(first.into()),
            BranchKey::Literal(_) => Self::ByLiteral(HashTable::default()),
            BranchKey::Interval(_) => Self::ByInterval(Vec::new()),
            BranchKey::Threshold(_) => Self::Thresholds(ThresholdIndex::default()),
            BranchKey::Pair(_) => Self::Pairs(Vec::new()),
        }
    }

    /// The child for `key`. If there is none yet, `new` becomes that child.
    fn get_or_insert(&mut self, key: BranchKey, new: TreeNodeId) -> TreeNodeId {
        match (self, key) {
            (Self::One(child), _) => child.node,
            (Self::ByLiteral(children), BranchKey::Literal(literal)) => {
                child_for(children, literal)
                    .unwrap_or_else(|| children.insert((literal, new.into())).1)
                    .node
            }
            (Self::ByInterval(children), BranchKey::Interval(interval)) => {
                let at = children.partition_point(|(other, _)| *other < interval);
                if children.get(at).is_none_or(|(found, _)| *found != interval) {
                    children.insert(at, (interval, new));
                }
                children[at].1
            }
            (Self::Thresholds(index), BranchKey::Threshold(threshold)) => {
                index.insert(threshold);
                new
            }
            (Self::Pairs(pairs), BranchKey::Pair(pair)) => {
                reserve_tightly(pairs, 1);
                pairs.push(pair);
                new
            }
            _ => unreachable!("a question has answers of one kind"),
        }
    }

    /// Prefetches for inserting `key`.
    pub fn prefetch(&self, key: BranchKey) {
        match (self, key) {
            (Self::ByLiteral(children), BranchKey::Literal(literal)) => {
                children.prefetch(hash_of(literal))
            }
            (Self::ByInterval(children), _) => prefetch(children, 4),
            (Self::Thresholds(index), BranchKey::Threshold(threshold)) => {
                index.prefetch_block_of(threshold)
            }
            _ => {}
        }
    }

    fn child_mut(&mut self, literal: Option<LiteralId>) -> Option<&mut Child> {
        match (self, literal) {
            (Self::One(child), _) => Some(child),
            (Self::ByLiteral(children), Some(literal)) => {
                let found = children.find_mut(hash_of(literal), |(other, _)| *other == literal);
                found.map(|(_, child)| child)
            }
            _ => None,
        }
    }

    fn contains(&self, target: Target) -> bool {
        match (self, target) {
            (Self::One(child), Target::Node(node, _)) => child.node == node,
            (Self::ByLiteral(children), Target::Node(node, Some(literal))) => {
                child_for(children, literal).is_some_and(|child| child.node == node)
            }
            (Self::ByInterval(children), Target::Node(node, None)) => {
                children.iter().any(|(_, child)| *child == node)
            }
            (Self::Thresholds(index), Target::Threshold(query, interval)) => {
                index.find(query, interval).is_some()
            }
            (Self::Pairs(pairs), Target::Pair(query)) => {
                pairs.iter().any(|pair| pair.query_ref.query == query)
            }
            _ => false,
        }
    }

    /// Removes a target that it contains, and returns whether no children are left.
    fn remove(&mut self, target: Target) -> bool {
        match (self, target) {
            (Self::ByLiteral(children), Target::Node(_, Some(literal))) => {
                children.remove(hash_of(literal), |(other, _)| *other == literal);
                children.is_empty()
            }
            (Self::ByInterval(children), Target::Node(node, _)) => {
                children.retain(|(_, child)| *child != node);
                children.is_empty()
            }
            (Self::Thresholds(index), Target::Threshold(query, interval)) => {
                index.remove(query, interval);
                index.is_empty()
            }
            (Self::Pairs(pairs), Target::Pair(query)) => {
                if let Some(at) = pairs.iter().position(|pair| pair.query_ref.query == query) {
                    pairs.swap_remove(at);
                }
                pairs.is_empty()
            }
            _ => true,
        }
    }

    pub fn nodes(&self) -> Box<dyn Iterator<Item = TreeNodeId> + '_> {
        match self {
            Self::One(child) => Box::new(iter::once(child.node)),
            Self::ByLiteral(children) => Box::new(children.iter().map(|(_, child)| child.node)),
            Self::ByInterval(children) => Box::new(children.iter().map(|(_, child)| *child)),
            Self::Thresholds(_) | Self::Pairs(_) => Box::new(iter::empty()),
        }
    }

    /// The queries of the entries that end in this branch, with no node of their own.
    pub fn query_refs(&self) -> Box<dyn Iterator<Item = QueryRef> + '_> {
        match self {
            Self::Thresholds(index) => {
                Box::new(index.thresholds().map(|threshold| threshold.query_ref))
            }
            Self::Pairs(pairs) => Box::new(pairs.iter().map(|pair| pair.query_ref)),
            _ => Box::new(iter::empty()),
        }
    }
}

impl TreeNode {
    fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.branches.is_empty()
    }

    /// See [`Child::sole`]. A node that is not split has no branches.
    pub fn sole(&self) -> Option<QueryRef> {
        match *self.entries {
            [Op::Entry { query_ref, .. }] if !self.is_split => Some(query_ref),
            _ => None,
        }
    }

    pub fn query_refs(&self) -> impl Iterator<Item = QueryRef> {
        siblings(&self.entries).filter_map(|(_, header, _)| match header {
            Op::Entry { query_ref, .. } => Some(*query_ref),
            _ => None,
        })
    }

    pub fn branches_on(&self, state: StateId) -> impl Iterator<Item = &Branch> {
        let near = self.branches.probe(hash_of(state));
        near.filter(move |branch| branch.test.state == state)
    }

    pub fn children(&self, test: BranchTest) -> Option<&Children> {
        let branch = self
            .branches
            .find(hash_of(test.state), |branch| branch.test == test)?;
        Some(&branch.children)
    }

    fn branch_to(&mut self, state: StateId, target: Target) -> Option<&mut Branch> {
        let leads_there = |one: &Branch| one.test.state == state && one.children.contains(target);
        self.branches.find_mut(hash_of(state), leads_there)
    }

    fn children_mut(&mut self, test: BranchTest) -> Option<&mut Children> {
        let branch = self
            .branches
            .find_mut(hash_of(test.state), |branch| branch.test == test)?;
        Some(&mut branch.children)
    }
}

#[inline]
pub(crate) fn hash_of(id: impl SlabId) -> u32 {
    mix(id.index() as u64)
}

impl Hashed for Branch {
    fn hash(&self) -> u32 {
        hash_of(self.test.state)
    }
}

impl Hashed for (LiteralId, Child) {
    fn hash(&self) -> u32 {
        hash_of(self.0)
    }
}

#[inline]
pub(crate) fn child_for(
    children: &HashTable<(LiteralId, Child)>,
    literal: LiteralId,
) -> Option<Child> {
    let (_, child) = children.find(hash_of(literal), |(other, _)| *other == literal)?;
    Some(*child)
}

/// Where a node or a leaf hangs. There are about as many as subscriptions, so this has only the state
/// of the branch's test, and the branch is found among those of that state.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub parent: TreeNodeId,
    state: StateId,
}

#[derive(Default)]
pub(crate) struct QueryTree {
    pub root: Option<TreeNodeId>,
    pub nodes: PagedVec<TreeNode>,
    /// Only changes need the parents, so they are kept outside the nodes to keep those small.
    pub positions: Slab<TreeNodeId, Option<(Position, Option<LiteralId>)>>,
    /// A threshold's has its bounds.
    pub leaves: Slab<LeafId, (Position, Interval)>,
    /// For each query, the location of each of its entries.
    pub locations: PagedVec<SmallVec<[EntryLocation; 2]>>,
}

impl QueryTree {
    #[inline]
    pub fn node(&self, id: TreeNodeId) -> &TreeNode {
        &self.nodes[id.index()]
    }

    #[inline]
    pub fn prefetch(&self, id: TreeNodeId) {
        self.nodes.prefetch(id.index());
    }

    pub fn ensure_root(&mut self) -> TreeNodeId {
        let root = self.root.unwrap_or_else(|| self.add(None, 0));
        *self.root.insert(root)
    }

    /// The location that `test` and `key` lead to from a node. A missing child is created; a leaf
    /// is always new.
    pub fn location_for(
        &mut self,
        id: TreeNodeId,
        test: BranchTest,
        key: BranchKey,
    ) -> EntryLocation {
        let (new, node) = (self.positions.next_id(), &mut self.nodes[id.index()]);
        let level = node.level + 1;
        let children = match node.children_mut(test) {
            Some(children) => children,
            None => {
                let children = Children::for_kind_of(key, new);
                &mut node.branches.insert(Branch { test, children }).children
            }
        };
        let position = Position {
            parent: id,
            state: test.state,
        };
        match (children.get_or_insert(key, new), key) {
            (_, BranchKey::Threshold(threshold)) => {
                EntryLocation::Threshold(self.leaves.insert((position, threshold.interval)))
            }
            (_, BranchKey::Pair(_)) => {
                EntryLocation::Pair(self.leaves.insert((position, Interval::ALL)))
            }
            (child, _) if child != new => EntryLocation::Node(child),
            (_, BranchKey::Literal(literal)) => {
                EntryLocation::Node(self.add(Some((position, Some(literal))), level))
            }
            _ => EntryLocation::Node(self.add(Some((position, None)), level)),
        }
    }

    fn add(&mut self, position: Option<(Position, Option<LiteralId>)>, level: u8) -> TreeNodeId {
        let id = self.positions.insert(position);
        if self.nodes.len() == id.index() {
            self.nodes.push(TreeNode::default());
        }
        self.nodes[id.index()].level = level;
        id
    }

    /// Changes a node's entries, and updates the parent's [`Child::sole`].
    pub fn edit(&mut self, id: TreeNodeId, change: impl FnOnce(&mut Vec<Op>)) {
        let node = &mut self.nodes[id.index()];
        let before = node.sole();
        change(&mut node.entries);
        let sole = node.sole();
        if sole != before
            && let Some((Position { parent, state }, literal)) = self.positions[id]
            && let Some(branch) =
                self.nodes[parent.index()].branch_to(state, Target::Node(id, literal))
            && let Some(child) = branch.children.child_mut(literal)
        {
            child.sole = sole;
        }
    }

    /// Removes a query's leaf or an empty node, and then each ancestor that becomes empty. Returns the
    /// first node that remains.
    pub fn prune(&mut self, mut location: EntryLocation, query: QueryId) -> Option<TreeNodeId> {
        loop {
            let (Position { parent, state }, target) = match location {
                EntryLocation::Threshold(id) => {
                    let (position, interval) = self.leaves.remove(id);
                    (position, Target::Threshold(query, interval))
                }
                EntryLocation::Pair(id) => (self.leaves.remove(id).0, Target::Pair(query)),
                EntryLocation::Node(id) if self.node(id).is_empty() => {
                    self.nodes[id.index()] = TreeNode::default();
                    let Some((position, literal)) = self.positions.remove(id) else {
                        self.root = None;
                        return None;
                    };
                    (position, Target::Node(id, literal))
                }
                EntryLocation::Node(id) => return Some(id),
            };
            let node = &mut self.nodes[parent.index()];
            if let Some(branch) = node.branch_to(state, target)
                && branch.children.remove(target)
            {
                let test = branch.test;
                node.branches
                    .remove(hash_of(state), |branch| branch.test == test);
            }
            location = EntryLocation::Node(parent);
        }
    }
}
