//! The result of a poll or push.

use crate::model::Time;
use crate::xml::Event;

/// The events of one poll or push.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    /// One event for each key, in order of first appearance.
    pub events: Vec<Published>,
    pub refused: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// The source has a backlog, and should be polled again at once.
    // RENAME has_backlog
    pub more: bool,
}

#[derive(Clone, Debug, PartialEq)]
// RENAME ViewEvent
pub(crate) struct Published {
    pub event: Event,
    /// The newest `time` among the event's payloads, clamped to the present.
    pub time: Option<Time>,
    /// `time` is the present, because the payload's time was unreadable or in the future.
    pub time_is_assumed: bool,
}

/// A payload or event that was left out of an otherwise good view.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub key: Option<String>,
    pub reason: String,
}
