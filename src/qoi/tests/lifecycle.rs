//! Adding, editing and removing expectations and sources.

use super::service::*;

#[test]
fn register_update_suspend_resume_revoke() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", RANGE);
    let id = sim.expect(at_least(100.0));
    let mut edit = |expectations, period| {
        sim.save(id, sim.subscriber("Site", expectations));
        sim.wait("10s");
        assert_eq!(sim.source("sites").period, Some(Span(period)));
        sim.notified(id)
    };
    let (slow, fast) = (at_least(100.0), at_least(200.0));
    edit(json!([{"require": slow}]), 500);
    let notified = edit(json!([{"utility": 5, "require": slow}]), 500);
    assert_eq!(notified, [Satisfied]);
    edit(json!([{"require": fast}]), 250);
    edit(json!([{"require": fast, "suspended": true}]), 1000);
    edit(json!([{"require": fast}]), 250);
    let expected = [Satisfied, Satisfied, Suspended, Pending, Satisfied];
    assert_eq!(edit(json!([]), 1000), expected);
    assert!(sim.stored_states.is_empty());
}

#[test]
fn a_subscription_is_served_under_the_most_useful_expectation_that_can_hold() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pushing("agent", "1s", RANGE).follows_advice = false;
    sim.wait("5s");
    let id = sim.subscribe(
        "Site",
        json!([
            {"utility": 1, "require": {"sampling_rate": {"min": 30, "max": 35}}, "excess": "merge"},
            {"utility": 9, "require": at_least(6000.0)},
            {"utility": 5, "require": at_least(120.0)},
        ]),
    );
    assert_eq!(sim.states(id), [Satisfied, Unsatisfied, Pending]);
    sim.wait("30s");
    assert_eq!(sim.states(id), [Satisfied, Unsatisfied, Unsatisfied]);
    assert_eq!(
        sim.limits[&id],
        Some(RateLimit {
            gap: Span(1715),
            excess: Excess::Merge
        })
    );
    sim.source("agent").follows_advice = true;
    sim.wait("3m");
    assert_eq!(sim.states(id), [Unsatisfied, Unsatisfied, Satisfied]);
    assert_eq!(sim.read(id).cause, Some(UnsatisfiedCause::Outranked));
    assert_eq!(sim.limits[&id], None);
    assert!(sim.degraded.is_empty());
}

#[test]
fn a_low_degree_tolerates_a_short_stall_and_a_high_one_gives_two_notices() {
    for (degree, notified) in [
        (0.5, &[Satisfied][..]),
        (0.95, &[Satisfied, Unsatisfied, Satisfied]),
    ] {
        let mut sim = SimulatedService::new(&format!("window = '1m'\ndegree = {degree}"));
        sim.polled("sites", "1s", "");
        let id = sim.expect(json!({"age": {"max": 2}}));
        sim.wait("2m");
        sim.source("sites").hangs = true;
        sim.wait("15s");
        sim.source("sites").hangs = false;
        sim.wait("5m");
        assert_eq!(sim.notified(id), notified);
    }
}

#[test]
fn monitorlets_come_and_go_with_their_source_and_satisfied_time_is_counted() {
    let mut sim = SimulatedService::new(&format!(
        "{QUICK}\n[property.resolution]\nunit = 'metres'\nmin = 0"
    ));
    let id = sim.expect(json!({"resolution": {"max": 10}}));
    sim.wait("1m");
    sim.polled("maps", "1s", "declares.resolution = 5");
    sim.wait("3m");
    assert_eq!(sim.controller.satisfied_share(id, sim.now), Some(0.75));
    let last = &sim.samples.last().unwrap().values;
    assert_eq!(last["resolution"], 5.0);
    assert_eq!(last["sampling_rate"], 60.0);
    assert_eq!(last["completeness"], 1.0);
    assert_eq!(
        sim.controller.required("Site", "resolution"),
        [ValueRange {
            min: None,
            max: Some(10.0)
        }]
    );
    assert!(sim.controller.profiles("Site")[0].leads);

    sim.sources.clear();
    sim.controller.handle_source_gone("maps");
    sim.settle();
    assert_eq!(sim.notified(id), [Unsatisfied, Satisfied, Unsatisfied]);
    assert_eq!(
        sim.reasons(id),
        json!([{"property": "resolution", "provided": null}])
    );
    sim.delete(id);
    assert_eq!(sim.controller.poll_deadline(), None);
}

#[test]
fn a_declared_value_survives_only_a_short_outage() {
    let mut sim = SimulatedService::new("window = '1m'");
    sim.polled("sites", "1s", "declares.confidence = 0.9");
    let id = sim.expect(json!({"confidence": {"min": 0.5}}));
    sim.source("sites").fails = true;
    sim.wait("50s");
    assert_eq!(sim.notified(id), [Satisfied]);
    sim.wait_for_state(id, Unsatisfied, "20s");
}

#[test]
fn a_slow_source_has_three_periods_to_show_its_rate() {
    let mut sim = SimulatedService::new("");
    sim.polled("daily", "1h", "");
    let id = sim.expect(at_least(0.01));
    sim.wait("2d");
    assert_eq!(sim.notified(id), [Satisfied]);
}

#[test]
fn a_steady_state_writes_nothing() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", RANGE);
    sim.expect(at_least(100.0));
    sim.expect(json!({"age": {"max": 0.01}}));
    sim.wait("10s");
    let before = (sim.writes, sim.log.len());
    sim.wait("10m");
    assert_eq!((sim.writes, sim.log.len()), before);
}
