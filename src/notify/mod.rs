//! Who is told what, and when, as pure decisions: state and the time go in, new state comes out.
//!
//! [`presence`] follows things as sources report them, [`health`] follows the sources, an
//! [`Incident`] follows one subscription and one thing, and [`gathering`] says when the notices
//! that wait for a channel become a report.

pub(crate) mod gathering;
pub(crate) mod health;
mod incident;
pub(crate) mod presence;
mod subscription;

pub(crate) use gathering::Profile;
pub(crate) use incident::{Acknowledgement, Ending, Incident, Observation, Phase, Telling};
pub(crate) use subscription::{Language, Repeat, Rule, Subscription};
