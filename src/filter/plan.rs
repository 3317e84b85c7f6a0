//! Turns an expression into an equivalent [`Condition`].

use std::borrow::Cow;

use super::condition::{Condition, Hop, Hops, Label, Source, Subject, Test};
use crate::xpath::syntax::{Axis, Comparison, Expr, Function, Number, Path, Start, Step, Type};
use crate::xpath::{XPath, read_number, read_time};

/// Steps further from the root are left to the evaluator, which has a budget.
const MAX_HOPS: usize = 32;

/// The condition that is true of the root of the events that `xpath` matches.
pub(super) fn plan(xpath: &XPath) -> Condition<'_> {
    match plan_apart(xpath) {
        (Some(guard), condition) => Condition::all([guard, condition]),
        (None, condition) => condition,
    }
}

/// The same, with its guard apart.
pub(super) fn plan_apart(xpath: &XPath) -> (Option<Condition<'_>>, Condition<'_>) {
    let planner = Planner {
        strict: xpath.is_strict(),
        depth: 0,
    };
    let condition = planner.truth(xpath.expr());
    let guard = (condition.uses_the_evaluator()).then(|| planner.guard(xpath.expr(), true));
    (guard, condition)
}

/// What is asked of the nodes at the end of a path.
#[derive(Clone, Copy)]
pub(super) struct Goal<'a> {
    pub test: Test<'a>,
    /// The test as it was written. `!=` asks for a node that fails the test for `=`.
    comparison: Comparison,
    constant: &'a Expr,
}

impl Goal<'_> {
    pub fn is_negated(self) -> bool {
        self.comparison == Comparison::NotEqual
    }
}

#[derive(Clone, Copy)]
pub(super) struct Planner {
    strict: bool,
    /// How many hops from the root the context is.
    depth: usize,
}

impl Planner {
    pub fn deeper(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }

    /// What `expr` tests against a constant, and how.
    pub fn question(self, expr: &Expr) -> Option<(&Expr, Goal<'_>)> {
        let of = |subject, comparison, constant| {
            Some((subject, self.goal(subject, comparison, constant)?))
        };
        match expr {
            Expr::Compare(left, comparison, right) => {
                of(left, *comparison, right).or_else(|| of(right, comparison.mirrored(), left))
            }
            Expr::Call(function, arguments) if let [subject, constant] = &arguments[..] => {
                let goal = Goal {
                    test: Test::of_text(*function, constant)?,
                    comparison: Comparison::Equal,
                    constant,
                };
                Some((subject, goal))
            }
            _ => None,
        }
    }

