//! What the controller asks of the service.

use std::collections::BTreeMap;

use super::{Action, Feedback, Mechanism, SourceRecord, Standing};
use crate::model::{Id, Time};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// Carry it out; if that fails, call `handle_failure`.
    Act(Action),
    /// Append it to the log of adaptations.
    Log(Adaptation),
    /// Make one `expectation` notice.
    Tell {
        subscription: Id,
        expectation: Feedback,
    },
    /// From now on, mark the subscription's notices `degraded`, or not.
    Degrade { subscription: Id, degraded: bool },
    /// Keep it in place of the last, for the next start. `None` deletes.
    StoreStanding {
        subscription: Id,
        standing: Option<Standing>,
    },
    /// Keep it in place of the last, for the next start.
    StoreSource {
        source: String,
        record: SourceRecord,
    },
    /// Keep it for as long as plots should reach back.
    Sample(Sample),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Outcome {
    Applied,
    /// Demand has fallen.
    Relaxed,
    Failed,
    /// Undoes what failed, or what no measurement confirmed.
    RolledBack,
}

/// An entry of the log. One with a `subscription` is for its owner's eyes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Adaptation {
    pub at: Time,
    pub mechanism: Mechanism,
    pub outcome: Outcome,
    pub event_type: String,
    pub source: Option<String>,
    pub subscription: Option<Id>,
    /// What was done, for people.
    pub text: String,
}

/// A source's capabilities at one moment, by property.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sample {
    pub source: String,
    pub at: Time,
    pub values: BTreeMap<String, f64>,
}
