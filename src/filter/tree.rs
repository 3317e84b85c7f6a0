//! The tree in which queries are filed by their conditions, the most selective first.
//!
//! A node holds a few entries, each what is left to check of a query once an event has come that
//! far. When a node gets too many, it splits: each entry moves down the branch of its next condition.

use foldhash::HashMap;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::key::{self, Answer, Chooser, Interval, Question};
use super::literals::LiteralId;
use super::nfa::StateId;
use super::program::{Op, QueryId, siblings};
use super::slab::{Id, Slab, id};

id! { NodeId }

/// Checking this many entries that lie side by side costs about as much as taking a few branches.
pub(super) const MOST_ENTRIES: usize = 8;
pub(super) const MOST_LEVELS: usize = 32;

#[derive(Default)]
pub(super) struct Node {
    /// Each starts with an [`Op::Entry`].
    pub entries: Vec<Op>,
    /// Hashed by the state of the question alone.
    pub branches: HashTable<Branch>,
    /// If so, it keeps only the entries that have nothing left to be filed by.
    is_split: bool,
    level: u8,
    parent: Option<(NodeId, Question, Answer)>,
}

pub(super) struct Branch {
    pub question: Question,
    pub children: Children,
}

pub(super) enum Children {
    Reached(NodeId),
    ByLiteral(HashMap<LiteralId, NodeId>),
    /// Ascending.
    ByInterval(Vec<(Interval, NodeId)>),
}

impl Children {
    fn new(answer: Answer, child: NodeId) -> Self {
        match answer {
            Answer::Reached => Self::Reached(child),
            Answer::Literal(literal) => Self::ByLiteral(HashMap::from_iter([(literal, child)])),
            Answer::Interval(interval) => Self::ByInterval(vec![(interval, child)]),
        }
    }

    fn get(&self, answer: Answer) -> Option<NodeId> {
        match (self, answer) {
            (Self::Reached(child), _) => Some(*child),
            (Self::ByLiteral(children), Answer::Literal(literal)) => {
                children.get(&literal).copied()
            }
            (Self::ByInterval(children), Answer::Interval(interval)) => {
                let (found, child) = children.get(place_of(interval, children))?;
                (*found == interval).then_some(*child)
            }
            _ => None,
        }
    }

    fn insert(&mut self, answer: Answer, child: NodeId) {
        match (self, answer) {
            (Self::ByLiteral(children), Answer::Literal(literal)) => {
                _ = children.insert(literal, child)
            }
            (Self::ByInterval(children), Answer::Interval(interval)) => {
                children.insert(place_of(interval, children), (interval, child));
            }
            _ => {}
        }
    }

    /// Returns whether none is left.
    fn remove(&mut self, answer: Answer) -> bool {
        match (self, answer) {
            (Self::ByLiteral(children), Answer::Literal(literal)) => {
                children.remove(&literal);
                children.is_empty()
            }
            (Self::ByInterval(children), Answer::Interval(interval)) => {
                children.remove(place_of(interval, children));
                children.is_empty()
            }
            _ => true,
        }
    }

    pub fn all(&self) -> Vec<NodeId> {
        match self {
            Self::Reached(child) => vec![*child],
            Self::ByLiteral(children) => children.values().copied().collect(),
            Self::ByInterval(children) => children.iter().map(|(_, child)| *child).collect(),
        }
    }
}

fn place_of(interval: Interval, children: &[(Interval, NodeId)]) -> usize {
    children.partition_point(|(other, _)| *other < interval)
}

impl Node {
    pub fn branches_on(&self, state: StateId) -> impl Iterator<Item = &Branch> {
        self.branches
            .iter_hash(hash_of(state))
            .filter(move |branch| branch.question.state == state)
    }
}

