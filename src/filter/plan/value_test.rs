//! The tests of a value that the indexes support.

use crate::xpath::syntax::{Comparison, Expr, Function};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ValueTest<'a> {
    Text(&'a str),
    Prefix(&'a str),
    Keyword(&'a str),
    Number(f64),
    /// Some value is at least the first number, and some value is at most the second.
    Between(f64, f64),
}

impl<'a> ValueTest<'a> {
    pub fn of_text(function: Function, constant: &'a Expr) -> Option<Self> {
        match (function, constant) {
            (_, Expr::Literal(text)) if text.is_empty() => None,
            (Function::Contains, Expr::Literal(text)) => Some(Self::Keyword(text)),
            (Function::StartsWith, Expr::Literal(text)) => Some(Self::Prefix(text)),
            _ => None,
        }
    }

    /// For `!=` this returns the test for `=`, which the caller negates.
    pub fn of_number(comparison: Comparison, number: f64) -> Self {
        match comparison {
            Comparison::Equal | Comparison::NotEqual => Self::Number(number),
            Comparison::Less => Self::Between(f64::NEG_INFINITY, number.next_down()),
            Comparison::LessOrEqual => Self::Between(f64::NEG_INFINITY, number),
            Comparison::Greater => Self::Between(number.next_up(), f64::INFINITY),
            Comparison::GreaterOrEqual => Self::Between(number, f64::INFINITY),
        }
    }

    /// Whether the test fails where no node is selected. XPath reads the empty string there, while
    /// a field has no value at all.
    pub fn requires_a_node(self) -> bool {
        !matches!(self, Self::Text(""))
    }

    pub fn holds_for_zero(self) -> bool {
        match self {
            Self::Number(number) => number == 0.0,
            Self::Between(low, high) => low <= 0.0 && 0.0 <= high,
            Self::Text(_) | Self::Prefix(_) | Self::Keyword(_) => true,
        }
    }
}
