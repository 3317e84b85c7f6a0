//! Inserts queries into the tree.
//!
//! Like a search, insertion moves many entries down one level at a time, and prefetches the memory
//! for all of them before it reads any.

use smallvec::{SmallVec, smallvec};

use super::branch_key::{BranchKey, split_alternatives, take_branch, take_list};
use super::branch_test::BranchTest;
use super::choice::{BranchChoice, Chooser};
use super::range_pairs::{MAX_PAIRS, RangePair};
use super::tree::{Children, EntryLocation, QueryTree, TreeNode, TreeNodeId, hash_of};
use crate::filter::collections::{SlabId, prefetch, reserve_tightly};
use crate::filter::program::{Op, QueryId, QueryRef, siblings};

/// A node with more entries splits. Checking this many adjacent entries costs about as much as
/// following a few branches.
pub(crate) const MAX_ENTRIES: usize = 4;
const MAX_LEVELS: u8 = 32;
/// How many of a node's last operations are prefetched. That usually covers a node that is not split.
const OPS_TO_PREFETCH: usize = 32;

/// An entry that is being inserted, and the nodes of one level that it has reached. A list of
/// values, such as `@a = 1 or @a = 2`, takes it to a node for each value.
#[derive(Clone)]
struct Insertion {
    nodes: SmallVec<[TreeNodeId; 4]>,
    query: QueryId,
    entry: Vec<Op>,
}

/// An insertion that goes down from each of its nodes, once for each key.
struct Descent {
    insertion: Insertion,
    test: BranchTest,
    keys: SmallVec<[BranchKey; 1]>,
}

/// The insertions in progress, by what they do next.
struct Inserter<'a> {
    tree: &'a mut QueryTree,
    chooser: &'a Chooser<'a>,
    arriving: Vec<Insertion>,
    /// Each with whether its entry is known to have no condition to branch on.
    staying: Vec<(Insertion, bool)>,
    leaving: Vec<Descent>,
}

/// None of the queries may be in the tree already.
pub(crate) fn insert_queries<'a>(
    tree: &mut QueryTree,
    queries: impl Iterator<Item = (QueryId, &'a [Op])>,
    chooser: &Chooser,
) {
    let arriving =
        Vec::from_iter(queries.map(|(query, program)| start_at_root(tree, query, program)));
    let mut inserter = Inserter {
        tree,
        chooser,
        staying: Vec::with_capacity(arriving.len()),
        leaving: Vec::with_capacity(arriving.len()),
        arriving,
    };
    while !inserter.arriving.is_empty() {
        while let Some(insertion) = inserter.arriving.pop() {
            inserter.route(insertion);
        }
        inserter.store_staying();
        inserter.move_down();
    }
}

