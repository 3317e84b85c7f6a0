//! Who is told what, and when, as pure decisions: state and the time go in, new state comes out.
//!
//! [`presence`] follows things as sources report them, [`health`] follows the sources, an
//! [`Incident`] follows one subscription and one thing, and [`gathering`] says when the notices
//! that wait for a channel become a report.

mod detail;
pub(crate) mod gathering;
pub(crate) mod health;
mod incident;
mod language;
pub(crate) mod presence;
mod recent;
mod rule;

pub(crate) use detail::{Acknowledged, Detail};
pub(crate) use gathering::{Frequency, Lane, Profile};
pub(crate) use incident::{
    Acknowledgement, Ending, Incident, Latest, Observation, Phase, Scene, Watched,
};
pub(crate) use language::Language;
pub(crate) use recent::Recent;
pub(crate) use rule::{Escalation, Flapping, OnGone, Repeat, Rule, Throttle};

/// The type of the events that tell of a thing's going.
pub(crate) const GONE_TYPE: &str = "Gone";

/// The `watch` that changes with anything in the event.
pub(crate) const WHOLE_EVENT: &str = "/";
