//! Recognizes the tests that an index can decide: those of some subject against a constant.

use super::value_test::ValueTest;
use crate::xpath::syntax::{Comparison, Expr, Function, Number, Type};
use crate::xpath::{read_number, read_time};

/// A comparison with a constant, or a call of `contains` or `starts-with` with one.
#[derive(Clone, Copy)]
pub(crate) struct ConstantTest<'a> {
    pub test: ValueTest<'a>,
    /// The operator as written. With `!=`, `test` is the test for `=`, and a node must fail it.
    pub comparison: Comparison,
    pub constant: &'a Expr,
}

impl ConstantTest<'_> {
    pub fn is_negated(self) -> bool {
        self.comparison == Comparison::NotEqual
    }
}

/// Splits `expr` into a subject and a test against a constant, if it has that form.
pub(crate) fn as_constant_test(strict: bool, expr: &Expr) -> Option<(&Expr, ConstantTest<'_>)> {
    let of = |subject, comparison, constant| {
        Some((
            subject,
            comparison_test(strict, subject, comparison, constant)?,
        ))
    };
    match expr {
        Expr::Compare(left, comparison, right) => {
            of(left, *comparison, right).or_else(|| of(right, comparison.mirrored(), left))
        }
        Expr::Call(function, arguments) if let [subject, constant] = &arguments[..] => {
            let constant_test = ConstantTest {
                test: ValueTest::of_text(*function, constant)?,
                comparison: Comparison::Equal,
                constant,
            };
            Some((subject, constant_test))
        }
        _ => None,
    }
}

fn comparison_test<'a>(
    strict: bool,
    subject: &Expr,
    comparison: Comparison,
    constant: &'a Expr,
) -> Option<ConstantTest<'a>> {
    let test = match (subject.result(), constant) {
        (Type::Boolean, _) => return None,
        (Type::Nodes | Type::String, Expr::Literal(text)) if !comparison.is_ordering() => {
            ValueTest::Text(text)
        }
        _ => ValueTest::of_number(
            comparison,
            constant_value(strict, constant).filter(|number| number.is_finite())?,
        ),
    };
    Some(ConstantTest {
        test,
        comparison,
        constant,
    })
}

pub(crate) fn constant_value(strict: bool, expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Number(Number(number)) => Some(*number),
        Expr::Literal(text) => Some(read_number(text, strict)),
        Expr::Negate(operand) => Some(-constant_value(strict, operand)?),
        Expr::Arithmetic(first, rest) => rest
            .iter()
            .try_fold(constant_value(strict, first)?, |left, (operator, right)| {
                Some(operator.apply(left, constant_value(strict, right)?))
            }),
        Expr::Call(Function::Seconds, arguments) => match arguments.as_slice() {
            [Expr::Literal(text)] => Some(read_time(text)?.seconds()),
            _ => None,
        },
        _ => None,
    }
}