/// IDs are given out in sequence and not chosen by anyone, so scattering them is enough.
fn hash_of(state: StateId) -> u64 {
    (state.index() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[derive(Default)]
pub(super) struct Tree {
    pub nodes: Slab<NodeId, Node>,
    pub root: Option<NodeId>,
    /// By query: the node of each of its entries.
    homes: Vec<SmallVec<[NodeId; 4]>>,
}

impl Tree {
    pub fn insert(&mut self, query: QueryId, program: &[Op], chooser: &Chooser) {
        if self.homes.len() <= query.index() {
            self.homes.resize_with(query.index() + 1, SmallVec::new);
        }
        let root = *self
            .root
            .get_or_insert_with(|| self.nodes.insert(Node::default()));
        let header = Op::Entry {
            query,
            copies: 1,
            length: program.len() as u32,
        };
        self.file(root, query, [&[header], program].concat(), chooser);
    }

    fn file(&mut self, mut id: NodeId, query: QueryId, mut entry: Vec<Op>, chooser: &Chooser) {
        while self.nodes[id].is_split
            && let Some(choice) = chooser.choose(&entry)
        {
            if let Some(copies) = key::alternatives(&entry, choice) {
                return copies.for_each(|copy| self.file(id, query, copy, chooser));
            }
            let (question, answer) = chooser.take(&mut entry, choice, self.nodes[id].level + 1);
            id = self.child(id, question, answer);
        }
        self.homes[query.index()].push(id);
        let node = &mut self.nodes[id];
        if node.entries.capacity() < node.entries.len() + entry.len() {
            // Most nodes stay small, and doubling them would waste much in all.
            node.entries
                .reserve_exact(entry.len() + node.entries.len() / 4);
        }
        node.entries.extend(entry);
        let can_split = !node.is_split && usize::from(node.level) + 1 < MOST_LEVELS;
        if can_split && siblings(&node.entries).count() > MOST_ENTRIES {
            self.split(id, chooser);
        }
    }

    fn split(&mut self, id: NodeId, chooser: &Chooser) {
        self.nodes[id].is_split = true;
        let entries = std::mem::take(&mut self.nodes[id].entries);
        for (at, header, body) in siblings(&entries) {
            if let Op::Entry { query, .. } = *header {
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
        let (hash, is_asked) = (hash_of(question.state), |branch: &Branch| {
            branch.question == question
        });
        let node = &self.nodes[id];
        if let Some(child) = node
            .branches
            .find(hash, is_asked)
            .and_then(|branch| branch.children.get(answer))
        {
            return child;
        }
        let child = Node {
            level: node.level + 1,
            parent: Some((id, question, answer)),
            ..Node::default()
        };
        let child = self.nodes.insert(child);
        self.nodes[id]
            .branches
            .entry(hash, is_asked, |branch| hash_of(branch.question.state))
            .and_modify(|branch| branch.children.insert(answer, child))
            .or_insert_with(|| Branch {
                question,
                children: Children::new(answer, child),
            });
        child
    }

    pub fn remove(&mut self, query: QueryId) {
        for home in std::mem::take(&mut self.homes[query.index()]) {
            let entries = &mut self.nodes[home].entries;
            let is_its_own =
                |op: &Op| matches!(op, Op::Entry { query: owner, .. } if *owner == query);
            if let Some(at) = entries.iter().position(is_its_own) {
                entries.drain(at..=at + entries[at].length());
                entries.shrink_to(2 * entries.len());
            }
            self.prune(home);
        }
    }

    /// Removes a node if it is empty, and so on upwards.
    fn prune(&mut self, mut id: NodeId) {
        while self.nodes[id].entries.is_empty() && self.nodes[id].branches.is_empty() {
            let Some((parent, question, answer)) = self.nodes.remove(id).parent else {
                self.root = None;
                return;
            };
            let branches = &mut self.nodes[parent].branches;
            if let Ok(mut branch) = branches.find_entry(hash_of(question.state), |branch| {
                branch.question == question
            }) && branch.get_mut().children.remove(answer)
            {
                branch.remove();
            }
            id = parent;
        }
    }
}
