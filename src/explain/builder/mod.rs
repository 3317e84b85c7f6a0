//! What lets someone who knows no XPath subscribe: the fields of events, an expression as a form,
//! why an expression matches nothing, and an event as readable lines.

mod diagnosis;
mod fields;
mod form;
mod outline;
pub(crate) mod path;
mod recovery;
mod search;
#[cfg(test)]
mod testing;

pub(crate) use diagnosis::{Diagnosis, Probe, Tally};
pub(crate) use fields::{Field, Fields, Kind};
pub(crate) use form::{Condition, DEEPEST, Group, Join, Part, Takes, Test, UNITS};
pub(crate) use outline::{Outline, outline};
pub(crate) use search::Search;

/// `text` in at most `most` characters and an ellipsis.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
