//! The tree in which queries are filed by their conditions, the most selective first.
//!
//! A node holds a few entries, each what is left to check of a query once an event has come that
//! far. When a node gets too many, it splits: each entry moves down the branch of its next condition.

use prefetch_index::prefetch_index;
use smallvec::SmallVec;

use super::choice::Chooser;
use super::key::{self, Answer, Interval, Question};
use super::ladder::Ladder;
use super::literals::LiteralId;
use super::nfa::StateId;
use super::program::{Op, Owner, QueryId, siblings};
use super::slab::{Id, Slab, id};
use super::table::{Hashed, Table, scatter};

id! {
    /// Stands for a node, or for a rung of a ladder, which has a position and an empty node.
    NodeId
}

/// Checking this many entries that lie side by side costs about as much as taking a few branches.
pub(super) const MOST_ENTRIES: usize = 8;
const MOST_LEVELS: u8 = 32;

/// Aligned so that one prefetch brings in all of it.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Node {
    /// Each starts with an [`Op::Entry`].
    pub entries: Vec<Op>,
    /// Hashed by the state of the question alone.
    pub branches: Table<Branch>,
    /// If so, it keeps only the entries that have nothing left to be filed by.
    is_split: bool,
    level: u8,
}

pub(super) struct Branch {
    pub question: Question,
    pub children: Children,
}

pub(super) enum Children {
    One(NodeId),
    ByLiteral(Table<(LiteralId, NodeId)>),
    /// Ascending.
    ByInterval(Vec<(Interval, NodeId)>),
    Ladder(Ladder),
}

impl Children {
    fn for_kind_of(answer: Answer, first: NodeId) -> Self {
        match answer {
            Answer::Yes => Self::One(first),
            Answer::Literal(_) => Self::ByLiteral(Table::default()),
            Answer::Interval(_) => Self::ByInterval(Vec::new()),
            Answer::Rung(_) => Self::Ladder(Ladder::default()),
        }
    }

    /// The child for an answer, which is `new` if there is none yet.
    fn get_or_insert(&mut self, answer: Answer, new: NodeId) -> NodeId {
        match (self, answer) {
            (Self::One(child), _) => *child,
            (Self::ByLiteral(children), Answer::Literal(literal)) => {
                child_for(children, literal).unwrap_or_else(|| children.insert((literal, new)).1)
            }
            (Self::ByInterval(children), Answer::Interval(interval)) => {
                let at = children.partition_point(|(other, _)| *other < interval);
                if children.get(at).is_none_or(|(found, _)| *found != interval) {
                    children.insert(at, (interval, new));
                }
                children[at].1
            }
            (Self::Ladder(ladder), Answer::Rung(rung)) => {
                ladder.insert(rung);
                new
            }
            _ => unreachable!("a question has answers of one kind"),
        }
    }

    /// Returns whether none is left.
    fn remove(&mut self, answer: Answer) -> bool {
        match (self, answer) {
            (Self::ByLiteral(children), Answer::Literal(literal)) => {
                children.remove(hash_of(literal), |(other, _)| *other == literal);
                children.is_empty()
            }
            (Self::ByInterval(children), Answer::Interval(interval)) => {
                children.retain(|(other, _)| *other != interval);
                children.is_empty()
            }
            (Self::Ladder(ladder), Answer::Rung(rung)) => {
                ladder.remove(rung);
                ladder.is_empty()
            }
            _ => true,
        }
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        match self {
            Self::One(child) => vec![*child],
            Self::ByLiteral(children) => children.iter().map(|(_, child)| *child).collect(),
            Self::ByInterval(children) => children.iter().map(|(_, child)| *child).collect(),
            Self::Ladder(_) => Vec::new(),
        }
    }
}

impl Node {
    pub fn branches_on(&self, state: StateId) -> impl Iterator<Item = &Branch> {
        let near = self
            .branches
            .probe(hash_of(state))
            .map(|(_, branch)| branch);
        near.filter(move |branch| branch.question.state == state)
    }

    fn children(&mut self, question: Question) -> Option<&mut Children> {
        let branch = self.branches.find_mut(hash_of(question.state), |branch| {
            branch.question == question
        })?;
        Some(&mut branch.children)
    }
}

#[inline]
pub(super) fn hash_of(id: impl Id) -> u32 {
    scatter(id.index() as u64)
}

impl Hashed for Branch {
    fn hash(&self) -> u32 {
        hash_of(self.question.state)
    }
}

impl Hashed for (LiteralId, NodeId) {
    fn hash(&self) -> u32 {
        hash_of(self.0)
    }
}

#[inline]
pub(super) fn child_for(
    children: &Table<(LiteralId, NodeId)>,
    literal: LiteralId,
) -> Option<NodeId> {
    let (_, child) = children.find(hash_of(literal), |(other, _)| *other == literal)?;
    Some(*child)
}

