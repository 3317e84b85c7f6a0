//! Recognizes the operands of comparisons and calls: constants, times and durations.

use super::operator::{Test, UNITS};
use super::parts::{Reading, finite};
use crate::xpath::syntax::{Comparison, Expr, Function, Operator};

pub(super) fn constant_comparison(
    comparison: Comparison,
    other: &Expr,
) -> Option<(Test, Reading, Vec<String>)> {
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

/// Recognizes a comparison of `seconds(time)` with `now()`. Returns `time`, the test and its
/// duration.
pub(super) fn time_comparison<'a>(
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

/// Reads a product of numbers as a count and a unit. The unit is the last factor if that is one of
/// [`UNITS`], otherwise the largest unit that divides the product.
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
pub(super) fn normalize_space_argument(expr: &Expr) -> Option<&Expr> {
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

/// A constant string that fits a one-line input.
pub(super) fn text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Literal(text) if !text.contains(['\n', '\r']) => Some(text.to_string()),
        Expr::Call(Function::Concat, pieces) => pieces.iter().map(text).collect(),
        _ => None,
    }
}
