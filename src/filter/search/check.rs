//! Runs the rest of a program: the operations that the path through the tree has not proved.

use smallvec::SmallVec;

use super::field_values::{FieldValues, MatchInput};
use super::search_path::SearchPath;
use crate::filter::collections::{HitSet, Range32};
use crate::filter::index::Interval;
use crate::filter::nfa::NodeIndex;
use crate::filter::program::{ExprId, FieldId, Op, PathRef, siblings};
use crate::xpath::{Environment, Evaluator, OverBudget};

const BATCH_GROWTH: usize = 8;
/// Climbing this many levels from a hit takes about as long as one step of the evaluator.
const LEVELS_PER_STEP: u64 = 4;

type Checked<T> = Result<T, OverBudget>;

pub(crate) struct Checker<'a, S> {
    pub event: MatchInput<'a>,
    pub field_values: &'a mut FieldValues<S>,
    pub search_path: &'a mut SearchPath<S>,
    pub steps_left: u64,
}

impl<'a, S: HitSet> Checker<'a, S> {
    /// Whether a program holds at the tree node that the search is visiting.
    #[inline]
    pub fn holds(&mut self, program: &[Op]) -> Checked<bool> {
        for (_, op, body) in siblings(program) {
            let passing = match *op {
                Op::Exists { path, .. } if !path.is_costly => self.innermost_passing(path, body)?,
                _ => self.apply(op, body, &[0], S::all(1))?,
            };
            if passing.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The subset of `members`, which are indexes into `scope`, for which every operation holds.
    #[inline(always)]
    fn apply_all(&mut self, ops: &[Op], scope: &[NodeIndex], mut members: S) -> Checked<S> {
        for (_, op, body) in siblings(ops) {
            if members.is_empty() {
                break;
            }
            members = self.apply(op, body, scope, members)?;
        }
        Ok(members)
    }

    #[inline(always)]
    fn apply(&mut self, op: &Op, body: &[Op], scope: &[NodeIndex], members: S) -> Checked<S> {
        self.spend(members.cost())?;
        match *op {
            Op::Has { field, literal } => {
                let found_at = self.read_field(field)?;
                let having = self.field_values.having(found_at, literal);
                Ok(having.map(|having| members.and(having)).unwrap_or_default())
            }
            Op::AtLeast { field, bound, .. } => {
                self.bounded(field, &members, |values| values.high >= bound.0)
            }
            Op::AtMost { field, bound, .. } => {
                self.bounded(field, &members, |values| values.low <= bound.0)
            }
            _ => self.compound(op, body, scope, members),
        }
    }

    #[inline(always)]
    pub fn read_field(&mut self, field: FieldId) -> Checked<Range32> {
        (self.field_values).read_field(field, &self.event, &mut self.steps_left)
    }

    #[inline]
    fn spend(&mut self, steps: u64) -> Checked<()> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(OverBudget)?;
        Ok(())
    }

    #[inline(never)]
    fn compound(&mut self, op: &Op, body: &[Op], scope: &[NodeIndex], members: S) -> Checked<S> {
        match *op {
            Op::Exists { path, .. } if path.is_costly => {
                self.exists_lazily(path, body, scope, members)
            }
            Op::Exists { path, .. } => self.exists(path, body, scope, members),
            Op::Not { .. } => Ok(members.without(&self.apply_all(body, scope, members.clone())?)),
            Op::Any { .. } => {
                let mut failing = members.clone();
                for (_, alternative, inner) in siblings(body) {
                    if failing.is_empty() {
                        break;
                    }
                    failing =
                        failing.without(&self.apply(alternative, inner, scope, failing.clone())?);
                }
                Ok(members.without(&failing))
            }
            Op::Positional(step) => self.positional(step, scope, members),
            Op::Evaluate(expr) => self.evaluate(expr, scope, members),
            _ => self.apply_all(body, scope, members),
        }
    }

    #[inline]
    fn bounded(
        &mut self,
        field: FieldId,
        members: &S,
        holds: impl Fn(Interval) -> bool,
    ) -> Checked<S> {
        let found_at = self.read_field(field)?;
        let min_max = &self.field_values.min_max[found_at.range()];
        Ok(members.filtered(|member| holds(min_max[member])))
    }

    #[inline(always)]
    fn passing_hits(&mut self, path: PathRef, body: &[Op]) -> Checked<S> {
        let hits = self.event.state_hits.hits(path.state);
        self.apply_all(
            body,
            hits,
            self.search_path.members_at(path.narrowed_at, hits.len()),
        )
    }

    /// The hits that pass the innermost of several nested `Exists`. This fast path skips each outer
    /// `Exists` that has at most one hit and no test of its own, so no ancestors are looked up.
    #[inline(always)]
    fn innermost_passing(&mut self, mut path: PathRef, mut body: &[Op]) -> Checked<S> {
        while let [Op::Exists { path: next, length }, rest @ ..] = body
            && *length as usize == rest.len()
            && self.event.state_hits.hits(path.state).len() <= 1
        {
            (path, body) = (*next, rest);
        }
        self.passing_hits(path, body)
    }

    fn exists(
        &mut self,
        path: PathRef,
        body: &[Op],
        scope: &[NodeIndex],
        members: S,
    ) -> Checked<S> {
        let passing = self.passing_hits(path, body)?;
        if passing.is_empty() {
            return Ok(passing);
        }
        if scope.len() == 1 {
            return Ok(members);
        }
        self.spend(passing.cost())?;
        let (state_hits, mut ancestors) = (self.event.state_hits, S::default());
        for hit in passing
            .members()
            .map(|hit| state_hits.hits(path.state)[hit])
        {
            self.ancestors_in(path, hit, scope)?
                .for_each(|ancestor| ancestors.insert(ancestor));
        }
        Ok(members.and(&ancestors))
    }

    /// The indexes in `scope` of the ancestors that `hit` belongs to. The climb is charged to the
    /// budget.
    #[inline]
    fn ancestors_in<'s>(
        &mut self,
        PathRef {
            hops, descendant, ..
        }: PathRef,
        hit: NodeIndex,
        scope: &'s [NodeIndex],
    ) -> Checked<impl Iterator<Item = usize> + use<'a, 's, S>> {
        let state_hits = self.event.state_hits;
        let levels = if descendant {
            state_hits.depth(hit)
        } else {
            hops.into()
        };
        self.spend(levels / LEVELS_PER_STEP)?;
        Ok(state_hits.ancestors_in(hit, hops, descendant, scope))
    }

