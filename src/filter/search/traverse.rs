//! Follows every branch of the tree whose test an event passes.
//!
//! In a large filter nearly every step down is a cache miss, and ten concurrent misses cost little
//! more than one. So the search is breadth-first, and each stage prefetches what the next will read
//! for the whole level. The searches for several events take turns at each stage, which gives the
//! prefetches time to arrive.

use std::ops::Range;

use prefetch_index::prefetch_index;

use super::check::Checker;
use super::field_values::{FieldValues, MatchInput};
use super::level::LevelVisits;
use super::results::SearchResults;
use super::search_path::SearchPath;
use crate::filter::collections::{
    HashTable, HitSet, Range32, SlabId, bits, prefetch, prefetch_branchless,
};
use crate::filter::index::{
    Branch, BranchTest, Child, Children, Interval, QueryTree, RangePair, Relation, TestKind,
    ThresholdIndex, TreeNodeId, child_for, hash_of, met,
};
use crate::filter::meter::StepBudget;
use crate::filter::nfa::StateId;
use crate::filter::program::{FieldId, LiteralId, Op, QueryId, QueryRef, siblings};
use crate::xpath::OverBudget;

/// Beyond this many cache lines, the hardware prefetcher takes over.
const LINES_AHEAD: usize = 10;
/// The entries of a typical node fit in this many cache lines.
const ENTRY_LINES: usize = 6;

#[inline]
fn add_match(results: &mut SearchResults, query_ref: QueryRef, event: &MatchInput) {
    prefetch_index(event.subscriptions, query_ref.query.index());
    results.add_match(query_ref);
}

/// The buffers of a search with one type of hit set.
#[derive(Default)]
pub(crate) struct Workspace<S> {
    field_values: FieldValues<S>,
    search_path: SearchPath<S>,
    level_visits: LevelVisits,
}

/// Runs the searches to their ends.
pub(crate) fn search_all<S: HitSet>(traversals: &mut [Traversal<S>]) {
    while traversals.iter().any(|one| !one.level.is_empty()) {
        traversals.iter_mut().for_each(Traversal::prefetch_nodes);
        traversals.iter_mut().for_each(Traversal::find_branches);
        traversals.iter_mut().for_each(Traversal::follow_branches);
        traversals.iter_mut().for_each(Traversal::finish_level);
    }
    traversals.iter_mut().for_each(|one| one.results.finish());
}

/// A pending lookup of one of the event's literals among a branch's children.
struct LiteralLookup<'a, S> {
    visit: usize,
    children: &'a HashTable<(LiteralId, Child)>,
    literal: LiteralId,
    members: S,
}

/// The search for one event.
pub(crate) struct Traversal<'a, S> {
    tree: &'a QueryTree,
    checker: Checker<'a, S>,
    budget: StepBudget<'a>,
    results: &'a mut SearchResults,
    /// The visits of the current level.
    level: Range<usize>,
    level_visits: &'a mut LevelVisits,
    /// The branches of the current level, each with the index of its visit.
    branches: Vec<(usize, &'a Branch)>,
    lookups: Vec<LiteralLookup<'a, S>>,
}

impl<'a, S: HitSet> Traversal<'a, S> {
    pub fn new(
        tree: &'a QueryTree,
        event: MatchInput<'a>,
        budget: StepBudget<'a>,
        workspace: &'a mut Workspace<S>,
        results: &'a mut SearchResults,
    ) -> Self {
        let Workspace {
            field_values,
            search_path,
            level_visits,
        } = workspace;
        field_values.clear();
        results.clear();
        search_path.visits.clear();
        search_path.level = 0;
        if let Some(root) = tree.root {
            search_path.push(root, S::all(1));
        }
        Self {
            tree,
            level: 0..search_path.visits.len(),
            level_visits,
            checker: Checker {
                event,
                field_values,
                search_path,
                steps_left: 0,
            },
            budget,
            results,
            branches: Vec::with_capacity(32),
            lookups: Vec::with_capacity(32),
        }
    }

