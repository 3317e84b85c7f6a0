//! Quality of information (QoI): subscribers say what data they need, and the service confirms that
//! they get it, adapts until they do, or says why it cannot. This module does no I/O and reads no
//! clock.
//!
//! A subscriber's *expectation* requires a range for some *properties*. A source's *capabilities*
//! are its values of those properties. For example, a subscription requires `sampling_rate` of at
//! least 2 a minute from a source that is polled once a minute. The expectation becomes `pending`
//! and *claims* a rate of 2.4, so the controller emits [`Action::SetPeriod`]. When measurements
//! confirm the rate, the expectation becomes `satisfied`. When the subscription is deleted, its
//! claim is released and polling slows down again.
//!
//! | Module | Job |
//! |---|---|
//! | `registry` | Registry: each type's sources, subscriptions and claims |
//! | `monitor` | ResourceMonitor: monitorlets measure, watchdogs trigger renegotiation |
//! | `balancer` | Matcher, Solver and Guard: what can be satisfied, and by which source |
//! | `coordinator` | ReactionCoordinator: turns decisions into actions, logs and rolls back |
//! | `mechanisms` | MechanismsRepository: the actions |
//!
//! # Input
//!
//! The service reports sources, views, subscriptions and sent notices through the `handle_*`
//! methods of the [`Controller`]. These only record their input, so the cost of a view or a notice
//! does not depend on the number of expectations. Check input first, with [`QoiSettings::check`],
//! [`QualityConfig::check`] and [`QoiSettings::check_expectations`]. Report a subscription again when it is
//! paused or resumed, or its owner's pace changes. Report a notice only if it is about a new event
//! (not a reminder), and subtract any `hold` from its latency.
//!
//! # Output
//!
//! Call `poll_effects` after one or more `handle_*` calls, and at `poll_deadline`. Carry out the
//! [`Effect`]s in order, and commit those of one call together, so that each change of state causes
//! exactly one notice.
//!
//! # Restarts
//!
//! Before the first `poll_effects`, pass in every source with its last [`SourceQualityState`] and its
//! health, and every subscription that has expectations with its last [`ExpectationState`]. That call
//! repeats the actions in force, without log entries or notices, so the service need not store
//! them. Expectations keep their states until new measurements contradict them.

mod balancer;
mod capability;
mod controller;
mod coordinator;
mod effect;
mod error;
mod expectation;
mod forecast;
mod format;
mod mechanisms;
mod monitor;
mod property;
mod registry;
mod settings;
mod sorted;
mod source_config;
#[cfg(test)]
mod tests;

pub(crate) use capability::{
    Advice, Capability, CapabilityProfile, Declaration, Declared, PropertyMapping,
};
pub(crate) use controller::Controller;
pub(crate) use effect::{AdaptationEntry, AdaptationOutcome, Effect, Sample};
pub(crate) use error::QualityError;
pub(crate) use expectation::{Expectation, Feedback, Reason, Satisfaction, UnsatisfiedCause};
pub(crate) use forecast::Forecast;
pub(crate) use format::{format_number, format_value, property_label};
pub(crate) use mechanisms::{Action, Excess, Mechanism, Pace, RateLimit};
pub(crate) use monitor::{ReportedThings, ViewMetrics};
pub(crate) use property::{Definition, GLOBAL_PROPERTIES, ValueRange};
pub(crate) use registry::{
    ExpectationState, FOLLOW_FALLBACK, FOLLOW_HEARTBEAT, PublisherSpec, SourceQualityState,
    Subscriber,
};
pub(crate) use settings::{Granularity, QoiSettings, SolverStrategy};
pub(crate) use source_config::{QualityConfig, RateRange};
