//! What is stored brings everything back, and tells nobody anything twice.

use super::world::*;

const RANGE: &str = "sampling_rate = { min = 1, max = 600 }";

#[test]
fn a_restart_changes_no_state_and_repeats_the_actions_in_force() {
    for down_for in ["0s", "1h"] {
        let mut world = World::new(QUICK);
        world.pace.frequency = Span::minutes(5);
        world.polled("plain", "1s", RANGE);
        world
            .polled("sure", "2s", &format!("{RANGE}\ndeclares.confidence = 0.9"))
            .timed = true;
        world.add("agent", "Host", None, Some(Span::seconds(1)), "");
        world.add("seldom", "Log", None, Some(Span::minutes(1)), "");
        world.declare("agent", json!({"sampling_rate": {"max": 600}}));
        world.wait("3m");
        let ids = [
            world.expect(
                json!({"confidence": {"min": 0.5}, "sampling_rate": {"min": 100, "max": 200}}),
            ),
            world.expect(json!({"age": {"max": 0.4}, "latency": {"max": 10}})),
            world.expect(json!({"alternatives": {"min": 2}})),
            world.expect(at_least(6000.0)),
            world.subscribe("Host", json!([{"require": at_least(240.0)}])),
            world.subscribe("Log", json!([{"require": at_least(0.5)}])),
            world.subscribe("Log", json!([{"require": {"age": {"max": 30}}}])),
        ];
        world.wait("1m");
        let in_force = |world: &World| {
            let periods: Vec<_> = world.feeds.values().map(|feed| feed.period).collect();
            let treatments = (
                world.limits.clone(),
                world.paces.clone(),
                world.degraded.clone(),
            );
            let heard = (
                world.told.len(),
                world.log.len(),
                world.controller.advice("agent"),
            );
            (
                ids.map(|id| world.read(id).state),
                periods,
                world.lead.clone(),
                treatments,
                heard,
            )
        };
        let before = in_force(&world);
        assert_eq!(
            before.0,
            [
                Satisfied,
                Satisfied,
                Satisfied,
                Unsatisfied,
                Satisfied,
                Satisfied,
                Unsatisfied
            ]
        );
        world.restart(down_for);
        assert_eq!(in_force(&world), before);
        world.wait("10m");
        assert_eq!(in_force(&world), before, "{:?}", &world.told[ids.len()..]);
    }
}

#[test]
fn trouble_outlasts_a_restart_without_a_second_notice() {
    let mut world = World::new("window = '1m'");
    world.polled("sites", "1s", RANGE).timed = true;
    let ids = [
        world.expect(json!({"age": {"max": 5}})),
        world.expect(json!({"completeness": {"min": 0.9}})),
    ];
    world.wait("2m");
    world.feed("sites").frozen_at = Some(world.now);
    world.feed("sites").things = 50;
    world.wait("2m");
    world.restart("1m");
    world.wait("5m");
    assert_eq!(ids.map(|id| world.told(id)), [[Satisfied, Unsatisfied]; 2]);
}

#[test]
fn downtime_does_not_use_up_patience() {
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", RANGE);
    let id = world.expect(at_least(240.0));
    world.restart("1h");
    let stored: Standing = serde_json::from_str(&world.standings[&id]).unwrap();
    assert_eq!(stored.feedback()[0].state, Pending);
    world.wait("10s");
    assert_eq!(world.told(id), [Satisfied]);
}

#[test]
fn a_source_that_died_meanwhile_is_noticed() {
    let mut world = World::new(QUICK);
    world.pushing("agent", "1s", "");
    let id = world.expect(at_least(30.0));
    world.wait("10s");
    world.feed("agent").hangs = true;
    world.restart("1m");
    world.reaches(id, Unsatisfied, "5s");
}

/// Whatever happens, once all is well again every reachable expectation holds; and without demand
/// nothing is left in force.
#[test]
fn any_history_ends_well() {
    for seed in 0..8 {
        let granularity = ["single", "cumulative"][seed as usize % 2];
        let mut world = World::seeded(&format!("{QUICK}\nwatchdogs = '{granularity}'"), seed);
        let mut random = fastrand::Rng::with_seed(seed);
        world.polled("a", "1s", RANGE);
        world.polled("b", "700ms", RANGE).timed = true;
        let mut ids = Vec::new();
        for _ in 0..40 {
            let (name, rate) = (
                ["a", "b"][random.usize(..2)],
                f64::from(random.u32(10..500)),
            );
            match random.u8(..9) {
                0 => ids.push(world.expect(at_least(rate))),
                1 => ids
                    .push(world.expect(json!({"sampling_rate": {"min": rate, "max": rate * 1.3}}))),
                2 => ids.push(world.expect(json!({"age": {"max": 0.3 + rate / 100.0}}))),
                3 => {
                    ids.push(world.expect(
                        json!({"alternatives": {"min": 2}, "sampling_rate": {"min": rate}}),
                    ))
                }
                4 if !ids.is_empty() => world.delete(ids.swap_remove(random.usize(..ids.len()))),
                5 => world.feed(name).hangs ^= true,
                6 => world.feed(name).fails ^= true,
                7 => world.restart("5s"),
                _ => {}
            }
            world.wait(&format!("{}ms", random.u32(..6000)));
        }
        world
            .feeds
            .values_mut()
            .for_each(|feed| (feed.hangs, feed.fails) = (false, false));
        world.wait("3m");
        let heard = (world.told.len(), world.log.len());
        world.wait("1m");
        assert_eq!((world.told.len(), world.log.len()), heard, "seed {seed}");
        for id in ids {
            assert_eq!(
                world.read(id).state,
                Satisfied,
                "seed {seed}: {:?}",
                world.read(id)
            );
            assert!(world.told(id).windows(2).all(|pair| pair[0] != pair[1]));
            world.delete(id);
        }
        assert!(
            world
                .feeds
                .values()
                .all(|feed| feed.period == feed.own_period)
        );
        assert_eq!(world.lead, None);
    }
}
