//! Quality of information: subscribers say what data they need, and the service finds that it
//! holds, adapts until it does, or says why not. No I/O; time is an argument.
//!
//! | Part | Job |
//! |---|---|
//! | `registry` | Registry: each type's sources, subscriptions and demand |
//! | `monitor` | ResourceMonitor: monitorlets measure, watchdogs ask for renegotiation |
//! | `balancer` | Matcher, Solver and Guard: what can be satisfied, and at which source |
//! | `coordinator` | ReactionCoordinator: decisions to actions, with log and rollback |
//! | `mechanisms` | MechanismsRepository: the four actions |
//!
//! # What the service feeds the [`Controller`]
//!
//! A `handle_*` only takes note. Work on views and notices does not depend on the number of
//! expectations.
//!
//! | When | Call |
//! |---|---|
//! | Reading the configuration; adding a source | [`Settings::check`], [`Terms::check`] |
//! | Before saving a subscription | [`Settings::check_expectations`] |
//! | A source starts or is edited; is removed | `handle_source`; `handle_source_gone` |
//! | A good view is committed | `handle_view` |
//! | A poll fails | `handle_failed_poll` |
//! | A source's status changes, or is not `ok` at the start | `handle_health` |
//! | A publisher declares its capabilities | `handle_declaration` |
//! | The federation has counted a type | `handle_global_state` |
//! | A subscription is saved, paused or resumed, or its owner's pace changes | `handle_subscription` |
//! | A subscription is deleted | `handle_subscription_gone` |
//! | A notice of a new event is sent (no reminder; less any `hold`) | `handle_notice_sent` |
//! | An [`Action`] could not be carried out | `handle_failure` |
//!
//! # What the service does for it
//!
//! Call `poll_effects` after any `handle_*` (once after many will do) and at `poll_deadline`. Carry
//! the [`Effect`]s out in order, and commit those of one call together, so that a change of state is
//! told exactly once.
//!
//! At the start, hand in every source with its last [`SourceRecord`] and every subscription that has
//! expectations with its last [`Standing`], all before the first `poll_effects`. That call repeats
//! the actions in force, without log entries or notices, so the service need not store them. States
//! stand until new measurements say otherwise.
//!
//! For pages and the API there are `expectations`, `satisfied_share`, `profiles`,
//! `required` and `dry_run`, and [`Settings::properties`].

mod balancer;
mod capability;
mod controller;
mod coordinator;
mod effect;
mod expectation;
mod mechanisms;
mod monitor;
mod property;
mod registry;
mod settings;
#[cfg(test)]
mod tests;
mod wording;

pub(crate) use capability::{Advice, Capability, Declaration, Declared, Mapping, Profile};
pub(crate) use controller::{Controller, Forecast};
pub(crate) use effect::{Adaptation, Effect, Outcome, Sample};
pub(crate) use expectation::{Cause, Expectation, Feedback, Reason, State};
pub(crate) use mechanisms::{Action, Excess, Mechanism, Pace, RateLimit};
pub(crate) use monitor::{Things, View};
pub(crate) use property::{Definition, GLOBAL_PROPERTIES, Range};
pub(crate) use registry::{Publisher, SourceRecord, Standing, Subscriber};
pub(crate) use settings::{Granularity, RateRange, Settings, Strategy, Terms};
pub(crate) use wording::{amount, figure};

/// Why input is refused: the place, then the cause.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    thiserror::Error
)]
#[error("{place}: {cause}")]
pub(crate) struct Invalid {
    pub place: String,
    pub cause: String,
}

impl Invalid {
    fn new(place: impl Into<String>, cause: impl Into<String>) -> Self {
        Self {
            place: place.into(),
            cause: cause.into(),
        }
    }
}
