//! The logic of the subscription builder, which lets people subscribe without knowing XPath.
//!
//! - [`fields`] infers an event type's fields and typical values from sample events.
//! - [`form`] converts between XPath and conditions that a page can show as menus.
//! - [`diagnosis`] explains why an expression matches nothing, and questions unlikely values.
//! - [`mod@outline`] shows an event as a tree, with the matching nodes highlighted.
//! - [`search`] finds events by words in their values.

mod diagnosis;
mod fields;
pub(crate) mod form;
pub(crate) mod levels;
mod outline;
pub(crate) mod path;
pub(crate) mod recovery;
mod search;
#[cfg(test)]
mod testing;
mod text;

pub(crate) use diagnosis::{Analyzer, Diagnosis, MatchCounts, Question, questions};
pub(crate) use fields::{Field, FieldKind, Fields};
pub(crate) use form::{Condition, Group, Join, MATCH_ALL, MAX_DEPTH, Operands, Part, Test, UNITS};
pub(crate) use outline::{Outline, outline};
pub(crate) use search::WordSearch;
pub(crate) use text::shortened;
