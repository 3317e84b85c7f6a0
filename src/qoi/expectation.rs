//! Expectations as subscribers write them and read them back.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::capability::one;
use super::property::Property;
use super::{Excess, Invalid, Range, Settings};

/// Bounds the work of negotiating one subscription.
const MAX_EXPECTATIONS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "Written")]
pub(crate) struct Expectation {
    /// Ranks a subscription's expectations, and is weighed against the cost of adapting.
    #[schema(required = false, default = 1)]
    pub utility: f64,
    /// A range for each property, by its name.
    pub require: BTreeMap<String, Range>,
    /// What becomes of changes that come faster than the `max` of `sampling_rate`.
    #[schema(required = false)]
    pub excess: Excess,
    #[schema(required = false)]
    pub suspended: bool,
}

impl Expectation {
    /// But for the last digit of a number, which may not survive being stored as JSON.
    pub(super) fn requires_the_same(&self, other: &Self) -> bool {
        let close = |a: f64, b: f64| a == b || (a / b - 1.0).abs() < 1e-14;
        let mut ranges = self.require.values().zip(other.require.values());
        self.require.keys().eq(other.require.keys())
            && ranges.all(|(a, b)| close(a.low(), b.low()) && close(a.high(), b.high()))
    }
}

/// Takes what [`Feedback`] adds too, so that what was read can be sent back.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default = "one")]
    utility: f64,
    require: BTreeMap<String, Range>,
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

impl From<Written> for Expectation {
    fn from(
        Written {
            utility,
            require,
            excess,
            suspended,
            ..
        }: Written,
    ) -> Self {
        Self {
            utility,
            require,
            excess,
            suspended,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum State {
    Satisfied,
    /// No measurement confirms it yet.
    Pending,
    Unsatisfied,
    Suspended,
}

/// Why an expectation is not made to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Cause {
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

impl Cause {
    /// For people.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Unavailable => "no working source offers this",
            Self::OutOfReach => "no source can be adapted that far",
            Self::OverBudget => "polling that fast would pass the source's budget",
            Self::TooCostly => "adapting the source would cost more than the expectation's utility",
            Self::Conflict => "meeting it would break another expectation",
            Self::Lapsed => "the data has fallen short of what is asked for",
            Self::Unconfirmed => "the source did not deliver it in time",
            Self::Failed => "an adaptation failed and was rolled back",
            Self::Outranked => "a more useful expectation of this subscription is served instead",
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

/// An expectation as it is read back, and as its notices carry it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Feedback {
    #[serde(flatten)]
    pub expectation: Expectation,
    pub state: State,
    /// Empty unless it is unsatisfied.
    pub reasons: Vec<Reason>,
    pub cause: Option<Cause>,
}

impl Settings {
    /// Refuses what no source could ever satisfy.
    pub fn check_expectations(
        &self,
        event_type: Option<&str>,
        expectations: &[Expectation],
    ) -> Result<(), Invalid> {
        if !expectations.is_empty() && event_type.is_none_or(str::is_empty) {
            let cause = "they need the subscription's type, which says whose data they are about";
            return Err(Invalid::new("expectations", cause));
        }
        if expectations.len() > MAX_EXPECTATIONS {
            let cause = format!("a subscription can have at most {MAX_EXPECTATIONS}");
            return Err(Invalid::new("expectations", cause));
        }
        for (position, expectation) in expectations.iter().enumerate() {
            let refuse = |key: &str, cause: &str| {
                Invalid::new(format!("expectations[{position}].{key}"), cause)
            };
            if !(expectation.utility >= 0.0 && expectation.utility.is_finite()) {
                return Err(refuse("utility", "it must be 0 or more"));
            }
            if expectation.require.is_empty() {
                return Err(refuse("require", "it needs at least one property"));
            }
            for (name, range) in &expectation.require {
                self.check_requirement(name, *range)
                    .map_err(|cause| refuse(&format!("require.{name}"), &cause))?;
            }
        }
        Ok(())
    }

    fn check_requirement(&self, name: &str, range: Range) -> Result<(), String> {
        let domain = self.domain(name)?;
        range.check()?;
        if range == Range::default() {
            return Err("it needs a min, a max or both".into());
        }
        let Some(possible) = range.overlap(domain) else {
            return Err(format!("{name} is always {domain}, so never {range}"));
        };
        match Property::named(name) {
            Property::SamplingRate | Property::Latency | Property::Age
                if possible.high() == 0.0 =>
            {
                Err("max must be above 0".into())
            }
            Property::Alternatives if possible.low().ceil() > possible.high() => {
                Err(format!("no number of sources is {range}"))
            }
            _ => Ok(()),
        }
    }
}
