//! Generic properties, and ranges of their values.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(super) enum Property {
    SamplingRate,
    Latency,
    Age,
    Completeness,
    Alternatives,
    /// Known by the word of the publisher, or of the federation.
    Declared(Arc<str>),
}

/// Counted for a type across the federation.
pub(crate) const GLOBAL_PROPERTIES: [&str; 3] = ["publishers", "subscribers", "event_rate"];

impl Property {
    pub fn named(name: &str) -> Self {
        use Property::*;
        [SamplingRate, Latency, Age, Completeness, Alternatives]
            .into_iter()
            .find(|property| property.name() == name)
            .unwrap_or_else(|| Declared(name.into()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::SamplingRate => "sampling_rate",
            Self::Latency => "latency",
            Self::Age => "age",
            Self::Completeness => "completeness",
            Self::Alternatives => "alternatives",
            Self::Declared(name) => name,
        }
    }

    pub fn is_declared(&self) -> bool {
        matches!(self, Self::Declared(_))
    }
}

impl From<String> for Property {
    fn from(name: String) -> Self {
        Self::named(&name)
    }
}

impl From<Property> for String {
    fn from(property: Property) -> Self {
        property.name().to_owned()
    }
}

/// What a property means, and the values that it can take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Definition {
    pub description: String,
    pub unit: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Definition {
    pub(super) fn domain(&self) -> Range {
        Range {
            min: self.min,
            max: self.max,
        }
    }
}

pub(super) fn built_in() -> impl Iterator<Item = (&'static str, Definition)> {
    let share = Some(1.0);
    [
        (
            "sampling_rate",
            "How often the data is sampled",
            "a minute",
            None,
        ),
        (
            "latency",
            "From an event to the sending of its notice",
            "seconds",
            None,
        ),
        ("age", "How old the newest data is", "seconds", None),
        (
            "completeness",
            "The share of things that are reported",
            "",
            share,
        ),
        (
            "alternatives",
            "Live sources that meet the other requirements",
            "sources",
            None,
        ),
        (
            "confidence",
            "How sure the publisher is of its data",
            "",
            share,
        ),
        (
            "accuracy",
            "How exact the publisher says that its data is",
            "",
            share,
        ),
        (
            "publishers",
            "Healthy sources of the type in the federation",
            "sources",
            None,
        ),
        (
            "subscribers",
            "Subscribers of the type in the federation",
            "subscribers",
            None,
        ),
        (
            "event_rate",
            "Changes of the type's things in the federation",
            "a minute",
            None,
        ),
    ]
    .into_iter()
    .map(|(name, description, unit, max)| {
        let (description, unit) = (description.into(), unit.into());
        (
            name,
            Definition {
                description,
                unit,
                min: Some(0.0),
                max,
            },
        )
    })
}

/// A closed range. A missing end is open.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema
)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Range {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

impl Range {
    pub(super) fn between(low: f64, high: f64) -> Self {
        let finite = |end: f64| end.is_finite().then_some(end);
        Self {
            min: finite(low),
            max: finite(high),
        }
    }

    pub(super) fn low(self) -> f64 {
        self.min.unwrap_or(f64::NEG_INFINITY)
    }

    pub(super) fn high(self) -> f64 {
        self.max.unwrap_or(f64::INFINITY)
    }

    pub(super) fn contains(self, value: f64) -> bool {
        self.low() <= value && value <= self.high()
    }

    pub(super) fn overlap(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low().max(other.low()), self.high().min(other.high()));
        (low <= high).then(|| Self::between(low, high))
    }

    pub(super) fn nearest(self, value: f64) -> f64 {
        value.max(self.low()).min(self.high())
    }

    pub(super) fn check(self) -> Result<(), String> {
        if [self.min, self.max]
            .iter()
            .flatten()
            .any(|end| !end.is_finite())
        {
            Err("min and max must be finite numbers".into())
        } else if self.low() > self.high() {
            Err(format!(
                "min ({}) is above max ({})",
                self.low(),
                self.high()
            ))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (Some(min), Some(max)) => write!(f, "from {min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (None, None) => f.write_str("any number"),
        }
    }
}

/// A number as the key of a sorted map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ordered(pub f64);

impl Eq for Ordered {}

impl Ord for Ordered {
    fn cmp(&self, other: &Self) -> Ordering {
        // Adding zero makes -0 equal to 0.
        (self.0 + 0.0).total_cmp(&(other.0 + 0.0))
    }
}

impl PartialOrd for Ordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Rounds to `digits` significant digits.
pub(super) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
