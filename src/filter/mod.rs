//! Matches an event against all subscriptions at once, at a cost that follows the event's size and
//! the number of matches.
//!
//! To add a subscription:
//! 1. [`plan`] turns its expression into a [`condition`]: paths, tests of values, and a remainder.
//! 2. That is compiled to a [`program`], whose paths join the shared [`nfa`] and whose literals join
//!    the index of their field ([`literals`]).
//! 3. The program is filed in a [`tree`], by one [`key`] after another in the order of a [`choice`].
//!    A last threshold goes on a [`ladder`].
//!
//! To match an event:
//! 1. A [`run`] of the NFA over the event's [`outline`] finds the nodes that each state selects,
//!    unless the [`walk`] remembers them from an event of the same shape.
//! 2. A [`search`] goes down the tree, asking for [`facts`] about the values of those nodes. It
//!    carries along the [`set`] of nodes that gave each answer, so that the predicates of one step
//!    speak of one element.
//! 3. The few entries that it meets get a [`check`] of the rest of their program.

pub(crate) mod api;
mod check;
mod choice;
mod condition;
mod describe;
mod facts;
mod key;
mod ladder;
mod literals;
mod names;
mod nfa;
mod outline;
mod plan;
mod program;
mod run;
mod search;
mod set;
mod slab;
mod table;
#[cfg(test)]
mod tests;
mod trail;
mod tree;
mod walk;

use foldhash::HashMap;
use roxmltree::Document;
use smallvec::SmallVec;

use crate::xpath::{Environment, XPath};
use api::Strategy;
use choice::Chooser;
pub(crate) use describe::describe;
use facts::Event;
use program::{Catalog, Op, QueryId};
use search::{Verdicts, Workspace, search};
use set::{Narrow, Wide};
use slab::{Id, Interned, Interner};
use tree::Tree;
use walk::Walk;

/// A query is filed again each time that their number has grown by this factor, since what was
/// known of the fields before may have been misleading. So the order of insertion does not matter.
const REFILE_AT_GROWTH: usize = 8;

/// In place of a subscription, says to look at the query for them.
const SEVERAL: u64 = u64::MAX;

/// Whether the filter finds a subscription through an index, rather than by trying it.
pub(crate) fn is_indexed(xpath: &XPath) -> bool {
    plan::plan(xpath).is_indexed()
}

/// All subscriptions that have one program.
struct Query {
    program: Box<[Op]>,
    subscriptions: SmallVec<[u64; 2]>,
}

impl Interned for Query {
    type Key<'a> = &'a [Op];

    fn key(&self) -> &[Op] {
        &self.program
    }

    fn has_key(&self, key: &[Op]) -> bool {
        *self.program == *key
    }
}

struct Subscription {
    query: QueryId,
    /// Its index among the query's subscriptions.
    index: u32,
}

#[derive(Default)]
pub(crate) struct Automaton {
    strategy: Strategy,
    catalog: Catalog,
    tree: Tree,
    queries: Interner<QueryId, Query>,
    /// By query: its only subscription, or [`SEVERAL`]. Listing matches reads this small array.
    sole_subscriptions: Vec<u64>,
    subscriptions: HashMap<u64, Subscription>,
    unindexed: foldhash::HashSet<u64>,
}

/// The memory that matching works in. Each thread keeps its own, for use with any automaton.
#[derive(Default)]
pub(crate) struct Scratch {
    walk: Walk,
    narrow: Workspace<Narrow>,
    wide: Workspace<Wide>,
    verdicts: Verdicts,
    matched: Vec<u64>,
    over_budget: Vec<u64>,
}

/// The IDs of subscriptions, each once and in no order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matches<'a> {
    /// Those that the event matches.
    pub matched: &'a [u64],
    /// Those that are undecided, because they would have taken too many steps on this event.
    pub over_budget: &'a [u64],
}

impl Automaton {
    pub fn with_strategy(strategy: Strategy) -> Self {
        Self {
            strategy,
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.subscriptions.len()
    }

    /// How many subscriptions are not [indexed](is_indexed).
    pub fn unindexed(&self) -> usize {
        self.unindexed.len()
    }

    /// Adds a subscription, in place of any that has this ID.
    pub fn insert(&mut self, id: u64, xpath: &XPath) {
        self.remove(id);
        let condition = plan::plan(xpath);
        if !condition.is_indexed() {
            self.unindexed.insert(id);
        }
        let program = self.catalog.compile(&condition, xpath.is_strict());
        let query = self.queries.acquire(&program, || Query {
            program: program.as_slice().into(),
            subscriptions: SmallVec::new(),
        });
        let fellows = &mut self.queries[query].subscriptions;
        let index = fellows.len() as u32;
        fellows.push(id);
        self.subscriptions.insert(id, Subscription { query, index });
        self.sole_subscriptions.resize(
            self.sole_subscriptions.len().max(query.index() + 1),
            SEVERAL,
        );
        self.sole_subscriptions[query.index()] = if index == 0 { id } else { SEVERAL };
        if index > 0 {
            return self.catalog.release(&program);
        }
        let chooser = Chooser {
            catalog: &self.catalog,
            strategy: self.strategy,
        };
        self.tree.insert(query, &program, &chooser);

        let mut index = query.index();
        while index > 0 && index.is_multiple_of(REFILE_AT_GROWTH) {
            index /= REFILE_AT_GROWTH;
            let older = QueryId::new(index - 1);
            if let Some(Query { program, .. }) = self.queries.get(older) {
                self.tree.remove(older);
                self.tree.insert(older, program, &chooser);
            }
        }
    }

    /// Returns whether there was such a subscription.
    pub fn remove(&mut self, id: u64) -> bool {
        let Some(Subscription { query, index }) = self.subscriptions.remove(&id) else {
            return false;
        };
        self.unindexed.remove(&id);
        let fellows = &mut self.queries[query].subscriptions;
        fellows.swap_remove(index as usize);
        if let Some(moved) = fellows.get(index as usize) {
            self.subscriptions
                .insert(*moved, Subscription { query, index });
        }
        if let Some(Query { program, .. }) = self.queries.release(query) {
            self.tree.remove(query);
            self.catalog.release(&program);
        }
        true
    }

    pub fn matches<'s>(
        &self,
        document: &Document,
        environment: Environment,
        scratch: &'s mut Scratch,
    ) -> Matches<'s> {
        let Scratch {
            walk,
            narrow,
            wide,
            verdicts,
            matched,
            over_budget,
        } = scratch;
        walk.run(&self.catalog.nfa, document);
        let event = Event {
            catalog: &self.catalog,
            document,
            walk,
            subscriptions: &self.sole_subscriptions,
            environment,
        };
        if walk.widest() <= Narrow::BITS as usize {
            search(&self.tree, event, narrow, verdicts);
        } else {
            search(&self.tree, event, wide, verdicts);
        }
        self.list_subscriptions(&verdicts.matched, matched);
        self.list_subscriptions(&verdicts.over_budget, over_budget);
        Matches {
            matched,
            over_budget,
        }
    }

    fn list_subscriptions<'a>(
        &self,
        queries: impl IntoIterator<Item = &'a QueryId>,
        ids: &mut Vec<u64>,
    ) {
        ids.clear();
        for query in queries {
            match self.sole_subscriptions[query.index()] {
                SEVERAL => ids.extend_from_slice(&self.queries[*query].subscriptions),
                only => ids.push(only),
            }
        }
    }
}
