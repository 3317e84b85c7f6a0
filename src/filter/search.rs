//! Takes an event down every branch of the tree that it has an answer to.

use foldhash::HashSet;

use super::check::Checker;
use super::facts::{Event, Extremes, Facts};
use super::key::Interval;
use super::nfa::Nfa;
use super::program::{Op, QueryId, siblings};
use super::set::Set;
use super::slab::Stretch;
use super::tree::{Branch, Children, MOST_LEVELS, NodeId, Tree};

/// The queries that a search has settled.
#[derive(Default)]
pub(super) struct Verdicts {
    /// Each once.
    pub matched: Vec<QueryId>,
    pub over_budget: HashSet<QueryId>,
    /// Matches of queries that have several entries.
    repeatable: Vec<QueryId>,
}

/// The memory of a search with one kind of set.
#[derive(Default)]
pub(super) struct Workspace<S> {
    facts: Facts<S>,
    narrowed: [S; MOST_LEVELS],
}

pub(super) fn search<S: Set>(
    tree: &Tree,
    event: Event,
    workspace: &mut Workspace<S>,
    verdicts: &mut Verdicts,
) {
    let Workspace { facts, narrowed } = workspace;
    facts.clear();
    verdicts.matched.clear();
    verdicts.over_budget.clear();
    let checker = Checker {
        event,
        facts,
        narrowed,
        steps_left: 0,
    };
    if let Some(root) = tree.root {
        Search {
            tree,
            checker,
            verdicts,
        }
        .visit(root, 0);
    }
    verdicts.repeatable.sort_unstable();
    verdicts.repeatable.dedup();
    for query in verdicts.repeatable.drain(..) {
        verdicts.over_budget.remove(&query);
        verdicts.matched.push(query);
    }
}

struct Search<'a, S> {
    tree: &'a Tree,
    checker: Checker<'a, S>,
    verdicts: &'a mut Verdicts,
}

impl<S: Set> Search<'_, S> {
    fn visit(&mut self, id: NodeId, level: usize) {
        let node = &self.tree.nodes[id];
        self.check_entries(&node.entries);
        let reached = self.checker.event.walk.reached();
        if node.branches.len() <= 2 * reached.len() {
            return node
                .branches
                .iter()
                .for_each(|branch| self.take(branch, level + 1));
        }
        for state in reached.iter().chain([&Nfa::START]) {
            node.branches_on(*state)
                .for_each(|branch| self.take(branch, level + 1));
        }
    }

    fn check_entries(&mut self, entries: &[Op]) {
        for (_, header, program) in siblings(entries) {
            let Op::Entry { query, copies, .. } = *header else {
                continue;
            };
            // The entries of one query must not each use up a whole budget.
            let is_spent = copies > 1 && self.verdicts.over_budget.contains(&query);
            let steps = if is_spent {
                0
            } else {
                self.checker.event.environment.steps
            };
            match self.checker.holds(program, steps) {
                Ok(false) => {}
                Ok(true) if copies == 1 => self.verdicts.matched.push(query),
                Ok(true) => self.verdicts.repeatable.push(query),
                Err(_) => _ = self.verdicts.over_budget.insert(query),
            }
        }
    }

    /// Visits the children, at `level`, whose answer the event gives.
    fn take(&mut self, branch: &Branch, level: usize) {
        let Branch { question, children } = branch;
        let hits = self.checker.event.walk.hits(question.state).len();
        if hits == 0 {
            return;
        }
        let findings = match question.field {
            Some(field) => self.checker.facts.of(field, &self.checker.event),
            None => Ok(Stretch::default()),
        };
        match (children, findings) {
            (_, Err(_)) => self.give_up(children),
            (Children::Reached(child), _) => self.descend(*child, level, S::all(hits)),
            (Children::ByLiteral(children), Ok(findings)) => {
                for finding in findings.range() {
                    let (literal, having) = &self.checker.facts.literals[finding];
                    let members = match question.narrows {
                        0 => having.clone(),
                        earlier => having.and(&self.checker.narrowed[usize::from(earlier)]),
                    };
                    if !members.is_empty()
                        && let Some(child) = children.get(literal)
                    {
                        self.descend(*child, level, members);
                    }
                }
            }
            (Children::ByInterval(children), Ok(findings)) => {
                let members = self
                    .checker
                    .narrowed_at(question.narrows, findings.range().len());
                self.take_intervals(children, level, findings, members);
            }
        }
    }

    fn take_intervals(
        &mut self,
        children: &[(Interval, NodeId)],
        level: usize,
        findings: Stretch,
        members: S,
    ) {
        let meets = |found: Extremes, interval: &Interval| {
            found.greatest >= interval.low && found.least <= interval.high
        };
        let extremes = &self.checker.facts.extremes[findings.range()];
        let overall = members
            .members()
            .fold(Extremes::NONE, |all, member| all.with(extremes[member]));
        for (interval, child) in children
            .iter()
            .take_while(|(interval, _)| interval.low <= overall.greatest)
        {
            if meets(overall, interval) {
                let extremes = &self.checker.facts.extremes[findings.range()];
                let within = members.filtered(|member| meets(extremes[member], interval));
                if !within.is_empty() {
                    self.descend(*child, level, within);
                }
            }
        }
    }

    fn descend(&mut self, child: NodeId, level: usize, members: S) {
        self.checker.narrowed[level] = members;
        self.visit(child, level);
    }

    /// Leaves undecided every query below a field that took too many steps to compute.
    fn give_up(&mut self, children: &Children) {
        for child in children.all() {
            let node = &self.tree.nodes[child];
            for op in &node.entries {
                if let Op::Entry { query, .. } = op {
                    self.verdicts.over_budget.insert(*query);
                }
            }
            node.branches
                .iter()
                .for_each(|branch| self.give_up(&branch.children));
        }
    }
}
