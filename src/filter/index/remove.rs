//! Removes queries from the tree.
//!
//! A split node stays split while it has entries below it, so constant churn would make the tree
//! grow. To prevent that, when few entries are left below a node, their queries are reinserted.

use super::insert::MAX_ENTRIES;
use super::tree::{Children, EntryLocation, QueryTree, TreeNodeId};
use crate::filter::collections::SlabId;
use crate::filter::program::{Op, QueryId, QueryRef};

/// A query with more entries than this is too costly to reinsert.
const MAX_COPIES: u16 = 16;

/// Does nothing if the query is not in the tree.
pub(crate) fn remove_query(tree: &mut QueryTree, query: QueryId) {
    for location in take_locations(tree, query) {
        remove_entry(tree, location, query);
    }
}

/// Removes a query, and also the queries that should be reinserted to merge nodes. Returns
/// those.
pub(crate) fn remove_and_merge(tree: &mut QueryTree, query: QueryId) -> Vec<QueryId> {
    let locations = take_locations(tree, query);
    let left: Vec<_> = locations
        .filter_map(|location| remove_entry(tree, location, query))
        .collect();
    let mut merged = Vec::new();
    for node in left.into_iter().take(MAX_COPIES.into()) {
        merged.extend(mergeable_queries(tree, node));
    }
    merged.iter().for_each(|query| remove_query(tree, *query));
    merged
}

fn take_locations(
    tree: &mut QueryTree,
    query: QueryId,
) -> impl Iterator<Item = EntryLocation> + use<> {
    let locations =
        (query.index() < tree.locations.len()).then(|| &mut tree.locations[query.index()]);
    locations.map(std::mem::take).into_iter().flatten()
}

/// Removes one entry of a query. Returns the nearest node that remains.
fn remove_entry(
    tree: &mut QueryTree,
    location: EntryLocation,
    query: QueryId,
) -> Option<TreeNodeId> {
    let is_its_entry =
        |op: &Op| matches!(op, Op::Entry { query_ref, .. } if query_ref.query == query);
    if let EntryLocation::Node(node) = location {
        tree.edit(node, |entries| {
            if let Some(at) = entries.iter().position(is_its_entry) {
                entries.drain(at..=at + entries[at].length());
                if entries.capacity() > entries.len() * 3 / 2 {
                    entries.shrink_to(entries.len() * 5 / 4);
                }
            }
        });
    }
    tree.prune(location, query)
}

/// The queries below the highest split node, from `node` up, that could hold them all without
/// splitting.
fn mergeable_queries(tree: &QueryTree, node: TreeNodeId) -> impl Iterator<Item = QueryId> + use<> {
    let parent = |node: &TreeNodeId| Some(tree.positions.get(*node)?.as_ref()?.0.parent);
    let split = std::iter::successors(Some(node), parent).filter(|id| tree.node(*id).is_split);
    let few = split.map_while(|node| {
        let mut query_refs = Vec::new();
        collect_if_few(tree, node, &mut query_refs).then_some(query_refs)
    });
    few.last()
        .into_iter()
        .flatten()
        .map(|query_ref| query_ref.query)
}

/// Collects the queries of all entries at and below a node. Returns false as soon as they are
/// too many to merge.
fn collect_if_few(tree: &QueryTree, id: TreeNodeId, query_refs: &mut Vec<QueryRef>) -> bool {
    let add = |query_refs: &mut Vec<QueryRef>, query_ref: QueryRef| {
        query_refs.push(query_ref);
        query_refs.len() < MAX_ENTRIES && query_ref.copies <= MAX_COPIES
    };
    let node = tree.node(id);
    node.branches.len() < MAX_ENTRIES
        && node
            .query_refs()
            .all(|query_ref| add(query_refs, query_ref))
        && node.branches.iter().all(|branch| match &branch.children {
            Children::ByLiteral(children) if children.len() >= MAX_ENTRIES => false,
            children => {
                children
                    .query_refs()
                    .all(|query_ref| add(query_refs, query_ref))
                    && children
                        .nodes()
                        .all(|child| collect_if_few(tree, child, query_refs))
            }
        })
}