impl Inserter<'_> {
    /// Decides at which of its nodes an insertion stays, and by which branch it leaves the others.
    fn route(&mut self, mut insertion: Insertion) {
        let is_split = |node: &TreeNodeId| self.tree.node(*node).is_split;
        if !insertion.nodes.iter().any(is_split) {
            return self.stay(insertion, false);
        }
        let Some(choice) = self.chooser.choose(&insertion.entry) else {
            return self.stay(insertion, true);
        };
        if !insertion.nodes.iter().all(is_split) {
            let mut staying = insertion.clone();
            staying.nodes.retain(|node| !is_split(node));
            insertion.nodes.retain(|node| is_split(node));
            self.stay(staying, false);
        }
        self.leave(insertion, choice);
    }

    fn stay(&mut self, insertion: Insertion, has_no_branch: bool) {
        for node in &insertion.nodes {
            let entries = &self.tree.node(*node).entries;
            prefetch(&entries[entries.len().saturating_sub(OPS_TO_PREFETCH)..], 8);
        }
        self.tree.locations.prefetch(insertion.query.index());
        self.staying.push((insertion, has_no_branch));
    }

    fn leave(&mut self, mut insertion: Insertion, choice: BranchChoice) {
        let (catalog, first) = (self.chooser.catalog, self.tree.node(insertion.nodes[0]));
        let (entry, level) = (&mut insertion.entry, first.level + 1);
        let pair = match entry[choice.at] {
            Op::AtLeast { .. } | Op::AtMost { .. } => RangePair::of(entry, catalog),
            _ => None,
        };
        let (test, keys) = if let Some(list) = take_list(entry, choice, level, catalog) {
            list
        } else if let Some(copies) = split_alternatives(entry, choice) {
            return self.arriving.extend(copies.map(|entry| Insertion {
                nodes: insertion.nodes.clone(),
                query: insertion.query,
                entry,
            }));
        } else if pair.is_some() && insertion.nodes.len() > 1 {
            // Whether the list of pairs is full differs by node, so each is routed separately.
            return (self.arriving)
                .extend(insertion.nodes.iter().map(|node| insertion.for_node(*node)));
        } else if let Some((test, pair)) = pair.filter(|(test, _)| has_room_for_pair(first, *test))
        {
            (test, smallvec![BranchKey::Pair(pair)])
        } else {
            let (test, key) = take_branch(entry, choice, level, catalog);
            (test, smallvec![key])
        };
        for node in &insertion.nodes {
            self.tree.node(*node).branches.prefetch(hash_of(test.state));
        }
        self.leaving.push(Descent {
            insertion,
            test,
            keys,
        });
    }

    fn store_staying(&mut self) {
        for (insertion, has_no_branch) in self.staying.drain(..) {
            for node in &insertion.nodes {
                // An earlier entry may just have split the node.
                match self.tree.node(*node).is_split && !has_no_branch {
                    true => self.arriving.push(insertion.for_node(*node)),
                    false => store(self.tree, *node, &insertion, &mut self.arriving),
                }
            }
        }
    }

    /// An entry that ends in its branch, as a threshold or a range pair, arrives at no node.
    fn move_down(&mut self) {
        for descent in &self.leaving {
            for node in &descent.insertion.nodes {
                if let Some(children) = self.tree.node(*node).children(descent.test) {
                    descent.keys.iter().for_each(|key| children.prefetch(*key));
                }
            }
        }
        for mut descent in self.leaving.drain(..) {
            let Insertion { nodes, query, .. } = &mut descent.insertion;
            for parent in std::mem::take(nodes) {
                for key in &descent.keys {
                    match self.tree.location_for(parent, descent.test, *key) {
                        EntryLocation::Node(child) => {
                            self.tree.prefetch(child);
                            nodes.push(child);
                        }
                        leaf => self.tree.locations[query.index()].push(leaf),
                    }
                }
            }
            if !nodes.is_empty() {
                self.arriving.push(descent.insertion);
            }
        }
    }
}

impl Insertion {
    /// A copy for only one node.
    fn for_node(&self, node: TreeNodeId) -> Self {
        Self {
            nodes: smallvec![node],
            query: self.query,
            entry: self.entry.clone(),
        }
    }
}

fn start_at_root(tree: &mut QueryTree, query: QueryId, program: &[Op]) -> Insertion {
    while tree.locations.len() <= query.index() {
        tree.locations.push(SmallVec::new());
    }
    let header = Op::Entry {
        query_ref: QueryRef { query, copies: 1 },
        length: program.len() as u32,
    };
    Insertion {
        nodes: smallvec![tree.ensure_root()],
        query,
        entry: [&[header], program].concat(),
    }
}

/// Stores an entry at a node. If the node then splits, all of its entries go back into `arriving`.
fn store(
    tree: &mut QueryTree,
    id: TreeNodeId,
    insertion: &Insertion,
    arriving: &mut Vec<Insertion>,
) {
    let location = EntryLocation::Node(id);
    tree.locations[insertion.query.index()].push(location);
    tree.edit(id, |entries| {
        reserve_tightly(entries, insertion.entry.len());
        entries.extend_from_slice(&insertion.entry);
    });
    let node = &mut tree.nodes[id.index()];
    if node.is_split || node.level == MAX_LEVELS || siblings(&node.entries).count() <= MAX_ENTRIES {
        return;
    }
    node.is_split = true;
    let (entries, first) = (std::mem::take(&mut node.entries), arriving.len());
    for (at, header, body) in siblings(&entries) {
        if let Op::Entry { query_ref, .. } = *header {
            tree.locations.prefetch(query_ref.query.index());
            arriving.push(Insertion {
                nodes: smallvec![id],
                query: query_ref.query,
                entry: entries[at..=at + body.len()].to_vec(),
            });
        }
    }
    for Insertion { query, .. } in &arriving[first..] {
        let locations = &mut tree.locations[query.index()];
        if let Some(old) = locations.iter().position(|other| *other == location) {
            locations.swap_remove(old);
        }
    }
}

fn has_room_for_pair(node: &TreeNode, test: BranchTest) -> bool {
    !matches!(node.children(test), Some(Children::Pairs(pairs)) if pairs.len() >= MAX_PAIRS)
}