    fn prefetch_nodes(&mut self) {
        let (tree, visits) = (self.tree, &self.checker.search_path.visits);
        self.level_visits.divide(tree, visits, self.level.clone());
        let node_of = |visit: &usize| tree.node(visits[*visit].node);
        for node in self.level_visits.with_entries.iter().map(node_of) {
            prefetch_branchless(&node.entries, ENTRY_LINES);
        }
        for node in self.level_visits.with_branches.iter().map(node_of) {
            node.branches.prefetch_all(LINES_AHEAD);
        }
    }

    fn find_branches(&mut self) {
        for index in 0..self.level_visits.with_branches.len() {
            self.collect_branches(self.level_visits.with_branches[index]);
        }
        for (_, branch) in &self.branches {
            match (&branch.children, branch.test.kind) {
                (Children::Thresholds(index), _) => index.prefetch(LINES_AHEAD),
                (Children::ByInterval(children), _) => prefetch(children, LINES_AHEAD),
                (Children::Pairs(pairs), _) => prefetch(pairs, LINES_AHEAD),
                (_, TestKind::Values(field)) => self
                    .checker
                    .field_values
                    .prefetch(field, &self.checker.event),
                _ => {}
            }
        }
    }

    fn follow_branches(&mut self) {
        for index in 0..self.level_visits.with_entries.len() {
            self.check_entries(self.level_visits.with_entries[index]);
        }
        for index in 0..self.branches.len() {
            let (visit, branch) = self.branches[index];
            self.checker.search_path.current = visit;
            self.follow_branch(branch);
        }
        self.branches.clear();
    }

    fn finish_level(&mut self) {
        let mut lookups = std::mem::take(&mut self.lookups);
        for lookup in lookups.drain(..) {
            if let Some(child) = child_for(lookup.children, lookup.literal) {
                self.checker.search_path.current = lookup.visit;
                self.descend(child, lookup.members);
            }
        }
        self.lookups = lookups;
        self.checker.search_path.level += 1;
        self.level = self.level.end..self.checker.search_path.visits.len();
    }

    #[inline(always)]
    fn descend(&mut self, Child { node, sole }: Child, members: S) {
        match sole {
            _ if members.is_empty() => {}
            Some(query_ref) => add_match(self.results, query_ref, &self.checker.event),
            None => {
                self.tree.prefetch(node);
                self.checker.search_path.push(node, members);
            }
        }
    }

    fn collect_branches(&mut self, visit: usize) {
        let (node, state_hits) = (
            self.tree.node(self.checker.search_path.visits[visit].node),
            self.checker.event.state_hits,
        );
        if node.branches.len() > 2 * state_hits.reached().len() {
            state_hits
                .reached()
                .iter()
                .for_each(|state| node.branches.prefetch(hash_of(*state)));
            for state in state_hits.reached().iter().chain([&StateId::START]) {
                node.branches_on(*state)
                    .for_each(|branch| self.branches.push((visit, branch)));
            }
        } else {
            for branch in node.branches.iter() {
                if !state_hits.hits(branch.test.state).is_empty() {
                    self.branches.push((visit, branch));
                }
            }
        }
    }

    fn check_entries(&mut self, visit: usize) {
        self.checker.search_path.current = visit;
        let node = self.checker.search_path.visits[visit].node;
        for (_, header, program) in siblings(&self.tree.node(node).entries) {
            let Op::Entry { query_ref, .. } = *header else {
                continue;
            };
            // Once one entry of a query has run out of steps, its other entries get no new budget.
            let is_spent =
                query_ref.copies > 1 && self.results.over_budget.contains(&query_ref.query);
            let payer = |budget: &mut StepBudget| {
                let steps = if is_spent {
                    0
                } else {
                    budget.allowed(query_ref.query)
                };
                (query_ref.query, steps)
            };
            match self.metered(payer, |checker| checker.holds(program)) {
                Ok(false) => {}
                Ok(true) => add_match(self.results, query_ref, &self.checker.event),
                Err(_) => _ = self.results.over_budget.insert(query_ref.query),
            }
        }
    }

