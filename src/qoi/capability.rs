//! What publishers offer: capabilities as declared and as shown, mappings, and advice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::property::{Property, rounded};
use super::{Invalid, Range, Settings, Terms};

/// The body of `PUT /sources/{name}/capabilities`, by the publisher's names and in its units.
pub(crate) type Declaration = BTreeMap<String, Declared>;

pub(super) type Offered = BTreeMap<Property, Declared>;

/// A publisher's word on one property.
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
pub(crate) struct Declared {
    /// The present value. That of `sampling_rate` is measured instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// With `max`, how far advice can move it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// The utility that moving it by one of the property's units costs.
    pub cost: f64,
}

impl Declared {
    pub(super) fn reach(self) -> Option<Range> {
        let (min, max) = (self.min, self.max);
        min.or(max).map(|_| Range { min, max })
    }

    fn check(self, property: &Property, domain: Range) -> Result<(), String> {
        property.check_declarable()?;
        let mut numbers = [self.value, self.min, self.max].into_iter().flatten();
        if let Some(stray) = numbers.find(|n| !n.is_finite() || !domain.contains(*n)) {
            return Err(format!(
                "{} is {domain}, which {stray} is not",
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

impl Property {
    pub(super) fn check_declarable(&self) -> Result<(), String> {
        if (self.is_declared() && !super::GLOBAL_PROPERTIES.contains(&self.name()))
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

/// Turns a publisher's number `x` into a property's: `scale * x + offset`, or `scale / x + offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mapping {
    pub property: String,
    #[serde(default = "one")]
    pub scale: f64,
    #[serde(default)]
    pub offset: f64,
    /// Divides, as from a period to a rate.
    #[serde(default)]
    pub inverse: bool,
}

pub(super) fn one() -> f64 {
    1.0
}

/// Enough to lose the error of floating point, so that 95 times 0.01 meets a bound of 0.95.
const DIGITS: usize = 12;

impl Mapping {
    fn apply(&self, own: Declared) -> Declared {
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

    pub(super) fn back(&self, value: f64) -> f64 {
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

impl Terms {
    /// What the configuration says on the publisher's behalf.
    pub(super) fn capabilities(&self, settings: &Settings) -> Result<Offered, Invalid> {
        let mut offered = Offered::new();
        for (name, value) in &self.declares {
            let place = format!("declares.{name}");
            let declared = Declared {
                value: Some(*value),
                ..Declared::default()
            };
            let (property, declared) = self
                .translate(name, declared, settings)
                .map_err(|cause| Invalid::new(&place, cause))?;
            if !property.is_declared() {
                return Err(Invalid::new(
                    place,
                    "the rate is measured; give its range as sampling_rate",
                ));
            }
            offered.insert(property, declared);
        }
        if let Some(rate) = self.sampling_rate {
            let declared = Declared {
                value: None,
                min: Some(rate.min),
                max: Some(rate.max),
                cost: rate.cost,
            };
            declared
                .check(&Property::SamplingRate, Range::between(0.0, f64::INFINITY))
                .map_err(|cause| Invalid::new("sampling_rate", cause))?;
            offered.insert(Property::SamplingRate, declared);
        }
        Ok(offered)
    }

    /// From the publisher's name and unit to a generic property's.
    pub(super) fn translate(
        &self,
        name: &str,
        own: Declared,
        settings: &Settings,
    ) -> Result<(Property, Declared), String> {
        let (name, declared) = match self.mappings.get(name) {
            Some(mapping) => (mapping.property.as_str(), mapping.apply(own)),
            None => (name, own),
        };
        let property = Property::named(name);
        declared.check(&property, settings.domain(name)?)?;
        Ok((property, declared))
    }
}

/// The value that a pushing publisher is asked to reach, by its own name and in its own unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Advice {
    pub capability: String,
    pub target: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Capability {
    pub property: String,
    pub value: f64,
    /// What adaptation can reach, within the source's budget.
    pub reach: Option<Range>,
    pub cost: f64,
    /// What the source is asked for now.
    pub target: Option<f64>,
}

/// A source's capabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = CapabilityProfile)]
pub(crate) struct Profile {
    pub source: String,
    /// Expectations of its type are judged by it.
    pub leads: bool,
    pub live: bool,
    pub capabilities: Vec<Capability>,
}
