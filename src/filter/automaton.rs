//! The set of subscriptions. It runs the stages to add and remove them, and to match events.

use std::iter::zip;

use super::collections::{Interned, Interner, SlabId, SmallSet};
use super::dot::draw_nfa;
use super::index::{Chooser, QueryTree, Strategy, insert_queries, remove_and_merge, remove_query};
use super::meter::{Meter, StepBudget};
use super::nfa::EventHits;
use super::plan::plan;
use super::program::{Catalog, Compiler, Op, QueryId};
use super::scratch::{Matches, Scratch, SearchScratch};
use super::search::{MatchInput, Traversal, search_all};
use super::subscribers::Subscribers;
use crate::xml::Document;
use crate::xpath::{Environment, XPath};

/// A query is reinserted each time the number of queries has grown by this factor, because its
/// branches were chosen from few statistics. This makes the tree's quality independent of the
/// insertion order.
const REINSERT_AT_GROWTH: usize = 8;

/// A program, shared by all subscriptions that compile to it.
pub(super) struct CompiledQuery {
    pub program: Box<[Op]>,
}

impl Interned for CompiledQuery {
    type Key<'a> = &'a [Op];

    fn key(&self) -> &[Op] {
        &self.program
    }

    fn has_key(&self, key: &[Op]) -> bool {
        *self.program == *key
    }
}

#[derive(Default)]
pub(crate) struct Automaton {
    strategy: Strategy,
    pub(super) catalog: Catalog,
    pub(super) tree: QueryTree,
    pub(super) queries: Interner<QueryId, CompiledQuery>,
    pub(super) subscriptions: Subscribers,
    unindexed: foldhash::HashSet<u64>,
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

    /// How many subscriptions are not [indexed](super::is_indexed).
    pub fn unindexed(&self) -> usize {
        self.unindexed.len()
    }

    /// Adds a subscription, replacing any that has this ID.
    pub fn insert(&mut self, id: u64, xpath: &XPath) {
        self.insert_all([(id, xpath)]);
    }

