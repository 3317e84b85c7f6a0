//! The watchdogs of one type.
//!
//! A watchdog fires when a capability enters, leaves or crosses one of its ranges. One range makes
//! a simple condition, and several make a complex one. Watchdogs are not run one by one: their
//! bounds are sorted, and a new measurement visits only the bounds between it and the previous one.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use super::WindowStats;
use crate::model::Id;
use crate::qoi::ValueRange;
use crate::qoi::property::Property;
use crate::qoi::sorted::{Multiset, Ordered};

/// The subscriptions to renegotiate when a watchdog fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::qoi) enum WatchTarget {
    Satisfied,
    Single(Id),
    /// All subscriptions that are not served under their most useful expectation.
    Underserved,
}

/// A key of the index: the bound to sort by, the range's other bound, and the target.
type BoundKey = (Ordered, Ordered, WatchTarget);

#[derive(Debug, Default)]
struct BoundIndex {
    /// Every range.
    by_min: Multiset<BoundKey>,
    /// The ranges that have a max.
    by_max: Multiset<BoundKey>,
}

#[derive(Debug, Default)]
pub(in crate::qoi) struct Watchdogs(BTreeMap<Property, BoundIndex>);

/// The lowest possible key with this bound.
fn first_key(bound: f64) -> BoundKey {
    let other = Ordered(f64::NEG_INFINITY);
    (Ordered(bound), other, WatchTarget::Satisfied)
}

/// The highest possible key with this bound.
fn last_key(bound: f64) -> BoundKey {
    let other = Ordered(f64::INFINITY);
    (Ordered(bound), other, WatchTarget::Underserved)
}

impl Watchdogs {
    pub fn watch(&mut self, property: &Property, range: ValueRange, target: WatchTarget) {
        self.update(property, range, target, Multiset::insert);
    }

    pub fn unwatch(&mut self, property: &Property, range: ValueRange, target: WatchTarget) {
        self.update(property, range, target, Multiset::remove);
    }

    fn update(
        &mut self,
        property: &Property,
        range: ValueRange,
        target: WatchTarget,
        change: fn(&mut Multiset<BoundKey>, BoundKey),
    ) {
        let bounds = self.0.entry(property.clone()).or_default();
        let (min, max) = (Ordered(range.low()), Ordered(range.high()));
        change(&mut bounds.by_min, (min, max, target));
        if range.max.is_some() {
            change(&mut bounds.by_max, (max, min, target));
        }
    }

    /// Every range on the property, sorted by its minimum.
    pub fn all(&self, property: &Property) -> impl Iterator<Item = (ValueRange, WatchTarget)> {
        let entries = self
            .0
            .get(property)
            .into_iter()
            .flat_map(|bounds| bounds.by_min.range(..));
        entries.map(|(min, max, target)| (ValueRange::between(min.0, max.0), *target))
    }

    /// The targets of the watchdogs that fire when a capability goes from `old` to `new`. Some may
    /// repeat.
    pub fn fired(
        &self,
        property: &Property,
        old: &WindowStats,
        new: &WindowStats,
    ) -> Vec<WatchTarget> {
        let fires =
            |(range, target)| (old.position(range) != new.position(range)).then_some(target);
        let Some(bounds) = self.0.get(property) else {
            return Vec::new();
        };
        match (old.tails(), new.tails()) {
            (Some([old_low, old_high]), Some([new_low, new_high])) => {
                let hull = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
                let (low, high) = (hull(old_low, new_low), hull(old_high, new_high));
                let mins = bounds
                    .by_min
                    .range((Excluded(last_key(low.0)), Included(last_key(low.1))));
                let maxes = bounds.by_max.range(first_key(high.0)..first_key(high.1));
                let mins =
                    mins.map(|(min, max, target)| (ValueRange::between(min.0, max.0), *target));
                let maxes =
                    maxes.map(|(max, min, target)| (ValueRange::between(min.0, max.0), *target));
                mins.chain(maxes).filter_map(fires).collect()
            }
            (None, None) if old.value.is_some() == new.value.is_some() => Vec::new(),
            _ => self.all(property).filter_map(fires).collect(),
        }
    }
}
