//! Indexed conditions that stand guard before the evaluator.
//!
//! The NFA follows a path only downwards, and not through `(a | b)`. But wherever a path has gone
//! before, the nodes of its next named step are somewhere in the event: `//Load[../Name = 'a']` can't
//! match without `//Name = 'a'`.

use std::borrow::Cow;

use super::condition::{Condition, Hop, Hops, Label};
use super::needs::vital_to;
use super::plan::{Goal, Planner};
use crate::xpath::syntax::{Axis, Expr, Function, NodeTest, Path, Start, Step, Type};

/// Each has a copy of the predicates that follow the union.
const MAX_ALTERNATIVES: usize = 8;

/// What one of the nodes at the end of a path must meet.
#[derive(Clone, Copy)]
enum End<'a, 'f> {
    Anything,
    Meets(Goal<'a>),
    /// The value of this function of `.` meets it.
    Gives(&'f Expr, Goal<'a>),
}

impl Planner {
    /// What must be true of the root if `expr` is true of some node. `self` is the root's planner.
    pub(super) fn guard<'a>(self, expr: &'a Expr, is_at_root: bool) -> Condition<'a> {
        let each = |parts: &'a [Expr]| parts.iter().map(move |part| self.guard(part, is_at_root));
        let of_nodes = |nodes, end: End<'a, '_>| self.guard_of_nodes(nodes, end, is_at_root);
        match (expr, self.question(expr)) {
            (Expr::And(terms) | Expr::Call(Function::Boolean, terms), _) => {
                Condition::all(each(terms))
            }
            (Expr::Or(parts), _) => Condition::any(each(parts)).needed_tests(),
            (_, Some((nodes, goal))) if nodes.result() == Type::Nodes => {
                of_nodes(nodes, End::Meets(goal))
            }
            (_, Some((subject, goal)))
                if !goal.is_negated()
                    && let Some(nodes) = vital_to(subject, goal.test).next()
                    && let Some(function) = of_context(subject) =>
            {
                of_nodes(nodes, End::Gives(&function, goal))
            }
            _ => Condition::all(
                (self.vital_nodes(expr).into_iter()).map(|nodes| of_nodes(nodes, End::Anything)),
            ),
        }
    }

    fn guard_of_nodes<'a>(
        self,
        nodes: &'a Expr,
        end: End<'a, '_>,
        is_at_root: bool,
    ) -> Condition<'a> {
        match nodes {
            Expr::Union(parts) => {
                let each = (parts.iter()).map(|part| self.guard_of_nodes(part, end, is_at_root));
                Condition::any(each).needed_tests()
            }
            Expr::Path(path) => {
                let within = (path.predicates()).map(|predicate| self.guard(predicate, false));
                let before = match &path.start {
                    Start::Nodes(before, _) => {
                        self.guard_of_nodes(before, End::Anything, is_at_root)
                    }
                    Start::Root | Start::Context => Condition::TRUE,
                };
                let is_computed = match end {
                    End::Anything => false,
                    End::Meets(goal) | End::Gives(_, goal) => {
                        !goal.is_negated() && nodes.stays_near()
                    }
                };
                let own = (!is_computed).then(|| self.guard_of_path(path, end, is_at_root));
                Condition::all(
                    within
                        .chain([before])
                        .chain(own.map(Condition::needed_tests)),
                )
            }
            _ => Condition::TRUE,
        }
    }

    fn guard_of_path<'a>(
        self,
        path: &'a Path,
        end: End<'a, '_>,
        is_at_root: bool,
    ) -> Condition<'a> {
        let steps = &path.steps;
        if let Some(turn) = steps.iter().rposition(|step| !step.axis.leads_down()) {
            let mut onward = &steps[turn..];
            while let [step, rest @ ..] = onward {
                if step.test != NodeTest::Node {
                    return self.anywhere(step, &[], rest, end);
                }
                onward = rest;
            }
            return Condition::TRUE;
        }
        match &path.start {
            Start::Root if !is_at_root => self.leading_to(steps, end),
            Start::Root | Start::Context => Condition::TRUE,
            Start::Nodes(nodes, predicates) => {
                let alternatives = match &**nodes {
                    Expr::Union(all) if all.len() <= MAX_ALTERNATIVES => all,
                    one => std::slice::from_ref(one),
                };
                Condition::any(alternatives.iter().map(|one| match one {
                    Expr::Path(Path { steps: before, .. }) if let Some(last) = before.last() => {
                        self.anywhere(last, predicates, steps, end)
                    }
                    _ => Condition::TRUE,
                }))
            }
        }
    }

    /// That some node of the event has the name of `step`, meets its predicates and `more`, and leads on.
    fn anywhere<'a>(
        self,
        step: &'a Step,
        more: &'a [Expr],
        rest: &'a [Step],
        end: End<'a, '_>,
    ) -> Condition<'a> {
        let Some(label) = Label::of(step).filter(|_| step.axis != Axis::Namespace) else {
            return Condition::TRUE;
        };
        let there = self.deeper();
        let predicates = step.predicates.iter().chain(more);
        let unplaced = predicates.filter(|predicate| !predicate.is_positional());
        let terms = unplaced.map(|predicate| there.truth(predicate));
        // To compute a value at every element could use up the budget of a cheap subscription.
        let is_any_element = matches!(label, Label::Element(name) if name.local.is_none());
        let terms = (terms.chain([there.leading_to(rest, end)]))
            .filter(|term| !(is_any_element && term.uses_the_evaluator()));
        Condition::all(terms).beyond(Hops::from_elem(Hop { deep: true, label }, 1))
    }

    fn leading_to<'a>(self, steps: &'a [Step], end: End<'a, '_>) -> Condition<'a> {
        match end {
            End::Meets(goal) => self.along(steps, Some(goal)),
            End::Gives(function, Goal { test, .. }) if let Some(hops) = self.plain_hops(steps) => {
                Condition::computed(Cow::Owned(function.clone()), test).beyond(hops)
            }
            End::Anything | End::Gives(..) => self.along(steps, None),
        }
    }
}

/// Calls around the first node of a set, with `.` in its place.
fn of_context(subject: &Expr) -> Option<Expr> {
    let is_constant = |argument: &Expr| matches!(argument, Expr::Literal(_) | Expr::Number(_));
    match subject {
        Expr::Path(_) | Expr::Union(_) => Some(Expr::CONTEXT),
        Expr::Call(Function::Count | Function::Sum, _) => None,
        Expr::Call(function, arguments) if let [first, rest @ ..] = &arguments[..] => {
            let first = of_context(first).filter(|_| rest.iter().all(is_constant))?;
            Some(Expr::Call(*function, [&[first], rest].concat()))
        }
        _ => None,
    }
}
