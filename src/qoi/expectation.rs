//! Expectations as subscribers write them and read them back.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::capability::one;
use super::{Excess, ValueRange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "ExpectationInput")]
pub(crate) struct Expectation {
    /// Ranks a subscription's expectations, and is weighed against the cost of adapting.
    #[schema(required = false, default = 1)]
    pub utility: f64,
    /// A range for each property, by its name.
    pub require: BTreeMap<String, ValueRange>,
    /// What happens to changes that come faster than the `max` of `sampling_rate`.
    #[schema(required = false)]
    pub excess: Excess,
    #[schema(required = false)]
    pub suspended: bool,
}

impl Expectation {
    /// Whether both require the same ranges. A number's last digit is ignored, since storing it as
    /// JSON may change it.
    pub(super) fn requires_the_same(&self, other: &Self) -> bool {
        let close = |a: f64, b: f64| a == b || (a / b - 1.0).abs() < 1e-14;
        let mut ranges = self.require.values().zip(other.require.values());
        self.require.keys().eq(other.require.keys())
            && ranges.all(|(a, b)| close(a.low(), b.low()) && close(a.high(), b.high()))
    }
}

/// Accepts and ignores the fields that [`Feedback`] adds, so that a client can send back what it
/// read.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectationInput {
    #[serde(default = "one")]
    utility: f64,
    require: BTreeMap<String, ValueRange>,
    #[serde(default)]
    excess: Excess,
    #[serde(default)]
    suspended: bool,
    #[serde(default, rename = "state")]
    _state: IgnoredAny,
    #[serde(default, rename = "reasons")]
    _reasons: IgnoredAny,
    #[serde(default, rename = "cause")]
    _cause: IgnoredAny,
}

impl From<ExpectationInput> for Expectation {
    fn from(input: ExpectationInput) -> Self {
        Self {
            utility: input.utility,
            require: input.require,
            excess: input.excess,
            suspended: input.suspended,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
#[schema(as = State)]
pub(crate) enum Satisfaction {
    Satisfied,
    /// No measurement confirms the expectation yet.
    Pending,
    Unsatisfied,
    Suspended,
}

impl Satisfaction {
    /// Its name on pages and in notices.
    pub fn title(self) -> &'static str {
        match self {
            Self::Satisfied => "Met",
            Self::Pending => "Being measured",
            Self::Unsatisfied => "Not met",
            Self::Suspended => "Suspended",
        }
    }
}

/// Why an expectation is unsatisfied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Cause)]
pub(crate) enum UnsatisfiedCause {
    Unavailable,
    OutOfReach,
    OverBudget,
    TooCostly,
    Conflict,
    Lapsed,
    Unconfirmed,
    Failed,
    Outranked,
}

impl UnsatisfiedCause {
    /// The cause as a phrase for pages and notices.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Unavailable => "no working source offers this",
            Self::OutOfReach => {
                "no source can deliver that; an admin can allow faster polling in the source's settings"
            }
            Self::OverBudget => {
                "polling that fast would keep the source busier than its admin allows"
            }
            Self::TooCostly => {
                "speeding the source up would cost more than this expectation is worth"
            }
            Self::Conflict => "meeting it would break another expectation",
            Self::Lapsed => "the data has fallen short of what is asked for",
            Self::Unconfirmed => "the source did not deliver it in time",
            Self::Failed => "the source could not be adjusted, and is as it was",
            Self::Outranked => {
                "a more important expectation of this subscription is served instead"
            }
        }
    }
}

/// A requirement that is not met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Reason {
    pub property: String,
    /// The present value; null if no publisher has the property.
    pub provided: Option<f64>,
}

/// An expectation with its state, as the API returns it and notices carry it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Feedback {
    #[serde(flatten)]
    pub expectation: Expectation,
    pub state: Satisfaction,
    /// The missed requirements. Empty unless the expectation is unsatisfied.
    pub reasons: Vec<Reason>,
    pub cause: Option<UnsatisfiedCause>,
}
