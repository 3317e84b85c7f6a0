//! What the served expectations need of each source, kept so that no question scans them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeBounds;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::qoi::Range;
use crate::qoi::property::{Ordered, Property};

/// An expectation's hold on a capability: adaptation keeps it within `range`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::qoi) struct Claim {
    pub source: Arc<str>,
    pub property: Property,
    pub range: Range,
    /// The expectation did not hold when it made the claim.
    pub urgent: bool,
}

#[derive(Debug)]
pub(in crate::qoi) struct Multiset<T>(BTreeMap<T, u32>);

impl<T> Default for Multiset<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Multiset<T> {
    pub fn insert(&mut self, item: T) {
        *self.0.entry(item).or_default() += 1;
    }

    pub fn remove(&mut self, item: T) {
        if let Entry::Occupied(mut entry) = self.0.entry(item) {
            *entry.get_mut() -= 1;
            if *entry.get() == 0 {
                entry.remove();
            }
        }
    }

    /// The distinct items, ascending.
    pub fn range(&self, range: impl RangeBounds<T>) -> impl DoubleEndedIterator<Item = &T> {
        self.0.range(range).map(|(item, _)| item)
    }
}

/// The claims on one capability.
#[derive(Debug, Default)]
struct Claims {
    mins: Multiset<Ordered>,
    maxes: Multiset<Ordered>,
    urgent_mins: Multiset<Ordered>,
}

#[derive(Debug, Default)]
pub(in crate::qoi) struct Demand(BTreeMap<(Arc<str>, Property), Claims>);

impl Demand {
    pub fn add<'a>(&mut self, claims: impl Iterator<Item = &'a Claim>) {
        claims.for_each(|claim| self.file(claim, Multiset::insert));
    }

    pub fn remove<'a>(&mut self, claims: impl Iterator<Item = &'a Claim>) {
        claims.for_each(|claim| self.file(claim, Multiset::remove));
    }

    fn file(&mut self, claim: &Claim, change: fn(&mut Multiset<Ordered>, Ordered)) {
        let Claims {
            mins,
            maxes,
            urgent_mins,
        } = self
            .0
            .entry((claim.source.clone(), claim.property.clone()))
            .or_default();
        change(mins, Ordered(claim.range.low()));
        change(maxes, Ordered(claim.range.high()));
        if claim.urgent {
            change(urgent_mins, Ordered(claim.range.low()));
        }
    }

    /// Whether any claim on the source's rate is urgent.
    pub fn is_urgent(&self, source: &Arc<str>) -> bool {
        let claims = self.0.get(&(source.clone(), Property::SamplingRate));
        claims.is_some_and(|claims| !claims.urgent_mins.0.is_empty())
    }

    /// The highest min and the lowest max that are claimed, which may cross.
    pub fn on(&self, source: &Arc<str>, property: &Property) -> Option<Range> {
        let Claims { mins, maxes, .. } = self.0.get(&(source.clone(), property.clone()))?;
        Some(Range::between(
            mins.range(..).next_back()?.0,
            maxes.range(..).next()?.0,
        ))
    }
}
