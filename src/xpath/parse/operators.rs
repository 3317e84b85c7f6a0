//! The binary operators and their precedence.

use super::scanner::Scanner;
use crate::xpath::syntax::{Comparison, Operator};

pub(super) const EQUALITIES: &[(&str, Comparison)] =
    &[("=", Comparison::Equal), ("!=", Comparison::NotEqual)];
pub(super) const ORDERINGS: &[(&str, Comparison)] = &[
    ("<=", Comparison::LessOrEqual),
    ("<", Comparison::Less),
    (">=", Comparison::GreaterOrEqual),
    (">", Comparison::Greater),
];
pub(super) const SUMS: &[(&str, Operator)] = &[("+", Operator::Add), ("-", Operator::Subtract)];
pub(super) const PRODUCTS: &[(&str, Operator)] = &[
    ("*", Operator::Multiply),
    ("div", Operator::Divide),
    ("mod", Operator::Modulo),
];

/// How tightly an operator binds its operands; later is tighter.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Precedence {
    Or,
    And,
    Equality,
    Ordering,
    Sum,
    Product,
    Operand,
}

/// The precedence of the next operator, if one comes next.
#[inline]
pub(super) fn next_precedence(mut scanner: Scanner) -> Option<Precedence> {
    let (token, precedence) = match scanner.peek_byte()? {
        b'=' => return Some(Precedence::Equality),
        b'<' | b'>' => return Some(Precedence::Ordering),
        b'+' | b'-' => return Some(Precedence::Sum),
        b'*' => return Some(Precedence::Product),
        b'!' => ("!=", Precedence::Equality),
        b'o' => ("or", Precedence::Or),
        b'a' => ("and", Precedence::And),
        b'd' => ("div", Precedence::Product),
        b'm' => ("mod", Precedence::Product),
        _ => return None,
    };
    scanner.eat(token).then_some(precedence)
}
