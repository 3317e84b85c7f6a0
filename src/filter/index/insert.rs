//! Inserts queries into the tree.
//!
//! Like a search, insertion moves many entries down one level at a time, and prefetches the memory
//! for all of them before it reads any.

use smallvec::SmallVec;

use super::branch_key::{BranchKey, split_alternatives, take_branch};
use super::branch_test::BranchTest;
use super::choice::Chooser;
use super::range_pairs::{MAX_PAIRS, RangePair};
use super::tree::{Children, EntryLocation, QueryTree, TreeNode, TreeNodeId, hash_of};
use crate::filter::collections::{SlabId, prefetch, reserve_tightly};
use crate::filter::program::{Catalog, Op, QueryId, QueryRef, siblings};

/// A node with more entries splits. Checking this many adjacent entries costs about as much as
/// following a few branches.
pub(crate) const MAX_ENTRIES: usize = 4;
const MAX_LEVELS: u8 = 32;

/// An entry that is being inserted, and the node that it has reached.
struct Insertion {
    node: TreeNodeId,
    query: QueryId,
    entry: Vec<Op>,
}

/// None of the queries may be in the tree already.
pub(crate) fn insert_queries<'a>(
    tree: &mut QueryTree,
    queries: impl Iterator<Item = (QueryId, &'a [Op])>,
    chooser: &Chooser,
) {
    let mut arriving: Vec<Insertion> = queries
        .map(|(query, program)| start_at_root(tree, query, program))
        .collect();
    let mut staying = Vec::with_capacity(arriving.len());
    let mut leaving = Vec::with_capacity(arriving.len());
    while !arriving.is_empty() {
        while let Some(mut insertion) = arriving.pop() {
            let node = tree.node(insertion.node);
            let choice = node.is_split.then(|| chooser.choose(&insertion.entry));
            let Some(choice) = choice.flatten() else {
                if !node.is_split {
                    prefetch(&node.entries, 2 * MAX_ENTRIES);
                }
                tree.locations.prefetch(insertion.query.index());
                staying.push((insertion, node.is_split));
                continue;
            };
            if let Some(copies) = split_alternatives(&insertion.entry, choice) {
                arriving.extend(copies.map(|entry| Insertion { entry, ..insertion }));
                continue;
            }
            let is_bound = matches!(
                insertion.entry[choice.at],
                Op::AtLeast { .. } | Op::AtMost { .. }
            );
            let (test, key) = is_bound
                .then(|| branch_for_pair(node, &insertion.entry, chooser.catalog))
                .flatten()
                .unwrap_or_else(|| {
                    take_branch(
                        &mut insertion.entry,
                        choice,
                        node.level + 1,
                        chooser.catalog,
                    )
                });
            node.branches.prefetch(hash_of(test.state));
            leaving.push((insertion, test, key));
        }
        for (insertion, was_split) in staying.drain(..) {
            match tree.node(insertion.node).is_split == was_split {
                true => store(tree, insertion, &mut arriving),
                false => arriving.push(insertion),
            }
        }
        for (insertion, test, key) in &leaving {
            if let Some(children) = tree.node(insertion.node).children(*test) {
                children.prefetch(*key);
            }
        }
        for (insertion, test, key) in leaving.drain(..) {
            arriving.extend(move_down(tree, insertion, test, key));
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
        node: tree.ensure_root(),
        query,
        entry: [&[header], program].concat(),
    }
}

/// Moves an entry down a branch. Returns `None` if it ends there, as a threshold or a range
/// pair.
fn move_down(
    tree: &mut QueryTree,
    insertion: Insertion,
    test: BranchTest,
    key: BranchKey,
) -> Option<Insertion> {
    match tree.location_for(insertion.node, test, key) {
        EntryLocation::Node(node) => {
            tree.prefetch(node);
            Some(Insertion { node, ..insertion })
        }
        leaf => {
            tree.locations[insertion.query.index()].push(leaf);
            None
        }
    }
}

/// Stores an entry at its node. If the node then splits, all of its entries go back into
/// `arriving`.
fn store(tree: &mut QueryTree, insertion: Insertion, arriving: &mut Vec<Insertion>) {
    let Insertion { query, entry, .. } = insertion;
    let location = EntryLocation::Node(insertion.node);
    tree.locations[query.index()].push(location);
    tree.edit(insertion.node, |entries| {
        reserve_tightly(entries, entry.len());
        entries.extend_from_slice(&entry);
    });
    let node = &mut tree.nodes[insertion.node.index()];
    if node.is_split || node.level == MAX_LEVELS || siblings(&node.entries).count() <= MAX_ENTRIES {
        return;
    }
    node.is_split = true;
    let (entries, first) = (std::mem::take(&mut node.entries), arriving.len());
    for (at, header, body) in siblings(&entries) {
        if let Op::Entry { query_ref, .. } = *header {
            tree.locations.prefetch(query_ref.query.index());
            arriving.push(Insertion {
                node: insertion.node,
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

/// The branch for an entry that is a range pair, unless the node's list of pairs is full.
fn branch_for_pair(
    node: &TreeNode,
    entry: &[Op],
    catalog: &Catalog,
) -> Option<(BranchTest, BranchKey)> {
    let (test, pair) = RangePair::of(entry, catalog)?;
    match node.children(test) {
        Some(Children::Pairs(pairs)) if pairs.len() >= MAX_PAIRS => None,
        _ => Some((test, BranchKey::Pair(pair))),
    }
}
