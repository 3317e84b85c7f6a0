//! Puts queries into the tree.
//!
//! Like a search, filing goes level by level for many entries at once, and fetches what all of them
//! will need before it reads any of it.

use smallvec::SmallVec;

use super::choice::Chooser;
use super::key::{self, Answer, Question};
use super::pairs::{MAX_PAIRS, Pair};
use super::program::{Catalog, Op, Owner, QueryId, siblings};
use super::slab::Id;
use super::table::prefetch;
use super::tree::{Children, Home, Node, NodeId, Tree, hash_of};

/// Checking this many entries that lie side by side costs about as much as taking a few branches.
pub(super) const MAX_ENTRIES: usize = 4;
const MAX_LEVELS: u8 = 32;

/// An entry on its way down, with the node that it has come to.
struct Moving {
    node: NodeId,
    query: QueryId,
    entry: Vec<Op>,
}

impl Tree {
    /// None of the queries may be in the tree.
    pub fn insert<'a>(
        &mut self,
        queries: impl Iterator<Item = (QueryId, &'a [Op])>,
        chooser: &Chooser,
    ) {
        let mut arriving: Vec<Moving> = queries
            .map(|(query, program)| self.start(query, program))
            .collect();
        let mut staying = Vec::with_capacity(arriving.len());
        let mut leaving = Vec::with_capacity(arriving.len());
        while !arriving.is_empty() {
            while let Some(mut moving) = arriving.pop() {
                let node = self.node(moving.node);
                let choice = node.is_split.then(|| chooser.choose(&moving.entry));
                let Some(choice) = choice.flatten() else {
                    if !node.is_split {
                        prefetch(&node.entries, 2 * MAX_ENTRIES);
                    }
                    self.homes.prefetch(moving.query.index());
                    staying.push((moving, node.is_split));
                    continue;
                };
                if let Some(copies) = key::alternatives(&moving.entry, choice) {
                    arriving.extend(copies.map(|entry| Moving { entry, ..moving }));
                    continue;
                }
                let is_bound = matches!(
                    moving.entry[choice.at],
                    Op::AtLeast { .. } | Op::AtMost { .. }
                );
                let (question, answer) = is_bound
                    .then(|| place_for_pair(node, &moving.entry, chooser.catalog))
                    .flatten()
                    .unwrap_or_else(|| {
                        key::take(&mut moving.entry, choice, node.level + 1, chooser.catalog)
                    });
                node.branches.prefetch(hash_of(question.state));
                leaving.push((moving, question, answer));
            }
            for (moving, was_split) in staying.drain(..) {
                match self.node(moving.node).is_split == was_split {
                    true => self.keep(moving, &mut arriving),
                    false => arriving.push(moving),
                }
            }
            for (moving, question, answer) in &leaving {
                if let Some(children) = self.node(moving.node).children(*question) {
                    children.prefetch(*answer);
                }
            }
            for (moving, question, answer) in leaving.drain(..) {
                arriving.extend(self.pass_on(moving, question, answer));
            }
        }
    }

    fn start(&mut self, query: QueryId, program: &[Op]) -> Moving {
        while self.homes.len() <= query.index() {
            self.homes.push(SmallVec::new());
        }
        let header = Op::Entry {
            owner: Owner { query, copies: 1 },
            length: program.len() as u32,
        };
        Moving {
            node: self.ensure_root(),
            query,
            entry: [&[header], program].concat(),
        }
    }

    /// Moves an entry down a branch, unless that ends on a ladder or in a list of pairs.
    fn pass_on(&mut self, moving: Moving, question: Question, answer: Answer) -> Option<Moving> {
        match self.home_for(moving.node, question, answer) {
            Home::Node(node) => {
                self.prefetch(node);
                Some(Moving { node, ..moving })
            }
            rung => {
                self.homes[moving.query.index()].push(rung);
                None
            }
        }
    }

    /// Leaves an entry at its node. If that splits, all its entries arrive at it again.
    fn keep(&mut self, moving: Moving, arriving: &mut Vec<Moving>) {
        let Moving { query, entry, .. } = moving;
        let home = Home::Node(moving.node);
        self.homes[query.index()].push(home);
        self.edit(moving.node, |entries| entries.extend_from_slice(&entry));
        let node = &mut self.nodes[moving.node.index()];
        if node.is_split
            || node.level == MAX_LEVELS
            || siblings(&node.entries).count() <= MAX_ENTRIES
        {
            return;
        }
        node.is_split = true;
        let (entries, first) = (std::mem::take(&mut node.entries), arriving.len());
        for (at, header, body) in siblings(&entries) {
            if let Op::Entry { owner, .. } = *header {
                self.homes.prefetch(owner.query.index());
                arriving.push(Moving {
                    node: moving.node,
                    query: owner.query,
                    entry: entries[at..=at + body.len()].to_vec(),
                });
            }
        }
        for Moving { query, .. } in &arriving[first..] {
            let homes = &mut self.homes[query.index()];
            if let Some(old) = homes.iter().position(|other| *other == home) {
                homes.swap_remove(old);
            }
        }
    }
}

/// The branch for an entry that is a pair, if the node's list has room.
fn place_for_pair(node: &Node, entry: &[Op], catalog: &Catalog) -> Option<(Question, Answer)> {
    let (question, pair) = Pair::of(entry, catalog)?;
    match node.children(question) {
        Some(Children::Pairs(pairs)) if pairs.len() >= MAX_PAIRS => None,
        _ => Some((question, Answer::Pair(pair))),
    }
}
