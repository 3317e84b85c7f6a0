//! The watchdogs of one type.
//!
//! A watchdog fires when a capability enters, leaves or passes one of its ranges: one range makes a
//! simple condition, several a complex one. Watchdogs are not run one by one. Their bounds are
//! sorted, and a new reading visits only those that lie between it and the last.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use super::Reading;
use crate::model::Id;
use crate::qoi::Range;
use crate::qoi::property::{Ordered, Property};
use crate::qoi::registry::Multiset;

/// Whom a watchdog stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::qoi) enum Watcher {
    Satisfied,
    Single(Id),
    /// All that are not served under their most useful expectation.
    Wanting,
}

/// The bound that sorts, the range's other bound, and whose it is.
type Entry = (Ordered, Ordered, Watcher);

#[derive(Debug, Default)]
struct Bounds {
    /// Every range.
    by_min: Multiset<Entry>,
    /// The ranges that have a max.
    by_max: Multiset<Entry>,
}

#[derive(Debug, Default)]
pub(in crate::qoi) struct Watchdogs(BTreeMap<Property, Bounds>);

/// No entry with this bound sorts before it.
fn before(bound: f64) -> Entry {
    (
        Ordered(bound),
        Ordered(f64::NEG_INFINITY),
        Watcher::Satisfied,
    )
}

/// No entry with this bound sorts after it.
fn after(bound: f64) -> Entry {
    (Ordered(bound), Ordered(f64::INFINITY), Watcher::Wanting)
}

impl Watchdogs {
    pub fn watch(&mut self, property: &Property, range: Range, watcher: Watcher) {
        self.file(property, range, watcher, Multiset::insert);
    }

    pub fn unwatch(&mut self, property: &Property, range: Range, watcher: Watcher) {
        self.file(property, range, watcher, Multiset::remove);
    }

    fn file(
        &mut self,
        property: &Property,
        range: Range,
        watcher: Watcher,
        change: fn(&mut Multiset<Entry>, Entry),
    ) {
        let bounds = self.0.entry(property.clone()).or_default();
        let (min, max) = (Ordered(range.low()), Ordered(range.high()));
        change(&mut bounds.by_min, (min, max, watcher));
        if range.max.is_some() {
            change(&mut bounds.by_max, (max, min, watcher));
        }
    }

    /// Every range on the property, by its min.
    pub fn all(&self, property: &Property) -> impl Iterator<Item = (Range, Watcher)> {
        let entries = self
            .0
            .get(property)
            .into_iter()
            .flat_map(|bounds| bounds.by_min.range(..));
        entries.map(|(min, max, watcher)| (Range::between(min.0, max.0), *watcher))
    }

    /// Those that fire as a capability goes from `old` to `new`; some may come twice.
    pub fn fired(&self, property: &Property, old: &Reading, new: &Reading) -> Vec<Watcher> {
        let fires = |(range, watcher)| (old.side(range) != new.side(range)).then_some(watcher);
        let Some(bounds) = self.0.get(property) else {
            return Vec::new();
        };
        match (old.tails(), new.tails()) {
            (Some([old_low, old_high]), Some([new_low, new_high])) => {
                let hull = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
                let (low, high) = (hull(old_low, new_low), hull(old_high, new_high));
                let mins = bounds
                    .by_min
                    .range((Excluded(after(low.0)), Included(after(low.1))));
                let maxes = bounds.by_max.range(before(high.0)..before(high.1));
                let mins = mins.map(|(min, max, watcher)| (Range::between(min.0, max.0), *watcher));
                let maxes =
                    maxes.map(|(max, min, watcher)| (Range::between(min.0, max.0), *watcher));
                mins.chain(maxes).filter_map(fires).collect()
            }
            (None, None) if old.value.is_some() == new.value.is_some() => Vec::new(),
            _ => self.all(property).filter_map(fires).collect(),
        }
    }
}
