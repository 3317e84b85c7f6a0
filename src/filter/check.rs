//! Runs what is left of a program, for a query that the tree has made a candidate.

use super::facts::{Event, Extremes, Facts};
use super::outline::Place;
use super::program::{ExprId, FieldId, Link, Op, siblings};
use super::set::Set;
use crate::xpath::{Environment, Evaluator, Focus, OverBudget};

type Checked<T> = Result<T, OverBudget>;

pub(super) struct Checker<'a, S> {
    pub event: Event<'a>,
    pub facts: &'a mut Facts<S>,
    /// By level of the tree: the hits that answered its question, on the way to the present node.
    pub narrowed: &'a mut [S],
    pub steps_left: u64,
}

impl<S: Set> Checker<'_, S> {
    #[inline]
    pub fn holds(&mut self, program: &[Op], steps: u64) -> Checked<bool> {
        self.steps_left = steps;
        Ok(!self.all(program, &[0], S::all(1))?.is_empty())
    }

    /// Those of `members`, which index the hits `scope`, for which every operation holds.
    #[inline]
    fn all(&mut self, mut ops: &[Op], scope: &[Place], mut members: S) -> Checked<S> {
        while !members.is_empty()
            && let [op, rest @ ..] = ops
        {
            self.steps_left = self
                .steps_left
                .checked_sub(members.cost())
                .ok_or(OverBudget)?;
            ops = rest;
            members = match *op {
                Op::Has { field, literal } => {
                    match self.facts.having(field, literal, &self.event)? {
                        Some(having) => members.and(having),
                        None => S::default(),
                    }
                }
                Op::AtLeast { field, bound, .. } => {
                    self.bounded(field, &members, |found| found.greatest >= bound.0)?
                }
                Op::AtMost { field, bound, .. } => {
                    self.bounded(field, &members, |found| found.least <= bound.0)?
                }
                _ => {
                    let body;
                    (body, ops) = rest.split_at(op.length());
                    self.compound(op, body, scope, members)?
                }
            };
        }
        Ok(members)
    }

    fn compound(&mut self, op: &Op, body: &[Op], scope: &[Place], members: S) -> Checked<S> {
        match *op {
            Op::Exists { link, .. } if link.is_costly => {
                self.exists_one_by_one(link, body, scope, members)
            }
            Op::Exists { link, .. } => self.exists(link, body, scope, members),
            Op::Not { .. } => Ok(members.without(&self.all(body, scope, members.clone())?)),
            Op::Any { .. } => {
                let mut failing = members.clone();
                for (at, _, inner) in siblings(body) {
                    let passing = self.all(&body[at..=at + inner.len()], scope, failing.clone())?;
                    failing = failing.without(&passing);
                }
                Ok(members.without(&failing))
            }
            Op::Among(step) => self.among(step, scope, members),
            Op::Evaluate(expr) => self.evaluate(expr, scope, members),
            _ => self.all(body, scope, members),
        }
    }

    #[inline]
    fn bounded(
        &mut self,
        field: FieldId,
        members: &S,
        holds: impl Fn(Extremes) -> bool,
    ) -> Checked<S> {
        let findings = self.facts.of(field, &self.event)?;
        let extremes = &self.facts.extremes[findings.range()];
        Ok(members.filtered(|member| holds(extremes[member])))
    }

    /// The hits of a level of the tree, where 0 stands for all of them.
    #[inline]
    pub fn narrowed_at(&self, level: u8, hits: usize) -> S {
        match level {
            0 => S::all(hits),
            _ => self.narrowed[usize::from(level)].clone(),
        }
    }

    #[inline]
    fn exists(&mut self, link: Link, body: &[Op], scope: &[Place], members: S) -> Checked<S> {
        let hits = self.event.walk.hits(link.state);
        let passing = self.all(body, hits, self.narrowed_at(link.narrowed_at, hits.len()))?;
        if passing.is_empty() {
            return Ok(passing);
        }
        if scope.len() == 1 {
            return Ok(members);
        }
        let mut owners = S::default();
        for hit in passing.members() {
            owners_of(hits[hit], link, scope, &self.event).for_each(|owner| owners.insert(owner));
        }
        Ok(members.and(&owners))
    }

    /// Spares the evaluator every hit that cannot change the result.
    fn exists_one_by_one(
        &mut self,
        link: Link,
        body: &[Op],
        scope: &[Place],
        members: S,
    ) -> Checked<S> {
        let event = self.event;
        let hits = event.walk.hits(link.state);
        let mut failing = members.clone();
        for hit in self.narrowed_at(link.narrowed_at, hits.len()).members() {
            self.steps_left = self.steps_left.checked_sub(1).ok_or(OverBudget)?;
            let mut owners = S::default();
            owners_of(hits[hit], link, scope, &event)
                .filter(|owner| failing.contains(*owner))
                .for_each(|owner| owners.insert(owner));
            if !owners.is_empty() && !self.all(body, hits, S::single(hit))?.is_empty() {
                failing = failing.without(&owners);
                if failing.is_empty() {
                    break;
                }
            }
        }
        Ok(members.without(&failing))
    }

    fn evaluate(&mut self, expr: ExprId, scope: &[Place], members: S) -> Checked<S> {
        let expression = &self.event.catalog.expressions[expr];
        let environment = Environment {
            steps: self.steps_left,
            ..self.event.environment
        };
        let mut evaluator = Evaluator::new(environment, expression.strict);
        let mut passing = S::default();
        for member in members.members() {
            if evaluator.boolean(&expression.expr, Focus::on(self.event.item(scope[member])))? {
                passing.insert(member);
            }
        }
        self.steps_left = evaluator.steps_left();
        Ok(passing)
    }

    fn among(&mut self, step: ExprId, scope: &[Place], members: S) -> Checked<S> {
        let mut passing = S::default();
        for member in members.members() {
            if self
                .facts
                .is_selected(step, scope[member], &self.event, &mut self.steps_left)?
            {
                passing.insert(member);
            }
        }
        Ok(passing)
    }
}

/// The indexes of the scope's hits from which a link leads to `place`.
fn owners_of(
    place: Place,
    link: Link,
    scope: &[Place],
    event: &Event,
) -> impl Iterator<Item = usize> {
    let outline = &event.walk.outline;
    let higher = move |place: &Place| (link.deep && *place != 0).then(|| outline.parent(*place));
    std::iter::successors(Some(outline.ancestor(place, link.hops)), higher)
        .filter_map(|ancestor| scope.binary_search(&ancestor).ok())
}
