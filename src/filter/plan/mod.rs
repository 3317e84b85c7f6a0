//! Stage 1: splits an expression into what the indexes can decide, and a remainder.
//!
//! The result is an equivalent [`Condition`]. For `//Machine[Load > 4][Load > Cores]` it is:
//!
//! ```text
//! Exists //Machine                 a path, for the NFA
//!     Test       Load > 4          a value against a constant, for an index
//!     Postponed  Load > Cores      left to the XPath evaluator
//! ```
//!
//! The evaluator is slow, so the planner adds indexed tests that a postponed part implies. Those
//! on the same node come from [`required_nodes`], and those on the whole event form a
//! [guard](mod@guard).

mod case_folding;
mod condition;
mod constant_test;
mod guard;
mod planner;
mod required_nodes;
mod value_test;

use crate::xpath::XPath;
pub(super) use condition::{Condition, Hop, HopLabel, TestSubject, ValueSource};
use guard::guard;
use planner::Planner;
pub(super) use value_test::ValueTest;

/// The condition that holds at the root of exactly the events that `xpath` matches.
pub(crate) fn plan(xpath: &XPath) -> Condition<'_> {
    match plan_with_guard(xpath) {
        (Some(guard), condition) => Condition::all([guard, condition]),
        (None, condition) => condition,
    }
}

/// Like [`plan`], but returns the guard separately.
pub(crate) fn plan_with_guard(xpath: &XPath) -> (Option<Condition<'_>>, Condition<'_>) {
    let planner = Planner::at_root(xpath.is_strict());
    let condition = planner.condition(xpath.expr());
    let guard = (condition.uses_the_evaluator()).then(|| guard(planner, xpath.expr(), true));
    (guard, condition)
}

/// Whether an index can rule the subscription out, so that it is not evaluated on every event.
pub(crate) fn is_indexed(xpath: &XPath) -> bool {
    plan(xpath).is_indexed()
}
