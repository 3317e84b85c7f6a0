//! What the controller asks of the service.

use std::collections::BTreeMap;

use super::{Action, ExpectationState, Feedback, Mechanism, SourceQualityState};
use crate::model::{Id, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// Carry out the action. If that fails, call `handle_failure`.
    Act(Action),
    /// Append an entry to the log of adaptations.
    Log(AdaptationEntry),
    /// Create one `expectation` notice.
    Notify {
        subscription: Id,
        expectation: Feedback,
    },
    /// Start or stop marking the subscription's notices as `degraded`.
    Degrade { subscription: Id, degraded: bool },
    /// Store the state of a subscription's expectations for the next start. `None` deletes it.
    StoreExpectations {
        subscription: Id,
        state: Option<ExpectationState>,
    },
    /// Store a source's state for the next start.
    StoreSource {
        source: String,
        record: SourceQualityState,
    },
    /// Store a sample for the plots.
    Sample(Sample),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum AdaptationOutcome {
    Applied,
    /// An adaptation was reduced or removed because demand fell.
    Relaxed,
    Failed,
    /// An adaptation was undone because it failed, or because no measurement confirmed it.
    RolledBack,
}

/// An entry in the log of adaptations. Only the owner may see one that has a `subscription`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AdaptationEntry {
    pub at: Time,
    pub mechanism: Mechanism,
    pub outcome: AdaptationOutcome,
    pub event_type: String,
    pub source: Option<String>,
    pub subscription: Option<Id>,
    /// A readable description of the action.
    pub text: String,
}

/// A source's capabilities at one moment, by property.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sample {
    pub source: String,
    pub at: Time,
    pub values: BTreeMap<String, f64>,
}