    /// Runs `work` on the unmetered steps. If they are not enough, it runs again on those that `payer`
    /// gives, with the query that is to be charged.
    #[inline(always)]
    fn metered<T>(
        &mut self,
        payer: impl FnOnce(&mut StepBudget) -> (QueryId, u64),
        work: impl Fn(&mut Checker<'a, S>) -> Result<T, OverBudget>,
    ) -> Result<T, OverBudget> {
        self.checker.steps_left = self.budget.unmetered;
        let Ok(result) = work(&mut self.checker) else {
            return self.charged(payer, work);
        };
        self.budget.unmetered = self.checker.steps_left;
        Ok(result)
    }

    #[inline(never)]
    fn charged<T>(
        &mut self,
        payer: impl FnOnce(&mut StepBudget) -> (QueryId, u64),
        work: impl Fn(&mut Checker<'a, S>) -> Result<T, OverBudget>,
    ) -> Result<T, OverBudget> {
        let (query, steps) = payer(&mut self.budget);
        (self.budget.unmetered, self.checker.steps_left) = (0, steps);
        let result = work(&mut self.checker);
        let left = result.as_ref().map_or(0, |_| self.checker.steps_left);
        self.budget.charge(query, steps - left);
        result
    }

    /// Reads a branch's field. Computing one is charged to the query below that may take most steps.
    #[inline(always)]
    fn read_field(&mut self, field: FieldId, children: &Children) -> Result<Range32, OverBudget> {
        let tree = self.tree;
        let payer = |budget: &mut StepBudget| {
            let mut best = (QueryId::new(0), None);
            any_query_below(tree, children, &mut |query| {
                let steps = Some(budget.allowed(query));
                best = std::cmp::max_by_key((query, steps), best, |(_, steps)| *steps);
                steps == Some(budget.max)
            });
            (best.0, best.1.unwrap_or(0))
        };
        self.metered(payer, |checker| checker.read_field(field))
    }

    /// Descends to the children whose key the event has.
    fn follow_branch(&mut self, Branch { test, children }: &'a Branch) {
        let found_at = match test.kind {
            TestKind::Values(field)
            | TestKind::Thresholds(field)
            | TestKind::Pairs([field, _], _) => self.read_field(field, children),
            TestKind::Reached | TestKind::Below { .. } => Ok(Range32::EMPTY),
        };
        let Ok(found_at) = found_at else {
            return self.mark_over_budget(children);
        };
        match children {
            Children::One(child) => self.descend(*child, self.hits_of(*test)),
            Children::ByLiteral(children) => self.follow_literals(children, test.narrows, found_at),
            Children::ByInterval(children) => {
                self.follow_intervals(children, test.narrows, found_at)
            }
            Children::Thresholds(index) => self.match_thresholds(index, test.narrows, found_at),
            Children::Pairs(pairs) => {
                if let TestKind::Pairs(fields @ [_, other], relation) = test.kind
                    && let Ok(others) = self.read_field(other, children)
                {
                    self.match_pairs(pairs, test.narrows, fields, relation, [found_at, others])
                } else {
                    self.mark_over_budget(children)
                }
            }
        }
    }

    fn hits_of(&self, test: BranchTest) -> S {
        let Checker {
            event: MatchInput { state_hits, .. },
            search_path,
            ..
        } = &self.checker;
        let hits = state_hits.hits(test.state);
        let members = search_path.members_at(test.narrows, hits.len());
        match test.kind {
            TestKind::Below {
                scope,
                level,
                hops,
                descendant,
            } if let scope @ [_, _, ..] = state_hits.hits(scope) => {
                let ancestors = search_path.members_at(level, scope.len());
                members.filtered(|hit| {
                    state_hits
                        .ancestors_in(hits[hit], hops, descendant, scope)
                        .any(|ancestor| ancestors.contains(ancestor))
                })
            }
            _ => members,
        }
    }

    fn follow_literals(
        &mut self,
        children: &'a HashTable<(LiteralId, Child)>,
        narrows: u8,
        found_at: Range32,
    ) {
        let Checker {
            field_values,
            search_path,
            ..
        } = &self.checker;
        let earlier = (narrows != 0).then(|| search_path.members_at(narrows, 0));
        for (literal, having) in &field_values.literals[found_at.range()] {
            let members = earlier
                .as_ref()
                .map_or_else(|| having.clone(), |earlier| having.and(earlier));
            if !members.is_empty() {
                children.prefetch(hash_of(*literal));
                self.lookups.push(LiteralLookup {
                    visit: search_path.current,
                    children,
                    literal: *literal,
                    members,
                });
            }
        }
    }

    fn follow_intervals(
        &mut self,
        children: &[(Interval, TreeNodeId)],
        narrows: u8,
        found_at: Range32,
    ) {
        let Checker {
            field_values,
            search_path,
            ..
        } = &mut self.checker;
        let values = &field_values.min_max[found_at.range()];
        let members = search_path.members_at(narrows, values.len());
        let overall = members
            .members()
            .fold(Interval::EMPTY, |all, member| all.with(values[member]));
        for (bounds, child) in children
            .iter()
            .take_while(|(bounds, _)| bounds.low <= overall.high)
        {
            if overall.meets(*bounds) {
                self.tree.prefetch(*child);
                search_path.push(
                    *child,
                    members.filtered(|member| values[member].meets(*bounds)),
                );
            }
        }
    }

    fn match_thresholds(&mut self, index: &ThresholdIndex, narrows: u8, found_at: Range32) {
        let values = &self.checker.field_values.min_max[found_at.range()];
        let members = self.checker.search_path.members_at(narrows, values.len());
        let emit = |query_ref| add_match(self.results, query_ref, &self.checker.event);
        match members.only_member() {
            Some(member) => index.for_each_match(values[member], emit),
            None => {
                index.for_each_match_of_any(members.members().map(|member| values[member]), emit)
            }
        }
    }

    fn match_pairs(
        &mut self,
        pairs: &[RangePair],
        narrows: u8,
        fields: [FieldId; 2],
        relation: Relation,
        found_at: [Range32; 2],
    ) {
        let Checker {
            event,
            field_values,
            search_path,
            ..
        } = &self.checker;
        let [firsts, seconds] = found_at.map(|found_at| &field_values.min_max[found_at.range()]);
        let members = search_path.members_at(narrows, firsts.len());
        for pairs in pairs.chunks(64) {
            let (first, second) = (
                |hit: usize| met(pairs, 0, firsts[hit]),
                |hit: usize| met(pairs, 1, seconds[hit]),
            );
            let others = |narrows| search_path.members_at(narrows, seconds.len());
            let matched = match relation {
                Relation::Same => union(members.members(), |hit| first(hit) & second(hit)),
                Relation::Independent { narrows } => {
                    union(members.members(), first) & union(others(narrows).members(), second)
                }
                Relation::Below {
                    narrows,
                    hops,
                    descendant,
                } => {
                    let [outer, inner] = fields.map(|field| {
                        event
                            .state_hits
                            .hits(event.catalog.fields[field].field.scope)
                    });
                    union(others(narrows).members(), |hit| {
                        let ancestors = event
                            .state_hits
                            .ancestors_in(inner[hit], hops, descendant, outer);
                        match second(hit) {
                            0 => 0,
                            met => {
                                met & union(
                                    ancestors.filter(|ancestor| members.contains(*ancestor)),
                                    first,
                                )
                            }
                        }
                    })
                }
            };
            bits(matched).for_each(|index| add_match(self.results, pairs[index].query_ref, event));
        }
    }

    /// Marks every query below a branch as over budget, because its field ran out of steps.
    fn mark_over_budget(&mut self, children: &Children) {
        any_query_below(self.tree, children, &mut |query| {
            self.results.over_budget.insert(query);
            false
        });
    }
}

fn any_query_below(
    tree: &QueryTree,
    children: &Children,
    test: &mut dyn FnMut(QueryId) -> bool,
) -> bool {
    children.query_refs().any(|one| test(one.query))
        || children.nodes().map(|child| tree.node(child)).any(|node| {
            node.query_refs().any(|one| test(one.query))
                || (node.branches.iter()).any(|one| any_query_below(tree, &one.children, test))
        })
}

#[inline]
fn union(hits: impl Iterator<Item = usize>, bits_of: impl Fn(usize) -> u64) -> u64 {
    hits.fold(0, |all, hit| all | bits_of(hit))
}
