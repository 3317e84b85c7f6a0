//! Translates an expression to an equivalent [`Condition`].

use std::borrow::Cow;

use super::condition::{Condition, Hop, HopLabel, Hops, TestSubject, ValueSource};
use super::constant_test::{ConstantTest, as_constant_test, constant_value};
use super::required_nodes::{required_for_test, required_nodes};
use super::value_test::ValueTest;
use crate::xpath::syntax::{Axis, Comparison, Expr, Function, Operator, Path, Start, Step, Type};

/// Steps further from the root are left to the evaluator, which has a budget.
const MAX_HOPS: usize = 32;
/// Up to this many seconds from now, floating-point rounding stays far below one second.
const MAX_TIME_OFFSET: f64 = 1e12;

#[derive(Clone, Copy)]
pub(crate) struct Planner {
    pub strict: bool,
    /// The number of hops from the root to the context.
    depth: usize,
}

impl Planner {
    pub fn at_root(strict: bool) -> Self {
        Self { strict, depth: 0 }
    }

    pub fn deeper(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }

    pub fn condition<'a>(self, expr: &'a Expr) -> Condition<'a> {
        let planned = match expr {
            Expr::And(terms) => Some(Condition::all(
                terms.iter().map(|term| self.condition(term)),
            )),
            Expr::Or(parts) | Expr::Union(parts) => Some(Condition::any(
                parts.iter().map(|part| self.condition(part)),
            )),
            Expr::Path(_) => self
                .steps_of(expr)
                .map(|steps| self.path_condition(steps, None)),
            Expr::Compare(..) => as_constant_test(self.strict, expr)
                .and_then(|(subject, constant_test)| self.comparison(subject, constant_test)),
            Expr::Call(..) if expr.result() == Type::String => self
                .scalar(expr, ValueTest::Text(""))
                .map(Condition::negated),
            Expr::Call(function, arguments) => self.call(*function, arguments),
            _ => None,
        };
        planned.unwrap_or_else(|| {
            let postponed = Condition::Postponed(Cow::Borrowed(expr));
            Condition::all([self.implied_by(expr), postponed])
        })
    }

    fn call<'a>(self, function: Function, arguments: &'a [Expr]) -> Option<Condition<'a>> {
        match (function, arguments) {
            (Function::True, []) => Some(Condition::TRUE),
            (Function::Boolean, [inner]) => Some(self.condition(inner)),
            (Function::Not, [inner]) => Some(self.condition(inner).negated()),
            (Function::Contains | Function::StartsWith, [_, Expr::Literal(text)])
                if text.is_empty() =>
            {
                Some(Condition::TRUE)
            }
            (_, [subject, constant]) => {
                self.scalar(subject, ValueTest::of_text(function, constant)?)
            }
            _ => None,
        }
    }

    fn comparison<'a>(
        self,
        subject: &'a Expr,
        constant_test: ConstantTest<'a>,
    ) -> Option<Condition<'a>> {
        match subject {
            Expr::Union(parts) => {
                let each = parts
                    .iter()
                    .map(|part| self.comparison(part, constant_test));
                Some(Condition::any(each.collect::<Option<Vec<_>>>()?))
            }
            _ if let Some(steps) = self.steps_of(subject) => {
                Some(self.path_condition(steps, Some(constant_test)))
            }
            _ if subject.result() == Type::Nodes => Some(Condition::all([
                self.implied_by_nodes(subject),
                self.computed_set(Cow::Borrowed(subject), constant_test),
            ])),
            _ if constant_test.is_negated() => self
                .scalar(subject, constant_test.test)
                .map(Condition::negated),
            _ => self.scalar(subject, constant_test.test),
        }
    }

    /// Plans a test of the single string or number that `subject` evaluates to.
    fn scalar<'a>(self, subject: &'a Expr, test: ValueTest<'a>) -> Option<Condition<'a>> {
        let is_numeric = matches!(test, ValueTest::Number(_) | ValueTest::Between(..));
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
            && test.requires_a_node()
            && let Some(hops) = steps.and_then(|steps| self.plain_hops(steps))
        {
            // If the path selects at most one node, share the field that a comparison would use.
            let every = match hops.as_slice() {
                [] => true,
                [
                    Hop {
                        label: HopLabel::Attribute(name),
                        ..
                    },
                ] => name.local.is_some(),
                _ => false,
            };
            return Some(Condition::Test(
                TestSubject {
                    source: ValueSource::Hops(hops),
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
            self.implied_by_value(subject, test),
            computed,
        ]))
    }

    fn computed_set<'a>(
        self,
        nodes: Cow<'a, Expr>,
        constant_test: ConstantTest<'a>,
    ) -> Condition<'a> {
        if !constant_test.is_negated() && self.can_compute(&nodes) {
            return Condition::Test(
                TestSubject {
                    source: ValueSource::Computed(nodes),
                    every: true,
                },
                constant_test.test,
            );
        }
        let (nodes, constant) = (
            Box::new(nodes.into_owned()),
            Box::new(constant_test.constant.clone()),
        );
        Condition::Postponed(Cow::Owned(Expr::Compare(
            nodes,
            constant_test.comparison,
            constant,
        )))
    }

    /// Whether `expr` is cheap enough to evaluate at every hit of a state, candidate or not.
    fn can_compute(self, expr: &Expr) -> bool {
        self.depth == 0 || expr.is_local()
    }

    /// The steps of a path that starts at the context.
    fn steps_of(self, expr: &Expr) -> Option<&[Step]> {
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

    /// Converts steps to hops, if they have no `//` and no predicate.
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

    /// The condition that `steps` select a node, which must pass `constant_test` if there is one.
    pub fn path_condition<'a>(
        mut self,
        mut steps: &'a [Step],
        constant_test: Option<ConstantTest<'a>>,
    ) -> Condition<'a> {
        match constant_test {
            Some(constant_test) if !constant_test.is_negated() || steps.is_empty() => {
                if let Some(hops) = self.plain_hops(steps) {
                    let test = Condition::Test(
                        TestSubject {
                            source: ValueSource::Hops(hops),
                            every: true,
                        },
                        constant_test.test,
                    );
                    return if constant_test.is_negated() {
                        test.negated()
                    } else {
                        test
                    };
                }
            }
            None if steps.is_empty() => return Condition::TRUE,
            _ => {}
        }
        // The root is a single node, so a path from it may have descendant hops anywhere: no
        // ancestor needs to be identified.
        let from_root = self.depth == 0;
        let mut hops = Hops::new();
        while let Some((hop, step, rest)) = Hop::leading(steps)
            && self.depth < MAX_HOPS
            && (hops.is_empty() || from_root || !hop.descendant)
            && (hops.is_empty()
                || constant_test.is_none_or(ConstantTest::is_negated)
                || self.plain_hops(steps).is_none())
        {
            hops.push(hop);
            self.depth += 1;
            steps = rest;
            if !step.predicates.is_empty() {
                return self
                    .step_condition(step, self.path_condition(rest, constant_test))
                    .at_path(hops);
            }
        }
        if !hops.is_empty() {
            return self.path_condition(steps, constant_test).at_path(hops);
        }
        let rest = Cow::Owned(Expr::Path(Path {
            start: Start::Context,
            steps: steps.to_vec(),
        }));
        match constant_test {
            Some(constant_test) => self.computed_set(rest, constant_test),
            None => Condition::Postponed(rest),
        }
    }

    /// The condition for a step's predicates and `rest`. Those that use no position hold for every
    /// selected node, so they are indexed even next to positional ones.
    fn step_condition<'a>(self, step: &'a Step, rest: Condition<'a>) -> Condition<'a> {
        let Some(last) = step.predicates.iter().rposition(Expr::is_positional) else {
            return match (step.predicates.as_slice(), rest) {
                ([only], Condition::All(none)) if none.is_empty() => self.condition(only),
                (all, rest) => {
                    Condition::all(all.iter().map(|one| self.condition(one)).chain([rest]))
                }
            };
        };
        let mut positional = step.clone();
        positional.predicates.truncate(last + 1);
        let among = Condition::Positional(Expr::Path(Path {
            start: Start::Context,
            steps: vec![positional],
        }));
        let position_free = step.predicates.iter().filter(|one| !one.is_positional());
        Condition::all(
            position_free
                .map(|one| self.condition(one))
                .chain([among, rest]),
        )
    }

    /// The indexed tests that `expr` implies.
    fn implied_by(self, expr: &Expr) -> Condition<'_> {
        let required = required_nodes(self.strict, expr).into_iter();
        let of_time = match expr {
            Expr::Compare(left, comparison, right) => self
                .distance_from_now(left, *comparison, right)
                .or_else(|| self.distance_from_now(right, comparison.mirrored(), left)),
            _ => None,
        };
        Condition::all(
            required
                .map(|nodes| self.implied_by_nodes(nodes))
                .chain(of_time),
        )
    }

    /// What must hold for a computed value to pass `test`. Bare paths are kept too, since they save
    /// the computation on events without them.
    fn implied_by_value<'a>(self, subject: &'a Expr, test: ValueTest) -> Condition<'a> {
        Condition::all(required_for_test(subject, test).map(|nodes| {
            match self
                .steps_of(nodes)
                .map(|steps| (steps, self.path_condition(steps, None)))
            {
                Some(([only], _)) if only.is_bare_attribute() => Condition::TRUE,
                Some((_, path)) if path.is_postponed() => path.implied_tests(),
                Some((_, path)) => path,
                None => self.implied_by_nodes(nodes),
            }
        }))
    }

    /// The indexed tests that hold if `nodes` is not empty.
    fn implied_by_nodes(self, nodes: &Expr) -> Condition<'_> {
        let condition = match nodes {
            Expr::Union(parts) => {
                Condition::any(parts.iter().map(|one| self.implied_by_nodes(one)))
            }
            Expr::Path(Path {
                start: Start::Nodes(before, _),
                ..
            }) => self.implied_by_nodes(before),
            _ => (self.steps_of(nodes))
                .map_or(Condition::TRUE, |steps| self.path_condition(steps, None)),
        };
        condition.implied_tests()
    }

    /// `time < now() - 60` implies a threshold on `time - now()`, with a margin of one second for
    /// rounding.
    fn distance_from_now<'a>(
        self,
        time: &'a Expr,
        comparison: Comparison,
        bound: &Expr,
    ) -> Option<Condition<'a>> {
        let now = Expr::Call(Function::Now, Vec::new());
        let offset = match bound {
            Expr::Arithmetic(first, rest) if **first == now => match &rest[..] {
                [(sign @ (Operator::Add | Operator::Subtract), seconds)] => {
                    sign.apply(0.0, constant_value(self.strict, seconds)?)
                }
                _ => return None,
            },
            _ => (*bound == now).then_some(0.0)?,
        };
        let margin = match comparison {
            Comparison::Less | Comparison::LessOrEqual => 1.0,
            Comparison::Greater | Comparison::GreaterOrEqual => -1.0,
            Comparison::Equal | Comparison::NotEqual => return None,
        };
        let test = ValueTest::of_number(comparison, offset + margin);
        let is_near = |time| {
            let distance = Expr::Arithmetic(Box::new(time), vec![(Operator::Subtract, now)]);
            (offset.abs() < MAX_TIME_OFFSET)
                .then(|| Condition::computed(Cow::Owned(distance), test))
        };
        match time.result() {
            Type::Nodes => {
                let hops = self.plain_hops(self.steps_of(time)?)?;
                Some(is_near(Expr::CONTEXT)?.at_path(hops))
            }
            Type::Number | Type::String if self.can_compute(time) => is_near(time.clone()),
            _ => None,
        }
    }
}
