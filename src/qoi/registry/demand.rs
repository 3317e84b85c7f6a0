//! The claims on each source, indexed so that no lookup scans the expectations.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::qoi::ValueRange;
use crate::qoi::property::Property;
use crate::qoi::sorted::{Multiset, Ordered};

/// An expectation's claim on a capability: adaptation keeps the capability within `range`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::qoi) struct CapabilityClaim {
    pub source: Arc<str>,
    pub property: Property,
    pub range: ValueRange,
    /// The expectation did not hold when it made the claim.
    pub urgent: bool,
}

/// The claims on one capability.
#[derive(Debug, Default)]
struct ClaimBounds {
    mins: Multiset<Ordered>,
    maxes: Multiset<Ordered>,
    urgent_mins: Multiset<Ordered>,
}

#[derive(Debug, Default)]
pub(in crate::qoi) struct Demand(BTreeMap<(Arc<str>, Property), ClaimBounds>);

impl Demand {
    pub fn add<'a>(&mut self, claims: impl Iterator<Item = &'a CapabilityClaim>) {
        claims.for_each(|claim| self.update(claim, Multiset::insert));
    }

    pub fn remove<'a>(&mut self, claims: impl Iterator<Item = &'a CapabilityClaim>) {
        claims.for_each(|claim| self.update(claim, Multiset::remove));
    }

    fn update(&mut self, claim: &CapabilityClaim, change: fn(&mut Multiset<Ordered>, Ordered)) {
        let key = (claim.source.clone(), claim.property.clone());
        let bounds = self.0.entry(key).or_default();
        change(&mut bounds.mins, Ordered(claim.range.low()));
        change(&mut bounds.maxes, Ordered(claim.range.high()));
        if claim.urgent {
            change(&mut bounds.urgent_mins, Ordered(claim.range.low()));
        }
    }

    /// Whether any claim on the source's rate is urgent.
    pub fn is_urgent(&self, source: &Arc<str>) -> bool {
        let claims = self.0.get(&(source.clone(), Property::SamplingRate));
        claims.is_some_and(|claims| claims.urgent_mins.range(..).next().is_some())
    }

    /// The highest claimed minimum and the lowest claimed maximum. The minimum may exceed the
    /// maximum.
    pub fn on(&self, source: &Arc<str>, property: &Property) -> Option<ValueRange> {
        let ClaimBounds { mins, maxes, .. } = self.0.get(&(source.clone(), property.clone()))?;
        Some(ValueRange::between(
            mins.range(..).next_back()?.0,
            maxes.range(..).next()?.0,
        ))
    }
}
