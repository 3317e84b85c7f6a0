//! Which watchdogs fire.

use std::collections::BTreeSet;

use super::service::*;
use crate::qoi::monitor::{Measurements, WatchTarget, Watchdogs, WindowStats};
use crate::qoi::property::Property;

const RATE: Property = Property::SamplingRate;

fn fired(watchdogs: &Watchdogs, old: &WindowStats, new: &WindowStats) -> BTreeSet<WatchTarget> {
    watchdogs.fired(&RATE, old, new).into_iter().collect()
}

/// The example published with the design (its Figure 4.13).
#[test]
fn each_watchdog_fires_as_the_rate_enters_or_leaves_its_range() {
    let [a, b, c] = [1, 2, 3].map(|id| WatchTarget::Single(Id(id)));
    let replay = |peak: i32| {
        let mut watchdogs = Watchdogs::default();
        for (target, min, max) in [(a, 30.0, 35.0), (b, 30.0, 50.0), (c, 20.0, 40.0)] {
            watchdogs.watch(&RATE, ValueRange::between(min, max), target);
        }
        let rates: Vec<i32> = (10..peak).chain((25..=peak).rev()).collect();
        let step = |pair: &[i32]| {
            let [old, new] = [pair[0], pair[1]].map(|rate| WindowStats::exactly(rate.into()));
            (pair[1], Vec::from_iter(fired(&watchdogs, &old, &new)))
        };
        rates
            .windows(2)
            .map(step)
            .filter(|(_, fired)| !fired.is_empty())
            .collect::<Vec<_>>()
    };
    let [t1, t2, t3, t4, t5] = [
        (20, vec![c]),
        (30, vec![a, b]),
        (36, vec![a]),
        (35, vec![a]),
        (29, vec![a, b]),
    ];
    assert_eq!(replay(38), [t1, t2, t3, t4, t5]);
    assert_eq!(replay(45)[3..5], [(41, vec![c]), (40, vec![c])]);
}

#[test]
fn the_index_finds_just_what_asking_each_watchdog_would() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut watchdogs = Watchdogs::default();
    let mut ranges = Vec::new();
    for id in 0..200 {
        let min = f64::from(random.u8(..20));
        let max = min + f64::from(random.u8(..10));
        let range = ValueRange {
            min: random.bool().then_some(min),
            max: random.bool().then_some(max),
        };
        watchdogs.watch(&RATE, range, WatchTarget::Single(Id(id)));
        ranges.push((range, WatchTarget::Single(Id(id))));
    }
    for (range, target) in ranges.split_off(150) {
        watchdogs.unwatch(&RATE, range, target);
    }
    let (mut measurements, mut old, mut value) =
        (Measurements::default(), WindowStats::default(), 10.0);
    for now in (0..1000).map(Time) {
        value = (value + f64::from(random.i8(-3..=3))).clamp(0.0, 30.0);
        measurements.add(value, now);
        let new = measurements.stats(Span(random.i64(5..20)), 0.8, now);
        let crossed = ranges
            .iter()
            .filter(|(range, _)| old.position(*range) != new.position(*range));
        assert_eq!(
            fired(&watchdogs, &old, &new),
            crossed.map(|(_, target)| *target).collect()
        );
        old = new;
    }
}

#[test]
fn single_and_cumulative_watchdogs_see_complex_conditions_on_an_update() {
    for granularity in ["single", "cumulative"] {
        let mut sim = SimulatedService::new(&format!("watchdogs = '{granularity}'"));
        sim.pushing("agent", "1s", "");
        let simple = sim.expect(json!({"confidence": {"min": 0.5}}));
        let complex = sim.expect(json!({"confidence": {"min": 0.8}, "accuracy": {"min": 0.8}}));
        for (confidence, accuracy, states) in [
            (0.9, 0.7, [Satisfied, Unsatisfied]),
            (0.9, 0.8, [Satisfied, Satisfied]),
            (0.6, 0.8, [Satisfied, Unsatisfied]),
            (0.4, 0.8, [Unsatisfied, Unsatisfied]),
            (0.8, 0.8, [Satisfied, Satisfied]),
        ] {
            sim.declare(
                "agent",
                json!({"confidence": {"value": confidence}, "accuracy": {"value": accuracy}}),
            );
            assert_eq!([simple, complex].map(|id| sim.read(id).state), states);
        }
    }
}