    pub fn truth<'a>(self, expr: &'a Expr) -> Condition<'a> {
        let planned = match expr {
            Expr::And(terms) => Some(Condition::all(terms.iter().map(|term| self.truth(term)))),
            Expr::Or(parts) | Expr::Union(parts) => {
                Some(Condition::any(parts.iter().map(|part| self.truth(part))))
            }
            Expr::Path(_) => self.steps_of(expr).map(|steps| self.along(steps, None)),
            Expr::Compare(..) => self
                .question(expr)
                .and_then(|(subject, goal)| self.comparison(subject, goal)),
            Expr::Call(..) if expr.result() == Type::String => {
                self.scalar(expr, Test::Text("")).map(Condition::negated)
            }
            Expr::Call(function, arguments) => self.call(*function, arguments),
            _ => None,
        };
        planned.unwrap_or_else(|| {
            let postponed = Condition::Postponed(Cow::Borrowed(expr));
            Condition::all([self.needs_of(expr), postponed])
        })
    }

    fn call<'a>(self, function: Function, arguments: &'a [Expr]) -> Option<Condition<'a>> {
        match (function, arguments) {
            (Function::True, []) => Some(Condition::TRUE),
            (Function::Boolean, [inner]) => Some(self.truth(inner)),
            (Function::Not, [inner]) => Some(self.truth(inner).negated()),
            (Function::Contains | Function::StartsWith, [_, Expr::Literal(text)])
                if text.is_empty() =>
            {
                Some(Condition::TRUE)
            }
            (_, [subject, constant]) => self.scalar(subject, Test::of_text(function, constant)?),
            _ => None,
        }
    }

    fn goal<'a>(
        self,
        subject: &Expr,
        comparison: Comparison,
        constant: &'a Expr,
    ) -> Option<Goal<'a>> {
        let test = match (subject.result(), constant) {
            (Type::Boolean, _) => return None,
            (Type::Nodes | Type::String, Expr::Literal(text)) if !comparison.is_ordering() => {
                Test::Text(text)
            }
            _ => Test::of_number(
                comparison,
                self.constant(constant)
                    .filter(|number| number.is_finite())?,
            ),
        };
        Some(Goal {
            test,
            comparison,
            constant,
        })
    }

    fn comparison<'a>(self, subject: &'a Expr, goal: Goal<'a>) -> Option<Condition<'a>> {
        match subject {
            Expr::Union(parts) => {
                let each = parts.iter().map(|part| self.comparison(part, goal));
                Some(Condition::any(each.collect::<Option<Vec<_>>>()?))
            }
            _ if let Some(steps) = self.steps_of(subject) => Some(self.along(steps, Some(goal))),
            _ if subject.result() == Type::Nodes => Some(Condition::all([
                self.tests_for_some(subject),
                self.computed_set(Cow::Borrowed(subject), goal),
            ])),
            _ if goal.is_negated() => self.scalar(subject, goal.test).map(Condition::negated),
            _ => self.scalar(subject, goal.test),
        }
    }

    pub fn constant(self, expr: &Expr) -> Option<f64> {
        match expr {
            Expr::Number(Number(number)) => Some(*number),
            Expr::Literal(text) => Some(read_number(text, self.strict)),
            Expr::Negate(operand) => Some(-self.constant(operand)?),
            Expr::Arithmetic(first, rest) => rest
                .iter()
                .try_fold(self.constant(first)?, |left, (operator, right)| {
                    Some(operator.apply(left, self.constant(right)?))
                }),
            Expr::Call(Function::Seconds, arguments) => match arguments.as_slice() {
                [Expr::Literal(text)] => Some(read_time(text)?.seconds()),
                _ => None,
            },
            _ => None,
        }
    }

    /// A test of the one value that an expression has as a string or a number.
    fn scalar<'a>(self, subject: &'a Expr, test: Test<'a>) -> Option<Condition<'a>> {
        let is_numeric = matches!(test, Test::Number(_) | Test::Between(..));
        let (function, argument) = match subject {
            Expr::Call(function, arguments) => (Some(*function), arguments.first()),
            _ => (None, Some(subject)),
        };
        let steps = argument.and_then(|argument| self.steps_of(argument));
        let only_converts = match function {
            None | Some(Function::String) => true,
            Some(Function::Number) => is_numeric,
            Some(_) => false,
        };
        if only_converts
            && test.needs_a_node()
            && let Some(hops) = steps.and_then(|steps| self.plain_hops(steps))
        {
            // Where there can be only one node, the field is the same as that of a comparison.
            let every = match hops.as_slice() {
                [] => true,
                [
                    Hop {
                        label: Label::Attribute(name),
                        ..
                    },
                ] => name.local.is_some(),
                _ => false,
            };
            return Some(Condition::Test(
                Subject {
                    source: Source::Hops(hops),
                    every,
                },
                test,
            ));
        }
        if !self.can_compute(subject) {
            return None;
        }
        let computed = Condition::computed(Cow::Borrowed(subject), test);
        Some(Condition::all([
            self.needs_of_value(subject, test),
            computed,
        ]))
    }

    fn computed_set<'a>(self, nodes: Cow<'a, Expr>, goal: Goal<'a>) -> Condition<'a> {
        if !goal.is_negated() && self.can_compute(&nodes) {
            return Condition::Test(
                Subject {
                    source: Source::Computed(nodes),
                    every: true,
                },
                goal.test,
            );
        }
        let (nodes, constant) = (
            Box::new(nodes.into_owned()),
            Box::new(goal.constant.clone()),
        );
        Condition::Postponed(Cow::Owned(Expr::Compare(nodes, goal.comparison, constant)))
    }

    /// Whether it is cheap enough to evaluate at every node of a state, candidate or not.
    pub fn can_compute(self, expr: &Expr) -> bool {
        self.depth == 0 || expr.stays_near()
    }

    /// The steps of a path that starts at the context.
    pub fn steps_of(self, expr: &Expr) -> Option<&[Step]> {
        match expr {
            Expr::Path(Path {
                start: Start::Context,
                steps,
            }) => Some(steps),
            Expr::Path(Path {
                start: Start::Root,
                steps,
            }) if self.depth == 0 => Some(steps),
            _ => None,
        }
    }

    /// The hops of steps that have no `//` and no predicate.
    pub fn plain_hops(self, steps: &[Step]) -> Option<Hops<'_>> {
        let mut hops = Hops::new();
        for step in steps {
            if !step.predicates.is_empty() || step.axis == Axis::Descendant {
                return None;
            }
            hops.push(Hop::of(step, false)?);
        }
        (self.depth + steps.len() <= MAX_HOPS).then_some(hops)
    }

    /// That the steps lead to a node, and one that meets the goal if there is any.
    pub fn along<'a>(mut self, mut steps: &'a [Step], goal: Option<Goal<'a>>) -> Condition<'a> {
        match goal {
            Some(goal) if !goal.is_negated() || steps.is_empty() => {
                if let Some(hops) = self.plain_hops(steps) {
                    let test = Condition::Test(
                        Subject {
                            source: Source::Hops(hops),
                            every: true,
                        },
                        goal.test,
                    );
                    return if goal.is_negated() {
                        test.negated()
                    } else {
                        test
                    };
                }
            }
            None if steps.is_empty() => return Condition::TRUE,
            _ => {}
        }
        // The root is a single node, so what lies between it and a node need not be kept track of.
        let from_root = self.depth == 0;
        let mut hops = Hops::new();
        while let Some((hop, step, rest)) = Hop::leading(steps)
            && self.depth < MAX_HOPS
            && (hops.is_empty() || from_root || !hop.deep)
            && (hops.is_empty()
                || goal.is_none_or(Goal::is_negated)
                || self.plain_hops(steps).is_none())
        {
            hops.push(hop);
            self.depth += 1;
            steps = rest;
            if !step.predicates.is_empty() {
                return self
                    .predicates_and(step, self.along(rest, goal))
                    .beyond(hops);
            }
        }
        if !hops.is_empty() {
            return self.along(steps, goal).beyond(hops);
        }
        let rest = Cow::Owned(Expr::Path(Path {
            start: Start::Context,
            steps: steps.to_vec(),
        }));
        match goal {
            Some(goal) => self.computed_set(rest, goal),
            None => Condition::Postponed(rest),
        }
    }

    /// Every predicate that depends on no position is true of each node that the step selects.
    fn predicates_and<'a>(self, step: &'a Step, rest: Condition<'a>) -> Condition<'a> {
        let Some(last) = step.predicates.iter().rposition(Expr::is_positional) else {
            return match (step.predicates.as_slice(), rest) {
                ([only], Condition::All(none)) if none.is_empty() => self.truth(only),
                (all, rest) => Condition::all(all.iter().map(|one| self.truth(one)).chain([rest])),
            };
        };
        let mut placed = step.clone();
        placed.predicates.truncate(last + 1);
        let among = Condition::Among(Expr::Path(Path {
            start: Start::Context,
            steps: vec![placed],
        }));
        let unplaced = step.predicates.iter().filter(|one| !one.is_positional());
        Condition::all(unplaced.map(|one| self.truth(one)).chain([among, rest]))
    }
}
