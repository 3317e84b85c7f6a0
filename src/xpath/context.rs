//! What parsing and evaluation take besides the expression.

use super::item::Item;
use crate::model::{Limits, Namespaces, Time};

/// The settings for parsing an expression.
#[derive(Clone, Copy)]
pub(crate) struct Dialect<'a> {
    pub namespaces: &'a Namespaces,
    /// Plain XPath 1.0, without the departures of docs/xpath.md.
    pub strict: bool,
    pub limits: &'a Limits,
}

/// What an evaluation needs besides the document.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Environment {
    pub now: Time,
    /// The budget of one expression: about one step for each node that it visits.
    pub steps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the expression takes more steps than allowed")]
pub(crate) struct OverBudget;

/// XPath's context: a node, its position, and the size of the set that a predicate is filtering.
#[derive(Clone, Copy)]
pub(crate) struct Focus<'a> {
    pub item: Item<'a>,
    pub position: usize,
    pub size: usize,
}

impl<'a> Focus<'a> {
    pub fn on(item: Item<'a>) -> Self {
        Self {
            item,
            position: 1,
            size: 1,
        }
    }
}
