//! The stored state restores everything after a restart, and no notice is repeated.

use super::service::*;

#[test]
fn a_restart_changes_no_state_and_repeats_the_actions_in_force() {
    for down_for in ["0s", "1h"] {
        let mut sim = SimulatedService::new(QUICK);
        sim.pace.frequency = Span::minutes(5);
        sim.polled("plain", "1s", RANGE);
        sim.polled("sure", "2s", &format!("{RANGE}\ndeclares.confidence = 0.9"))
            .timed = true;
        sim.add("agent", "Host", None, Some(Span::seconds(1)), "");
        sim.add("seldom", "Log", None, Some(Span::minutes(1)), "");
        sim.declare("agent", json!({"sampling_rate": {"max": 600}}));
        sim.wait("3m");
        let ids = [
            sim.expect(
                json!({"confidence": {"min": 0.5}, "sampling_rate": {"min": 100, "max": 200}}),
            ),
            sim.expect(json!({"age": {"max": 0.4}, "latency": {"max": 10}})),
            sim.expect(json!({"alternatives": {"min": 2}})),
            sim.expect(at_least(6000.0)),
            sim.subscribe("Host", json!([{"require": at_least(240.0)}])),
            sim.subscribe("Log", json!([{"require": at_least(0.5)}])),
            sim.subscribe("Log", json!([{"require": {"age": {"max": 30}}}])),
        ];
        sim.wait("1m");
        let in_force = |sim: &SimulatedService| {
            let periods: Vec<_> = sim.sources.values().map(|source| source.period).collect();
            let policies = (sim.limits.clone(), sim.paces.clone(), sim.degraded.clone());
            let emitted = (sim.notified.len(), sim.log.len(), sim.advice("agent"));
            (
                ids.map(|id| sim.read(id).state),
                periods,
                sim.leader.clone(),
                policies,
                emitted,
            )
        };
        let before = in_force(&sim);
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
        sim.restart(down_for);
        assert_eq!(in_force(&sim), before);
        sim.wait("10m");
        assert_eq!(in_force(&sim), before, "{:?}", &sim.notified[ids.len()..]);
    }
}

#[test]
fn an_unsatisfied_expectation_is_not_notified_again_after_a_restart() {
    let mut sim = SimulatedService::new("window = '1m'");
    sim.polled("sites", "1s", RANGE).timed = true;
    let ids = [
        sim.expect(json!({"age": {"max": 5}})),
        sim.expect(json!({"completeness": {"min": 0.9}})),
    ];
    sim.wait("2m");
    sim.source("sites").frozen_at = Some(sim.now);
    sim.source("sites").things = 50;
    sim.wait("2m");
    sim.restart("1m");
    sim.wait("5m");
    assert_eq!(
        ids.map(|id| sim.notified(id)),
        [[Satisfied, Unsatisfied]; 2]
    );
}

#[test]
fn downtime_does_not_use_up_patience() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", RANGE);
    let id = sim.expect(at_least(240.0));
    sim.restart("1h");
    let stored: ExpectationState = serde_json::from_str(&sim.stored_states[&id]).unwrap();
    assert_eq!(stored.feedback()[0].state, Pending);
    sim.wait("10s");
    assert_eq!(sim.notified(id), [Satisfied]);
}

#[test]
fn a_source_that_died_during_downtime_is_detected() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pushing("agent", "1s", "");
    let id = sim.expect(at_least(30.0));
    sim.wait("10s");
    sim.source("agent").hangs = true;
    sim.restart("1m");
    sim.wait_for_state(id, Unsatisfied, "5s");
}

/// Databases hold this JSON, so its keys must stay as they are.
#[test]
fn stored_states_keep_their_keys() {
    let mut sim = SimulatedService::new(QUICK);
    let id = sim.expect(at_least(1.0));
    let stored: Value = serde_json::from_str(&sim.stored_states[&id]).unwrap();
    assert_eq!(stored["expectations"][0][1]["resting"], json!({}));
    assert!(stored["tally"].is_object());
    assert!(json!(SourceQualityState::default()).get("habit").is_some());
}

/// After any sequence of faults, every reachable expectation holds once the sources recover.
/// Without demand, no adaptation stays in force.
#[test]
fn expectations_recover_after_any_sequence_of_faults() {
    for seed in 0..8 {
        let granularity = ["single", "cumulative"][seed as usize % 2];
        let mut sim =
            SimulatedService::seeded(&format!("{QUICK}\nwatchdogs = '{granularity}'"), seed);
        let mut random = fastrand::Rng::with_seed(seed);
        sim.polled("a", "1s", RANGE);
        sim.polled("b", "700ms", RANGE).timed = true;
        let mut ids = Vec::new();
        for _ in 0..40 {
            let (name, rate) = (
                ["a", "b"][random.usize(..2)],
                f64::from(random.u32(10..500)),
            );
            match random.u8(..9) {
                0 => ids.push(sim.expect(at_least(rate))),
                1 => {
                    ids.push(sim.expect(json!({"sampling_rate": {"min": rate, "max": rate * 1.3}})))
                }
                2 => ids.push(sim.expect(json!({"age": {"max": 0.3 + rate / 100.0}}))),
                3 => ids.push(
                    sim.expect(json!({"alternatives": {"min": 2}, "sampling_rate": {"min": rate}})),
                ),
                4 if !ids.is_empty() => sim.delete(ids.swap_remove(random.usize(..ids.len()))),
                5 => sim.source(name).hangs ^= true,
                6 => sim.source(name).fails ^= true,
                7 => sim.restart("5s"),
                _ => {}
            }
            sim.wait(&format!("{}ms", random.u32(..6000)));
        }
        sim.sources
            .values_mut()
            .for_each(|source| (source.hangs, source.fails) = (false, false));
        sim.wait("3m");
        let emitted = (sim.notified.len(), sim.log.len());
        sim.wait("1m");
        assert_eq!((sim.notified.len(), sim.log.len()), emitted, "seed {seed}");
        for id in ids {
            assert_eq!(
                sim.read(id).state,
                Satisfied,
                "seed {seed}: {:?}",
                sim.read(id)
            );
            assert!(sim.notified(id).windows(2).all(|pair| pair[0] != pair[1]));
            sim.delete(id);
        }
        assert!(
            sim.sources
                .values()
                .all(|source| source.period == source.own_period)
        );
        assert_eq!(sim.leader, None);
    }
}
