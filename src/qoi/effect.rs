//! What the controller asks of the service.

use std::collections::BTreeMap;

use super::{Action, Feedback, Mechanism, SourceRecord, Standing};
use crate::model::{Id, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// Carry out the action. If that fails, call `handle_failure`.
    Act(Action),
    /// Append an entry to the log of adaptations.
    Log(Adaptation),
    /// Create one `expectation` notice.
    // RENAME Notify
    Tell {
        subscription: Id,
        expectation: Feedback,
    },
    /// Start or stop marking the subscription's notices as `degraded`.
    Degrade { subscription: Id, degraded: bool },
    /// Store the state of a subscription's expectations for the next start. `None` deletes it.
    // RENAME StoreExpectations
    StoreStanding {
        subscription: Id,
        // RENAME state
        standing: Option<Standing>,
    },
    /// Store a source's state for the next start.
    StoreSource {
        source: String,
        record: SourceRecord,
    },
    /// Store a sample for the plots.
    Sample(Sample),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
// RENAME AdaptationOutcome
pub(crate) enum Outcome {
    Applied,
    /// An adaptation was reduced or removed because demand fell.
    Relaxed,
    Failed,
    /// An adaptation was undone because it failed, or because no measurement confirmed it.
    RolledBack,
}

/// An entry in the log of adaptations. Only the owner may see one that has a `subscription`.
#[derive(Clone, Debug, PartialEq)]
// RENAME AdaptationEntry
pub(crate) struct Adaptation {
    pub at: Time,
    pub mechanism: Mechanism,
    pub outcome: Outcome,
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
