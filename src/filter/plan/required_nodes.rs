//! Finds the node-sets without which an expression is false.
//!
//! `sum(Disk[@Mount = '/x']/@Used) div 2 > 9` is false if there is no such disk. So the index on
//! `@Mount` can rule the subscription out before its value is computed.

use std::iter::once;

use super::constant_test::as_constant_test;
use super::value_test::ValueTest;
use crate::xpath::syntax::{Comparison, Expr, Function, Operator, Type};

/// The value of an expression when a node-set in it is empty.
#[derive(Clone, Copy, PartialEq)]
enum EmptyValue {
    Text,
    NaN,
    ZeroOrNaN,
}

impl EmptyValue {
    fn as_number(self) -> Self {
        match self {
            Self::Text => Self::NaN,
            number => number,
        }
    }

    fn fails(self, test: ValueTest) -> bool {
        match self {
            Self::Text => test.requires_a_node(),
            Self::NaN => !matches!(
                test,
                ValueTest::Text(_) | ValueTest::Prefix(_) | ValueTest::Keyword(_)
            ),
            Self::ZeroOrNaN => !test.holds_for_zero(),
        }
    }
}

/// The node-sets whose emptiness fixes the value of `expr`, each with that value.
fn empty_values(expr: &Expr) -> Vec<(&Expr, EmptyValue)> {
    use Function::*;
    let as_numbers =
        |inner| (empty_values(inner).into_iter()).map(|(nodes, value)| (nodes, value.as_number()));
    let of_text = |inner, result| {
        let texts =
            (empty_values(inner).into_iter()).filter(|(_, value)| *value == EmptyValue::Text);
        texts.map(|(nodes, _)| (nodes, result)).collect()
    };
    match expr {
        Expr::Path(_) | Expr::Union(_) => vec![(expr, EmptyValue::Text)],
        Expr::Negate(inner) => as_numbers(inner).collect(),
        Expr::Arithmetic(first, rest) => {
            let is_sum = matches!(rest.first(), Some((Operator::Add | Operator::Subtract, _)));
            let rest = rest.iter().map(|(operator, operand)| (*operator, operand));
            let each = once((Operator::Multiply, &**first)).chain(rest);
            each.flat_map(|(operator, operand)| {
                let is_factor = !is_sum && operator == Operator::Multiply;
                as_numbers(operand).filter(move |(_, value)| *value == EmptyValue::NaN || is_factor)
            })
            .collect()
        }
        Expr::Call(function, arguments) if let Some(first) = arguments.first() => match function {
            Count | Sum => vec![(first, EmptyValue::ZeroOrNaN)],
            Number | Round | Floor | Ceiling => as_numbers(first).collect(),
            StringLength => of_text(first, EmptyValue::ZeroOrNaN),
            Seconds => of_text(first, EmptyValue::NaN),
            String | NormalizeSpace | Translate | Substring | SubstringBefore | SubstringAfter
            | Name | LocalName | NamespaceUri => of_text(first, EmptyValue::Text),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The node-sets that must not be empty for `subject` to pass `test`.
pub(crate) fn required_for_test<'a>(
    subject: &'a Expr,
    test: ValueTest,
) -> impl Iterator<Item = &'a Expr> {
    (empty_values(subject).into_iter())
        .filter_map(move |(nodes, value)| value.fails(test).then_some(nodes))
}

/// The node-sets that must not be empty for `expr` to be true.
pub(crate) fn required_nodes(strict: bool, expr: &Expr) -> Vec<&Expr> {
    let nodes_of = |(nodes, _)| nodes;
    match (expr, as_constant_test(strict, expr)) {
        (_, Some((subject, constant_test)))
            if !constant_test.is_negated() && subject.result() != Type::Nodes =>
        {
            required_for_test(subject, constant_test.test).collect()
        }
        (Expr::Compare(left, comparison, right), _) => {
            let types = [left.result(), right.result()];
            let is_numeric = comparison.is_ordering() || types.contains(&Type::Number);
            let fails_for_nan = is_numeric && *comparison != Comparison::NotEqual;
            let sides = [left, right].into_iter();
            let sides = sides.filter(|_| !types.contains(&Type::Boolean));
            let required = sides.flat_map(|side| {
                empty_values(side).into_iter().filter(|(_, value)| {
                    side.result() == Type::Nodes || fails_for_nan && *value != EmptyValue::ZeroOrNaN
                })
            });
            required.map(nodes_of).collect()
        }
        (_, Some((subject, _))) => vec![subject],
        _ => empty_values(expr).into_iter().map(nodes_of).collect(),
    }
}