    /// Inserts subscriptions in order. A batch of a few dozen is fastest, because its cache misses
    /// overlap.
    pub fn insert_all<'a>(&mut self, subscriptions: impl IntoIterator<Item = (u64, &'a XPath)>) {
        let subscriptions = subscriptions.into_iter();
        let mut compiler = Compiler::new(&mut self.catalog, subscriptions.size_hint().0);
        let compile = |(id, xpath): (u64, &'a XPath)| {
            let condition = plan(xpath);
            (
                id,
                compiler.add(&condition, xpath.is_strict()),
                condition.is_indexed(),
            )
        };
        let compiled: Vec<_> = subscriptions.map(compile).collect();
        let ops = compiler.finish();
        for (id, program, _) in &compiled {
            self.subscriptions.prefetch(*id);
            self.queries.prefetch(&ops[program.clone()]);
        }

        let mut pending = Vec::with_capacity(2 * compiled.len());
        for (id, program, is_indexed) in compiled {
            self.unsubscribe(id, &mut pending);
            if !is_indexed {
                self.unindexed.insert(id);
            }
            if let Some(new) = self.subscribe(id, &ops[program]) {
                pending.push(new);
                for older in due_for_reinsertion(new) {
                    remove_query(&mut self.tree, older);
                    pending.push(older);
                }
            }
        }
        self.insert_pending(pending);
    }

    /// Inserts the pending queries into the tree, skipping duplicates and those removed meanwhile.
    fn insert_pending(&mut self, mut pending: Vec<QueryId>) {
        pending.sort_unstable();
        pending.dedup();
        let chooser = Chooser {
            catalog: &self.catalog,
            strategy: self.strategy,
        };
        let programs = pending
            .into_iter()
            .filter_map(|query| Some((query, &*self.queries.get(query)?.program)));
        insert_queries(&mut self.tree, programs, &chooser);
    }

    /// Adds a subscription to the query that has this program. Returns the query if it is new.
    fn subscribe(&mut self, id: u64, program: &[Op]) -> Option<QueryId> {
        let query = self.queries.acquire(program, || CompiledQuery {
            program: program.into(),
        });
        let is_new = self.subscriptions.insert(id, query);
        if !is_new {
            self.catalog.release(program);
        }
        is_new.then_some(query)
    }

    /// Returns whether there was such a subscription.
    pub fn remove(&mut self, id: u64) -> bool {
        let mut pending = Vec::new();
        let was_there = self.unsubscribe(id, &mut pending);
        self.insert_pending(pending);
        was_there
    }

    /// Removes a subscription. Other queries that leave the tree for reinsertion are added to
    /// `pending`.
    fn unsubscribe(&mut self, id: u64, pending: &mut Vec<QueryId>) -> bool {
        let Some(query) = self.subscriptions.remove(id) else {
            return false;
        };
        self.unindexed.remove(&id);
        if let Some(CompiledQuery { program }) = self.queries.release(query) {
            pending.extend(remove_and_merge(&mut self.tree, query));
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
        self.matches_metered(document, environment, None, scratch)
    }

    /// With a meter, that decides how many steps each subscription may take.
    pub fn matches_metered<'s>(
        &self,
        document: &Document,
        environment: Environment,
        meter: Option<&mut dyn Meter>,
        scratch: &'s mut Scratch,
    ) -> Matches<'s> {
        self.search(std::slice::from_ref(document), meter, environment, scratch)[0].matches()
    }

    /// The matches of each document. [`EVENTS_AT_ONCE`](super::EVENTS_AT_ONCE) of them are fastest.
    pub fn matches_of_each<'s>(
        &self,
        documents: &[Document],
        environment: Environment,
        scratch: &'s mut Scratch,
    ) -> impl Iterator<Item = Matches<'s>> {
        let searches = self.search(documents, [], environment, scratch);
        searches.iter().map(SearchScratch::matches)
    }

    /// `meters` has one for each document, or none.
    fn search<'s, 'm>(
        &self,
        documents: &[Document],
        meters: impl IntoIterator<Item = &'m mut dyn Meter>,
        environment: Environment,
        scratch: &'s mut Scratch,
    ) -> &'s [SearchScratch] {
        let (nfa, caches) = (&self.catalog.nfa, &mut scratch.hit_caches);
        let hits = first_items(&mut scratch.hits, documents.len());
        let searches = first_items(&mut scratch.searches, documents.len());
        for (document, hits) in zip(documents, &mut *hits) {
            hits.start(document, nfa, caches);
        }
        EventHits::run_all(hits, nfa);

        let (subscriptions_of, mut meters) =
            (|query| self.subscriptions.of(query), meters.into_iter());
        let mut traversals = Vec::with_capacity(documents.len());
        for ((document, hits), search) in zip(zip(documents, &*hits), &mut *searches) {
            let (nodes, state_hits) = hits.nodes_and_hits(caches);
            let event = MatchInput {
                catalog: &self.catalog,
                document,
                nodes,
                state_hits,
                subscriptions: self.subscriptions.by_query(),
                environment,
            };
            let budget = StepBudget::new(environment.steps, meters.next(), &subscriptions_of);
            let (tree, results) = (&self.tree, &mut search.results);
            if event.state_hits.max_hits() <= SmallSet::BITS as usize {
                traversals.push(Traversal::new(
                    tree,
                    event,
                    budget,
                    &mut search.small,
                    results,
                ));
            } else {
                search_all(&mut [Traversal::new(
                    tree,
                    event,
                    budget,
                    &mut search.large,
                    results,
                )]);
            }
        }
        search_all(&mut traversals);
        drop(traversals);

        EventHits::cache_all(hits, documents, caches);
        for search in &mut *searches {
            (self.subscriptions).list(search.results.matched.iter(), &mut search.matched);
            (self.subscriptions).list(search.results.over_budget.iter(), &mut search.over_budget);
        }
        searches
    }

    /// The NFA in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let queries = self
            .queries
            .iter()
            .map(|(id, query)| (&*query.program, self.subscriptions.of(id)));
        draw_nfa(&self.catalog, queries)
    }
}

/// The first `count` items, of which the missing ones are added.
fn first_items<T: Default>(items: &mut Vec<T>, count: usize) -> &mut [T] {
    items.resize_with(items.len().max(count), T::default);
    &mut items[..count]
}

/// The queries that were the newest when there were [`REINSERT_AT_GROWTH`] times fewer, and so on.
fn due_for_reinsertion(new: QueryId) -> impl Iterator<Item = QueryId> {
    let earlier = |index: &usize| {
        (*index > 0 && index.is_multiple_of(REINSERT_AT_GROWTH)).then(|| index / REINSERT_AT_GROWTH)
    };
    std::iter::successors(earlier(&new.index()), earlier).map(|index| QueryId::new(index - 1))
}
