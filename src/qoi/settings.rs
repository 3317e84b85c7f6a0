//! The `[qoi]` section, and a source's own keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::property::{Property, built_in};
use super::{Definition, Invalid, Mapping, Range};
use crate::model::{Span, nearest};

/// What the Solver makes the most of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Strategy {
    /// Utility, less the cost of adapting.
    Utility,
    /// The number of subscriptions with a satisfied expectation.
    Subscribers,
}

/// Whom a watchdog has renegotiated when it fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Granularity {
    /// One subscription.
    Single,
    /// All satisfied subscriptions of a type, or all the others.
    Cumulative,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// What monitorlets measure over.
    pub window: Span,
    /// How long an adaptation may take to show in the measurements.
    pub patience: Span,
    /// The share of measurements that must be in range.
    pub degree: f64,
    pub strategy: Strategy,
    pub watchdogs: Granularity,
    /// The admin's own properties.
    pub property: BTreeMap<String, Definition>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            window: Span::minutes(5),
            patience: Span::minutes(10),
            degree: 0.95,
            strategy: Strategy::Utility,
            watchdogs: Granularity::Single,
            property: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), Invalid> {
        for (key, span) in [("qoi.window", self.window), ("qoi.patience", self.patience)] {
            if span == Span::ZERO {
                return Err(Invalid::new(key, "it must be longer than 0s"));
            }
        }
        check_share("qoi.degree", self.degree)?;
        for (name, definition) in &self.property {
            let place = format!("qoi.property.{name}");
            if built_in().any(|(taken, _)| taken == name) {
                return Err(Invalid::new(place, "a built-in property has this name"));
            }
            definition
                .domain()
                .check()
                .map_err(|cause| Invalid::new(place, cause))?;
        }
        Ok(())
    }

    /// The built-in properties, then the admin's own.
    pub fn properties(&self) -> Vec<(&str, Definition)> {
        let mut all: Vec<(&str, Definition)> = built_in().collect();
        all.extend(
            self.property
                .iter()
                .map(|(name, own)| (name.as_str(), own.clone())),
        );
        all
    }

    /// The values that a property can take, or why there is no such property.
    pub(super) fn domain(&self, name: &str) -> Result<Range, String> {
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

fn check_share(place: &str, share: f64) -> Result<(), Invalid> {
    if share > 0.0 && share <= 1.0 {
        return Ok(());
    }
    Err(Invalid::new(
        place,
        format!("{share} is not a share above 0 and at most 1"),
    ))
}

/// A source's `sampling_rate` key: how far expectations may move it, in views a minute.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RateRange {
    #[serde(default)]
    pub min: f64,
    pub max: f64,
    /// The utility that each further view a minute costs.
    #[serde(default)]
    pub cost: f64,
}

/// A source's keys about quality. Each field has the name and the type of its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Terms {
    pub sampling_rate: Option<RateRange>,
    pub declares: BTreeMap<String, f64>,
    pub expect_things: Option<usize>,
    /// The share of time that its polls may take.
    pub budget: Option<f64>,
    /// By the publisher's own name for a property.
    pub mappings: BTreeMap<String, Mapping>,
}

impl Terms {
    pub fn check(&self, settings: &Settings) -> Result<(), Invalid> {
        if self.expect_things == Some(0) {
            return Err(Invalid::new("expect_things", "it must be at least 1"));
        }
        if let Some(budget) = self.budget {
            check_share("budget", budget)?;
        }
        for (name, mapping) in &self.mappings {
            let refuse = |cause: String| Invalid::new(format!("mappings.{name}"), cause);
            settings.domain(&mapping.property).map_err(refuse)?;
            Property::named(&mapping.property)
                .check_declarable()
                .map_err(refuse)?;
            if !mapping.scale.is_normal() || !mapping.offset.is_finite() {
                return Err(refuse(
                    "scale and offset must be finite, and scale not 0".into(),
                ));
            }
        }
        self.capabilities(settings).map(drop)
    }
}
