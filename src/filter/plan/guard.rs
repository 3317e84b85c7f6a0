//! Guards: indexed conditions on the whole event that are tested before the evaluator runs.
//!
//! The NFA follows paths only downwards, and not through `(a | b)`. But whichever way a path goes,
//! the nodes of its named steps must be somewhere in the event. So `//Load[../Name = 'a']` gets the
//! guard `//Name = 'a'`.

use std::borrow::Cow;

use super::condition::{Condition, Hop, HopLabel, Hops};
use super::constant_test::{ConstantTest, as_constant_test};
use super::planner::Planner;
use super::required_nodes::{required_for_test, required_nodes};
use crate::xpath::syntax::{Axis, Expr, Function, NodeTest, Path, Start, Step, Type};

/// A larger union gets no guard, because each alternative copies the predicates that follow it.
const MAX_ALTERNATIVES: usize = 8;

/// What some node at the end of a path must satisfy.
#[derive(Clone, Copy)]
enum PathEnd<'a, 'f> {
    Anything,
    Passes(ConstantTest<'a>),
    /// This function of `.` passes the test.
    FunctionPasses(&'f Expr, ConstantTest<'a>),
}

/// A condition on the root that holds whenever `expr` is true of some node. `planner` is the
/// root's.
pub(crate) fn guard<'a>(planner: Planner, expr: &'a Expr, is_at_root: bool) -> Condition<'a> {
    let each = |parts: &'a [Expr]| {
        parts
            .iter()
            .map(move |part| guard(planner, part, is_at_root))
    };
    let of_nodes = |nodes, end: PathEnd<'a, '_>| guard_of_nodes(planner, nodes, end, is_at_root);
    match (expr, as_constant_test(planner.strict, expr)) {
        (Expr::And(terms) | Expr::Call(Function::Boolean, terms), _) => Condition::all(each(terms)),
        (Expr::Or(parts), _) => Condition::any(each(parts)).implied_tests(),
        (_, Some((nodes, constant_test))) if nodes.result() == Type::Nodes => {
            of_nodes(nodes, PathEnd::Passes(constant_test))
        }
        (_, Some((subject, constant_test)))
            if !constant_test.is_negated()
                && let Some(nodes) = required_for_test(subject, constant_test.test).next()
                && let Some(function) = of_context(subject) =>
        {
            of_nodes(nodes, PathEnd::FunctionPasses(&function, constant_test))
        }
        _ => Condition::all(
            (required_nodes(planner.strict, expr).into_iter())
                .map(|nodes| of_nodes(nodes, PathEnd::Anything)),
        ),
    }
}

fn guard_of_nodes<'a>(
    planner: Planner,
    nodes: &'a Expr,
    end: PathEnd<'a, '_>,
    is_at_root: bool,
) -> Condition<'a> {
    match nodes {
        Expr::Union(parts) => {
            let each = (parts.iter()).map(|part| guard_of_nodes(planner, part, end, is_at_root));
            Condition::any(each).implied_tests()
        }
        Expr::Path(path) => {
            let within = (path.predicates()).map(|predicate| guard(planner, predicate, false));
            let before = match &path.start {
                Start::Nodes(before, _) => {
                    guard_of_nodes(planner, before, PathEnd::Anything, is_at_root)
                }
                Start::Root | Start::Context => Condition::TRUE,
            };
            let is_computed = match end {
                PathEnd::Anything => false,
                PathEnd::Passes(constant_test) | PathEnd::FunctionPasses(_, constant_test) => {
                    !constant_test.is_negated() && nodes.is_local()
                }
            };
            let own = (!is_computed).then(|| guard_of_path(planner, path, end, is_at_root));
            Condition::all(
                within
                    .chain([before])
                    .chain(own.map(Condition::implied_tests)),
            )
        }
        _ => Condition::TRUE,
    }
}

fn guard_of_path<'a>(
    planner: Planner,
    path: &'a Path,
    end: PathEnd<'a, '_>,
    is_at_root: bool,
) -> Condition<'a> {
    let steps = &path.steps;
    if let Some(turn) = steps.iter().rposition(|step| !step.axis.leads_down()) {
        let mut remaining = &steps[turn..];
        while let [step, rest @ ..] = remaining {
            if step.test != NodeTest::Node {
                return anywhere(planner, step, &[], rest, end);
            }
            remaining = rest;
        }
        return Condition::TRUE;
    }
    match &path.start {
        Start::Root if !is_at_root => leading_to(planner, steps, end),
        Start::Root | Start::Context => Condition::TRUE,
        Start::Nodes(nodes, predicates) => {
            let alternatives = match &**nodes {
                Expr::Union(all) if all.len() <= MAX_ALTERNATIVES => all,
                one => std::slice::from_ref(one),
            };
            Condition::any(alternatives.iter().map(|one| match one {
                Expr::Path(Path { steps: before, .. }) if let Some(last) = before.last() => {
                    anywhere(planner, last, predicates, steps, end)
                }
                _ => Condition::TRUE,
            }))
        }
    }
}

/// The condition that some node of the event has the name of `step`, passes its predicates and
/// `more`, and has the path `rest` below it.
fn anywhere<'a>(
    planner: Planner,
    step: &'a Step,
    more: &'a [Expr],
    rest: &'a [Step],
    end: PathEnd<'a, '_>,
) -> Condition<'a> {
    let Some(label) = HopLabel::of(step).filter(|_| step.axis != Axis::Namespace) else {
        return Condition::TRUE;
    };
    let there = planner.deeper();
    let predicates = step.predicates.iter().chain(more);
    let position_free = predicates.filter(|predicate| !predicate.is_positional());
    let terms = position_free.map(|predicate| there.condition(predicate));
    // Computing a value at every element could use up the budget of a cheap subscription.
    let is_any_element = matches!(label, HopLabel::Element(name) if name.local.is_none());
    let terms = (terms.chain([leading_to(there, rest, end)]))
        .filter(|term| !(is_any_element && term.uses_the_evaluator()));
    Condition::all(terms).at_path(Hops::from_elem(
        Hop {
            descendant: true,
            label,
        },
        1,
    ))
}

fn leading_to<'a>(planner: Planner, steps: &'a [Step], end: PathEnd<'a, '_>) -> Condition<'a> {
    match end {
        PathEnd::Passes(constant_test) => planner.path_condition(steps, Some(constant_test)),
        PathEnd::FunctionPasses(function, ConstantTest { test, .. })
            if let Some(hops) = planner.plain_hops(steps) =>
        {
            Condition::computed(Cow::Owned(function.clone()), test).at_path(hops)
        }
        PathEnd::Anything | PathEnd::FunctionPasses(..) => planner.path_condition(steps, None),
    }
}

/// Replaces the path inside nested calls by `.`: `normalize-space(../a)` becomes
/// `normalize-space(.)`.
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
