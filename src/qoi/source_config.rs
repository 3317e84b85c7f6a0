//! The keys of a `[[source]]` that concern quality.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::capability::Offered;
use super::property::Property;
use super::settings::check_share;
use super::{Declared, PropertyMapping, QoiSettings, QualityError, ValueRange};

/// A source's `sampling_rate` key: the range in which expectations may move the rate, in views a
/// minute.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a range with the keys `max` and, if you like, `min` and `cost`"
)]
pub(crate) struct RateRange {
    #[serde(default)]
    pub min: f64,
    pub max: f64,
    /// The cost, in utility, of each further view a minute.
    #[serde(default)]
    pub cost: f64,
}

/// A source's keys about quality. Each field has the name and the type of its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QualityConfig {
    pub sampling_rate: Option<RateRange>,
    pub declares: BTreeMap<String, f64>,
    pub expect_things: Option<usize>,
    /// The share of time that the source's polls may take.
    pub budget: Option<f64>,
    /// Keyed by the publisher's own name for a property.
    pub mappings: BTreeMap<String, PropertyMapping>,
}

impl QualityConfig {
    pub fn check(&self, settings: &QoiSettings) -> Result<(), QualityError> {
        if self.expect_things == Some(0) {
            return Err(QualityError::new("expect_things", "it must be at least 1"));
        }
        if let Some(budget) = self.budget {
            check_share("budget", budget)?;
        }
        for (name, mapping) in &self.mappings {
            let invalid = |cause: String| QualityError::new(format!("mappings.{name}"), cause);
            settings.domain(&mapping.property).map_err(invalid)?;
            Property::named(&mapping.property)
                .check_declarable()
                .map_err(invalid)?;
            if !mapping.scale.is_normal() || !mapping.offset.is_finite() {
                return Err(invalid(
                    "scale and offset must be finite, and scale not 0".into(),
                ));
            }
        }
        self.capabilities(settings).map(drop)
    }

    /// The capabilities that the configuration declares for the publisher.
    pub(super) fn capabilities(&self, settings: &QoiSettings) -> Result<Offered, QualityError> {
        let mut offered = Offered::new();
        for (name, value) in &self.declares {
            let field = format!("declares.{name}");
            let declared = Declared::fixed(*value);
            let (property, declared) = self
                .translate(name, declared, settings)
                .map_err(|cause| QualityError::new(&field, cause))?;
            if !property.is_declared() {
                return Err(QualityError::new(
                    field,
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
                .check(
                    &Property::SamplingRate,
                    ValueRange::between(0.0, f64::INFINITY),
                )
                .map_err(|cause| QualityError::new("sampling_rate", cause))?;
            offered.insert(Property::SamplingRate, declared);
        }
        Ok(offered)
    }

    /// Converts a declaration from the publisher's name and unit to a generic property, and checks
    /// it.
    pub(super) fn translate(
        &self,
        name: &str,
        own: Declared,
        settings: &QoiSettings,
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