/// The parent of a node or a rung, and the way from there.
type Position = Option<(NodeId, Question, Answer)>;

#[derive(Default)]
pub(super) struct Tree {
    pub root: Option<NodeId>,
    /// By ID. What only a removal needs is kept apart from the nodes, to keep those small.
    pub positions: Slab<NodeId, Position>,
    pub nodes: Vec<Node>,
    /// By query: where each of its entries is.
    homes: Vec<SmallVec<[NodeId; 4]>>,
}

impl Tree {
    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn prefetch(&self, id: NodeId) {
        prefetch_index(&self.nodes, id.index());
    }

    pub fn insert(&mut self, query: QueryId, program: &[Op], chooser: &Chooser) {
        if self.homes.len() <= query.index() {
            self.homes.resize_with(query.index() + 1, SmallVec::new);
        }
        let root = self.root.unwrap_or_else(|| self.add(None, 0));
        self.root = Some(root);
        let owner = Owner { query, copies: 1 };
        let header = Op::Entry {
            owner,
            length: program.len() as u32,
        };
        self.file(root, query, [&[header], program].concat(), chooser);
    }

    fn file(&mut self, mut id: NodeId, query: QueryId, mut entry: Vec<Op>, chooser: &Chooser) {
        while self.node(id).is_split
            && let Some(choice) = chooser.choose(&entry)
        {
            if let Some(copies) = key::alternatives(&entry, choice) {
                return copies.for_each(|copy| self.file(id, query, copy, chooser));
            }
            let (question, answer) =
                key::take(&mut entry, choice, self.node(id).level + 1, chooser.catalog);
            id = self.child(id, question, answer);
            if let Answer::Rung(_) = answer {
                return self.homes[query.index()].push(id);
            }
        }
        self.homes[query.index()].push(id);
        let node = &mut self.nodes[id.index()];
        if node.entries.capacity() < node.entries.len() + entry.len() {
            // Most nodes stay small, and doubling them would waste much in all.
            node.entries
                .reserve_exact(entry.len() + node.entries.len() / 4);
        }
        node.entries.extend(entry);
        if !node.is_split
            && node.level < MOST_LEVELS
            && siblings(&node.entries).count() > MOST_ENTRIES
        {
            self.split(id, chooser);
        }
    }

    fn split(&mut self, id: NodeId, chooser: &Chooser) {
        let node = &mut self.nodes[id.index()];
        node.is_split = true;
        let entries = std::mem::take(&mut node.entries);
        for (at, header, body) in siblings(&entries) {
            if let Op::Entry {
                owner: Owner { query, .. },
                ..
            } = *header
            {
                let homes = &mut self.homes[query.index()];
                if let Some(old) = homes.iter().position(|home| *home == id) {
                    homes.swap_remove(old);
                }
                self.file(id, query, entries[at..=at + body.len()].to_vec(), chooser);
            }
        }
    }

    /// The child of a node for this answer to this question, which is made if there is none.
    fn child(&mut self, id: NodeId, question: Question, answer: Answer) -> NodeId {
        let (new, node) = (self.positions.next_id(), &mut self.nodes[id.index()]);
        let level = node.level + 1;
        let children = match node.children(question) {
            Some(children) => children,
            None => {
                let children = Children::for_kind_of(answer, new);
                &mut node.branches.insert(Branch { question, children }).children
            }
        };
        match children.get_or_insert(answer, new) {
            child if child == new => self.add(Some((id, question, answer)), level),
            child => child,
        }
    }

    fn add(&mut self, position: Position, level: u8) -> NodeId {
        let id = self.positions.insert(position);
        if self.nodes.len() == id.index() {
            self.nodes.push(Node::default());
        }
        self.nodes[id.index()].level = level;
        id
    }

    pub fn remove(&mut self, query: QueryId) {
        for home in std::mem::take(&mut self.homes[query.index()]) {
            let entries = &mut self.nodes[home.index()].entries;
            let is_its_own =
                |op: &Op| matches!(op, Op::Entry { owner, .. } if owner.query == query);
            if let Some(at) = entries.iter().position(is_its_own) {
                entries.drain(at..=at + entries[at].length());
                entries.shrink_to(2 * entries.len());
            }
            self.prune(home);
        }
    }

    /// Removes a node if it is empty, and so on upwards.
    fn prune(&mut self, mut id: NodeId) {
        while self.node(id).entries.is_empty() && self.node(id).branches.is_empty() {
            self.nodes[id.index()] = Node::default();
            let Some((parent, question, answer)) = self.positions.remove(id) else {
                self.root = None;
                return;
            };
            let node = &mut self.nodes[parent.index()];
            if node
                .children(question)
                .is_some_and(|children| children.remove(answer))
            {
                node.branches.remove(hash_of(question.state), |branch| {
                    branch.question == question
                });
            }
            id = parent;
        }
    }
}
