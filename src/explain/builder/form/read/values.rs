//! The comparisons and calls that are tests of the form.

use super::{Reader, condition, is_one_node};
use crate::explain::builder::form::{Part, Reading, Test, UNITS, finite};
use crate::xpath::syntax::{Comparison, Expr, Function, Operator};

impl Reader<'_> {
    pub(super) fn test(&self, expr: &Expr, scope: &str) -> Option<Part> {
        match expr {
            Expr::Compare(left, comparison, right) => self
                .comparison(left, *comparison, right, scope)
                .or_else(|| self.comparison(right, comparison.mirrored(), left, scope)),
            Expr::Call(function @ (Function::Contains | Function::StartsWith), arguments) => {
                let [subject, wanted] = arguments.as_slice() else {
                    return None;
                };
                let wanted = text(wanted).filter(|wanted| !wanted.is_empty())?;
                let (subject, test, reading) = match (function, untrimmed(subject)) {
                    (Function::Contains, _) => (subject, Test::Contains, Reading::Exact),
                    (_, Some(inner)) => (inner, Test::StartsWith, Reading::Trimmed),
                    (_, None) => (subject, Test::StartsWith, Reading::Exact),
                };
                let field = self.first(subject, scope)?;
                Some(condition(&field, test, reading, vec![wanted]))
            }
            _ => None,
        }
    }

    fn comparison(
        &self,
        subject: &Expr,
        comparison: Comparison,
        other: &Expr,
        scope: &str,
    ) -> Option<Part> {
        if let Some((time, test, values)) = with_the_clock(subject, comparison, other) {
            let field = self.first(time, scope)?;
            return Some(condition(&field, test, Reading::Exact, values));
        }
        let (test, reading, values) = with_a_constant(comparison, other)?;
        if let Expr::Path(path) = subject {
            let ending = |field: &str| Some(condition(field, test, reading, values.clone()));
            return self.along(path, scope, &ending);
        }
        let field = self.first(untrimmed(subject)?, scope)?;
        // The function makes an empty text of an absent field, which then differs from all others.
        let is_same = matches!(test, Test::Is | Test::NotEmpty) || field == scope;
        (reading == Reading::Exact && is_same)
            .then(|| condition(&field, test, Reading::Trimmed, values))
    }

    /// The field of a path whose first node is its only one.
    fn first(&self, subject: &Expr, scope: &str) -> Option<String> {
        let Part::Condition(found) = self.part(subject, scope)? else {
            return None;
        };
        let is_plain = matches!(subject, Expr::Path(path)
            if path.steps.iter().all(|step| step.predicates.is_empty()));
        let is_only = is_one_node(scope, &found.field) || self.fields.is_only(scope, &found.field);
        (is_plain && is_only).then_some(found.field)
    }
}

fn with_a_constant(comparison: Comparison, other: &Expr) -> Option<(Test, Reading, Vec<String>)> {
    let test = match comparison {
        Comparison::Equal => Test::Is,
        Comparison::NotEqual => Test::IsNot,
        Comparison::Less => Test::Below,
        Comparison::LessOrEqual => Test::AtMost,
        Comparison::Greater => Test::Above,
        Comparison::GreaterOrEqual => Test::AtLeast,
    };
    if let Some(number) = number(other) {
        return Some((test, Reading::Number, vec![number.to_string()]));
    }
    let text = text(other)?;
    Some(match test {
        Test::Is if text.is_empty() => (Test::Empty, Reading::Exact, Vec::new()),
        Test::IsNot if text.is_empty() => (Test::NotEmpty, Reading::Exact, Vec::new()),
        Test::Is | Test::IsNot => (test, Reading::Exact, vec![text]),
        _ => (test, Reading::Number, vec![finite(&text)?.to_string()]),
    })
}

/// The argument of `seconds()`, and the test with its duration.
fn with_the_clock<'a>(
    subject: &'a Expr,
    comparison: Comparison,
    other: &Expr,
) -> Option<(&'a Expr, Test, Vec<String>)> {
    let is_now = |expr: &Expr| matches!(expr, Expr::Call(Function::Now, _));
    let time = |expr: &'a Expr| match expr {
        Expr::Call(Function::Seconds, only) => only.first(),
        _ => None,
    };
    if is_now(other) {
        let test = match comparison {
            Comparison::Less => Test::OlderThan,
            Comparison::Greater => Test::NewerThan,
            _ => return None,
        };
        return Some((time(subject)?, test, vec!["0".into(), "seconds".into()]));
    }
    let (left, right) = operation(subject, Operator::Subtract)?;
    let (time, test) = match comparison {
        Comparison::Less if is_now(right) => (time(left)?, Test::DueWithin),
        Comparison::Less if is_now(left) => (time(right)?, Test::NewerThan),
        Comparison::Greater if is_now(left) => (time(right)?, Test::OlderThan),
        _ => return None,
    };
    let (count, unit) = duration(other)?;
    Some((time, test, vec![count.to_string(), unit.to_owned()]))
}

/// A product of numbers, in the unit that it names last, or else the largest that divides it.
fn duration(expr: &Expr) -> Option<(f64, &'static str)> {
    if let Some((count, unit)) = operation(expr, Operator::Multiply)
        && let Some((name, _)) = UNITS.iter().find(|u| number(unit) == Some(u.1.into()))
    {
        return Some((number(count)?, name));
    }
    let seconds = match expr {
        Expr::Arithmetic(first, rest) => {
            let times = |product: f64, (operator, factor): &(Operator, Expr)| {
                (*operator == Operator::Multiply).then_some(product * number(factor)?)
            };
            rest.iter().try_fold(number(first)?, times)?
        }
        _ => number(expr)?,
    };
    let divides = |(_, unit): &(&str, u32)| seconds != 0.0 && seconds % f64::from(*unit) == 0.0;
    let (name, unit) = UNITS.into_iter().find(divides).unwrap_or(("seconds", 1));
    seconds
        .is_finite()
        .then_some((seconds / f64::from(unit), name))
}

fn operation(expr: &Expr, wanted: Operator) -> Option<(&Expr, &Expr)> {
    match expr {
        Expr::Arithmetic(left, rest) => match rest.as_slice() {
            [(operator, right)] if *operator == wanted => Some((left, right)),
            _ => None,
        },
        _ => None,
    }
}

/// The argument of `normalize-space()`.
fn untrimmed(expr: &Expr) -> Option<&Expr> {
    static CONTEXT: Expr = Expr::CONTEXT;
    match expr {
        Expr::Call(Function::NormalizeSpace, only) => Some(only.first().unwrap_or(&CONTEXT)),
        _ => None,
    }
}

fn number(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Number(number) if number.0.is_finite() => Some(number.0 + 0.0),
        _ => None,
    }
}

/// A constant text that a one-line input can hold.
fn text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Literal(text) if !text.contains(['\n', '\r']) => Some(text.to_string()),
        Expr::Call(Function::Concat, pieces) => pieces.iter().map(text).collect(),
        _ => None,
    }
}
