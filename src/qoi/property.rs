//! Generic properties, and ranges of their values.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(strum::AsRefStr, strum::EnumString)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Property {
    SamplingRate,
    Latency,
    Age,
    Completeness,
    Alternatives,
    /// A property that is not measured, but declared by the publisher or counted by the federation.
    #[strum(default, transparent)]
    Declared(Arc<str>),
}

/// The properties that are counted for a type across the federation.
pub(crate) const GLOBAL_PROPERTIES: [&str; 3] = ["publishers", "subscribers", "event_rate"];

impl Property {
    pub fn named(name: &str) -> Self {
        name.into()
    }

    pub fn name(&self) -> &str {
        self.as_ref()
    }

    pub fn is_declared(&self) -> bool {
        matches!(self, Self::Declared(_))
    }

    pub fn check_declarable(&self) -> Result<(), String> {
        if (self.is_declared() && !GLOBAL_PROPERTIES.contains(&self.name()))
            || *self == Self::SamplingRate
        {
            return Ok(());
        }
        Err(format!(
            "{} is measured, and cannot be declared",
            self.name()
        ))
    }
}

impl From<String> for Property {
    fn from(name: String) -> Self {
        name.as_str().into()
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
    pub(super) fn domain(&self) -> ValueRange {
        ValueRange {
            min: self.min,
            max: self.max,
        }
    }
}

/// Each built-in property's name, description, unit and maximum.
#[rustfmt::skip]
const BUILTIN: [(&str, &str, &str, Option<f64>); 10] = [
    ("sampling_rate", "How often the data is sampled", "a minute", None),
    ("latency", "From an event to the sending of its notice", "seconds", None),
    ("age", "How old the newest data is", "seconds", None),
    ("completeness", "The share of things that are reported", "", Some(1.0)),
    ("alternatives", "Live sources that meet the other requirements", "sources", None),
    ("confidence", "How sure the publisher is of its data", "", Some(1.0)),
    ("accuracy", "How exact the publisher says that its data is", "", Some(1.0)),
    ("publishers", "Healthy sources of the type in the federation", "sources", None),
    ("subscribers", "Subscribers of the type in the federation", "subscribers", None),
    ("event_rate", "Changes of the type's things in the federation", "a minute", None),
];

pub(super) fn builtin_properties() -> impl Iterator<Item = (&'static str, Definition)> {
    BUILTIN.into_iter().map(|(name, description, unit, max)| {
        let definition = Definition {
            description: description.into(),
            unit: unit.into(),
            min: Some(0.0),
            max,
        };
        (name, definition)
    })
}

/// A closed range. A missing end is unbounded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Range)]
pub(crate) struct ValueRange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

impl ValueRange {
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
        let (low, high) = (self.low(), self.high());
        if !self.min.into_iter().chain(self.max).all(f64::is_finite) {
            Err("min and max must be finite numbers".into())
        } else if low > high {
            Err(format!("min ({low}) is above max ({high})"))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for ValueRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (Some(min), Some(max)) => write!(f, "from {min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (None, None) => f.write_str("any number"),
        }
    }
}

/// Rounds to `digits` significant digits.
pub(super) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
