//! The `[qoi]` section of the configuration, and the checks that depend on its properties.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::property::{Property, builtin_properties};
use super::{Definition, Expectation, QualityError, ValueRange};
use crate::model::{Span, nearest};

/// Bounds the work of negotiating one subscription.
const MAX_EXPECTATIONS: usize = 16;

/// What the Solver maximizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SolverStrategy {
    /// Utility, less the cost of adapting.
    Utility,
    /// The number of subscriptions with a satisfied expectation.
    Subscribers,
}

/// Which subscriptions are renegotiated when a watchdog fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Granularity {
    /// One subscription.
    Single,
    /// All satisfied subscriptions of a type, or all the others.
    Cumulative,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QoiSettings {
    /// The time over which monitorlets measure.
    pub window: Span,
    /// How long an adaptation may take to show in the measurements.
    pub patience: Span,
    /// The share of measurements that must be in range.
    pub degree: f64,
    pub strategy: SolverStrategy,
    pub watchdogs: Granularity,
    /// The properties that the admin defines.
    pub property: BTreeMap<String, Definition>,
}

impl Default for QoiSettings {
    fn default() -> Self {
        Self {
            window: Span::minutes(5),
            patience: Span::minutes(10),
            degree: 0.95,
            strategy: SolverStrategy::Utility,
            watchdogs: Granularity::Single,
            property: BTreeMap::new(),
        }
    }
}

impl QoiSettings {
    pub fn check(&self) -> Result<(), QualityError> {
        for (key, span) in [("qoi.window", self.window), ("qoi.patience", self.patience)] {
            if span == Span::ZERO {
                return Err(QualityError::new(key, "it must be longer than 0s"));
            }
        }
        check_share("qoi.degree", self.degree)?;
        for (name, definition) in &self.property {
            let field = format!("qoi.property.{name}");
            if builtin_properties().any(|(taken, _)| taken == name) {
                return Err(QualityError::new(
                    field,
                    "a built-in property has this name",
                ));
            }
            definition
                .domain()
                .check()
                .map_err(|cause| QualityError::new(field, cause))?;
        }
        Ok(())
    }

    /// Rejects expectations that no source could ever satisfy.
    pub fn check_expectations(
        &self,
        event_type: Option<&str>,
        expectations: &[Expectation],
    ) -> Result<(), QualityError> {
        if !expectations.is_empty() && event_type.is_none_or(str::is_empty) {
            let cause = "they need the subscription's type, which says whose data they are about";
            return Err(QualityError::new("expectations", cause));
        }
        if expectations.len() > MAX_EXPECTATIONS {
            let cause = format!("a subscription can have at most {MAX_EXPECTATIONS}");
            return Err(QualityError::new("expectations", cause));
        }
        for (index, expectation) in expectations.iter().enumerate() {
            let invalid = |key: &str, cause: &str| {
                QualityError::new(format!("expectations[{index}].{key}"), cause)
            };
            if !(expectation.utility >= 0.0 && expectation.utility.is_finite()) {
                return Err(invalid("utility", "it must be 0 or more"));
            }
            if expectation.require.is_empty() {
                return Err(invalid("require", "it needs at least one property"));
            }
            for (name, range) in &expectation.require {
                self.check_requirement(name, *range)
                    .map_err(|cause| invalid(&format!("require.{name}"), &cause))?;
            }
        }
        Ok(())
    }

    fn check_requirement(&self, name: &str, range: ValueRange) -> Result<(), String> {
        let domain = self.domain(name)?;
        range.check()?;
        if range == ValueRange::default() {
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

    /// The built-in properties, then the admin's own.
    pub fn properties(&self) -> Vec<(&str, Definition)> {
        let mut all: Vec<(&str, Definition)> = builtin_properties().collect();
        all.extend(
            self.property
                .iter()
                .map(|(name, own)| (name.as_str(), own.clone())),
        );
        all
    }

    /// The values that a property can take. The error is a message about the unknown name.
    pub(super) fn domain(&self, name: &str) -> Result<ValueRange, String> {
        let all = self.properties();
        if let Some((_, definition)) = all.iter().find(|(known, _)| *known == name) {
            return Ok(definition.domain());
        }
        let names: Vec<&str> = all.iter().map(|(known, _)| *known).collect();
        Err(match nearest(name, names.iter().copied()) {
            Some(meant) => format!("unknown property {name:?}; did you mean {meant}?"),
            None => format!("unknown property {name:?}; there are {}", names.join(", ")),
        })
    }
}

pub(super) fn check_share(field: &str, share: f64) -> Result<(), QualityError> {
    if share > 0.0 && share <= 1.0 {
        return Ok(());
    }
    Err(QualityError::new(
        field,
        format!("{share} is not a share above 0 and at most 1"),
    ))
}