    /// Like `exists`, for a body that calls the evaluator. It skips the hits whose ancestors are
    /// not in `members` or have already passed.
    fn exists_lazily(
        &mut self,
        path: PathRef,
        body: &[Op],
        scope: &[NodeIndex],
        members: S,
    ) -> Checked<S> {
        let hits = self.event.state_hits.hits(path.state);
        let (candidates, mut passing) = (self.below_members(path, scope, &members)?, S::default());
        if members.only_member().is_some() {
            let exists = self.any_passes(body, hits, &candidates)?;
            return Ok(if exists { members } else { passing });
        }
        let (together, singly) = split_after_paths(body);
        for hit in self.apply_all(together, hits, candidates)?.members() {
            let undecided: SmallVec<[usize; 4]> = self
                .ancestors_in(path, hits[hit], scope)?
                .filter(|ancestor| members.contains(*ancestor) && !passing.contains(*ancestor))
                .collect();
            if !undecided.is_empty() && !self.apply_all(singly, hits, S::single(hit))?.is_empty() {
                undecided
                    .into_iter()
                    .for_each(|ancestor| passing.insert(ancestor));
            }
        }
        Ok(passing)
    }

    /// The path's remaining hits that have an ancestor in `members`. If the scope is one node, all
    /// do.
    fn below_members(&mut self, path: PathRef, scope: &[NodeIndex], members: &S) -> Checked<S> {
        let hits = self.event.state_hits.hits(path.state);
        let candidates = self.search_path.members_at(path.narrowed_at, hits.len());
        if scope.len() == 1 {
            return Ok(candidates);
        }
        let mut below_members = S::default();
        for hit in candidates.members() {
            self.spend(1)?;
            let mut ancestors = self.ancestors_in(path, hits[hit], scope)?;
            if ancestors.any(|ancestor| members.contains(ancestor)) {
                below_members.insert(hit);
            }
        }
        Ok(below_members)
    }

    /// Whether any candidate passes `ops`. Batches grow geometrically: an early match saves most
    /// evaluations, and nested paths are still scanned only a few times.
    fn any_passes(&mut self, ops: &[Op], hits: &[NodeIndex], candidates: &S) -> Checked<bool> {
        let (mut candidates, mut size) = (candidates.members().peekable(), 1);
        let (together, singly) = split_after_paths(ops);
        while candidates.peek().is_some() {
            let mut batch = S::default();
            for hit in candidates.by_ref().take(size) {
                self.spend(1)?;
                batch.insert(hit);
            }
            for hit in self.apply_all(together, hits, batch)?.members() {
                if !self.apply_all(singly, hits, S::single(hit))?.is_empty() {
                    return Ok(true);
                }
            }
            size *= BATCH_GROWTH;
        }
        Ok(false)
    }

    fn evaluate(&mut self, expr: ExprId, scope: &[NodeIndex], members: S) -> Checked<S> {
        let expression = &self.event.catalog.expressions[expr];
        let environment = Environment {
            steps: self.steps_left,
            ..self.event.environment
        };
        let mut evaluator = Evaluator::new(environment, expression.strict);
        let mut passing = S::default();
        for member in members.members() {
            if evaluator.boolean(&expression.expr, self.event.focus(scope[member]))? {
                passing.insert(member);
            }
        }
        self.steps_left = evaluator.steps_left();
        Ok(passing)
    }

    fn positional(&mut self, step: ExprId, scope: &[NodeIndex], members: S) -> Checked<S> {
        let mut passing = S::default();
        for member in members.members() {
            if self.field_values.is_selected(
                step,
                scope[member],
                &self.event,
                &mut self.steps_left,
            )? {
                passing.insert(member);
            }
        }
        Ok(passing)
    }
}

/// Splits `ops` after the last one that is or contains a path. A path scans all of its own hits
/// each time it runs, so only the second part is cheap enough to run hit by hit.
fn split_after_paths(ops: &[Op]) -> (&[Op], &[Op]) {
    let is_path = |op: &Op| matches!(op, Op::Exists { .. });
    let last = siblings(ops)
        .filter(|(_, op, body)| is_path(op) || body.iter().any(is_path))
        .last();
    ops.split_at(last.map_or(0, |(at, _, body)| at + 1 + body.len()))
}
