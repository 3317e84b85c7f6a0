//! What publishers offer: declared capabilities, their mapping to generic properties, profiles and
//! advice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ValueRange;
use super::property::{Property, rounded};

/// The body of `PUT /sources/{name}/capabilities`, by the publisher's names and in its units.
pub(crate) type Declaration = BTreeMap<String, Declared>;

pub(super) type Offered = BTreeMap<Property, Declared>;

/// What a publisher declares about one property.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Declared {
    /// The present value. It is ignored for `sampling_rate`, which is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// `min` and `max` bound the values that advice may ask for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// The cost, in utility, of moving the value by one unit of the property.
    pub cost: f64,
}

impl Declared {
    /// A value that advice cannot move.
    pub(super) fn fixed(value: f64) -> Self {
        Self {
            value: Some(value),
            ..Self::default()
        }
    }

    pub(super) fn reach(self) -> Option<ValueRange> {
        let (min, max) = (self.min, self.max);
        min.or(max).map(|_| ValueRange { min, max })
    }

    pub(super) fn check(self, property: &Property, domain: ValueRange) -> Result<(), String> {
        property.check_declarable()?;
        let mut numbers = [self.value, self.min, self.max].into_iter().flatten();
        if let Some(outlier) = numbers.find(|n| !n.is_finite() || !domain.contains(*n)) {
            return Err(format!(
                "{} is {domain}, which {outlier} is not",
                property.name()
            ));
        }
        if !(self.cost >= 0.0 && self.cost.is_finite()) {
            return Err(format!("a cost of {} is not 0 or more", self.cost));
        }
        let reach = self.reach().unwrap_or_default();
        reach.check()?;
        match self.value {
            None if property.is_declared() => Err("it needs a value".into()),
            Some(value) if property.is_declared() && !reach.contains(value) => {
                Err(format!("the value {value} is not {reach}"))
            }
            _ if self.max == Some(0.0) && !property.is_declared() => {
                Err("max must be above 0".into())
            }
            _ => Ok(()),
        }
    }
}

/// Converts a publisher's number `x` to a property's value: `scale * x + offset`, or `scale / x +
/// offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Mapping)]
pub(crate) struct PropertyMapping {
    pub property: String,
    #[serde(default = "one")]
    pub scale: f64,
    #[serde(default)]
    pub offset: f64,
    /// Divide by `x`, as when converting a period to a rate.
    #[serde(default)]
    pub inverse: bool,
}

pub(super) fn one() -> f64 {
    1.0
}

/// Significant digits kept after a conversion, so that 95 × 0.01 meets a bound of 0.95.
const DIGITS: usize = 12;

impl PropertyMapping {
    pub(super) fn apply(&self, own: Declared) -> Declared {
        let convert = |x: f64| {
            let scaled = if self.inverse {
                self.scale / x
            } else {
                self.scale * x
            };
            rounded(scaled + self.offset, DIGITS)
        };
        let (mut min, mut max) = (own.min.map(convert), own.max.map(convert));
        if self.inverse != (self.scale < 0.0) {
            (min, max) = (max, min);
        }
        Declared {
            value: own.value.map(convert),
            min,
            max,
            cost: own.cost,
        }
    }

    pub(super) fn invert(&self, value: f64) -> f64 {
        let scaled = value - self.offset;
        rounded(
            if self.inverse {
                self.scale / scaled
            } else {
                scaled / self.scale
            },
            DIGITS,
        )
    }
}

/// The value that a pushing publisher is asked to reach, in the publisher's own name and unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Advice {
    pub capability: String,
    pub target: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Capability {
    pub property: String,
    pub value: f64,
    /// The values that adaptation can reach within the source's budget.
    pub reach: Option<ValueRange>,
    pub cost: f64,
    /// The value that the source is asked for now.
    pub target: Option<f64>,
}

/// A source's capabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = CapabilityProfile)]
pub(crate) struct CapabilityProfile {
    pub source: String,
    /// Whether this source is preferred for the things that it reports.
    pub leads: bool,
    pub live: bool,
    pub capabilities: Vec<Capability>,
}
