//! Each of the four actions, from the expectation to its effect and back.

use super::service::*;

#[test]
fn polling_and_advice_follow_expectations_under_jitter() {
    for seed in 0..30 {
        let mut sim = SimulatedService::seeded(QUICK, seed);
        sim.jitter = 150;
        sim.add("hosts", "Host", None, None, "").follows_advice = false;
        sim.polled("sites", "1s", "sampling_rate = { min = 60, max = 600 }");
        sim.wait(&format!("{}ms", 10 + seed * 50));

        let impossible = sim.expect(at_least(6000.0));
        assert_eq!(sim.read(impossible).state, Unsatisfied);
        assert_eq!(sim.reasons(impossible)[0]["property"], "sampling_rate");
        assert!(sim.reasons(impossible)[0]["provided"].is_number());
        let undeclared = sim.expect(json!({"confidence": {"min": 0.5}}));
        assert_eq!(
            sim.reasons(undeclared),
            json!([{"property": "confidence", "provided": null}])
        );
        assert!(sim.views_in("sites", "2s") <= 3);
        assert!(sim.log.is_empty());

        let fast = sim.expect(at_least(240.0));
        sim.wait("500ms");
        assert_eq!(sim.read(fast).state, Pending);
        sim.wait_for_state(fast, Satisfied, "5s");
        assert!(sim.views_in("sites", "2s") >= 8);
        assert_eq!(sim.notified(fast), [Satisfied]);
        sim.delete(fast);
        assert!(sim.views_in("sites", "2s") <= 3);

        sim.declare("hosts", json!({"sampling_rate": {"min": 1, "max": 600}}));
        sim.view("hosts");
        let advised = sim.subscribe("Host", json!([{"require": at_least(240.0)}]));
        sim.wait("1s");
        assert_eq!(
            json!(sim.view("hosts")),
            json!([{"capability": "sampling_rate", "target": 288.0}])
        );
        assert_eq!(sim.read(advised).state, Pending);
        sim.source("hosts").period = Some(Span(70));
        sim.wait_for_state(advised, Satisfied, "5s");
        sim.source("hosts").hangs = true;
        sim.wait_for_state(advised, Unsatisfied, "5s");
        assert_eq!(sim.notified(impossible), [Unsatisfied], "seed {seed}");
    }
}

#[test]
fn one_source_serves_30_to_35_beside_at_least_120() {
    let mut sim = SimulatedService::new("");
    sim.polled("sites", "1m", RANGE);
    let slow = sim.expect(json!({"sampling_rate": {"min": 30, "max": 35}}));
    sim.wait_for_state(slow, Satisfied, "3m");
    assert!((30..=35).contains(&sim.views_in("sites", "1m")));
    let fast = sim.expect(at_least(120.0));
    sim.wait_for_state(fast, Satisfied, "3m");
    sim.wait("20m");
    assert_eq!(sim.notified(slow), vec![Satisfied]);
    assert_eq!(sim.notified(fast), vec![Satisfied]);
    assert!(!sim.limits.contains_key(&fast));

    assert!(sim.source("sites").period <= Some(Span(500)));
    assert!((30..=35).contains(&(60_000 / sim.limits[&slow].unwrap().gap.0)));

    sim.delete(fast);
    assert!((30..=35).contains(&sim.views_in("sites", "1m")));
    sim.wait("20m");
    assert_eq!(sim.notified(slow), [Satisfied]);
    sim.delete(slow);
    assert_eq!(sim.source("sites").period, Some(Span::minutes(1)));
    assert_eq!(sim.limits[&slow], None);
    assert!(sim.stored_states.is_empty());
}

#[test]
fn a_publisher_that_ignores_advice_ends_in_rollback() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pushing("agent", "1s", RANGE).follows_advice = false;
    sim.wait("5s");
    let id = sim.expect(at_least(240.0));
    sim.wait("19s");
    assert_eq!(sim.read(id).state, Pending);
    assert_eq!(sim.advice("agent").len(), 1);
    sim.wait("1s");
    assert_eq!(sim.read(id).cause, Some(UnsatisfiedCause::Unconfirmed));
    assert!((58.0..62.0).contains(&sim.read(id).reasons[0].provided.unwrap()));
    assert_eq!(
        sim.logged(),
        ["adaptPublisher applied", "adaptPublisher rolled_back"]
    );
    assert!(sim.degraded[&id]);
    sim.wait("90s");
    assert_eq!(sim.advice("agent"), []);

    // Retries cause no notice until one succeeds.
    sim.wait("10m");
    assert_eq!(sim.notified(id), [Unsatisfied]);
    sim.source("agent").follows_advice = true;
    sim.wait_for_state(id, Satisfied, "3m");
    assert!(!sim.degraded[&id]);
}

#[test]
fn a_publisher_is_advised_only_once_it_is_too_slow() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pushing("agent", "100ms", RANGE);
    sim.wait("5s");
    let id = sim.expect(at_least(120.0));
    sim.wait("10s");
    assert_eq!(sim.advice("agent"), []);
    sim.source("agent").own_period = Some(Span::seconds(1));
    sim.wait("30s");
    assert_eq!(sim.notified(id), [Satisfied, Pending, Satisfied]);
    sim.delete(id);
    assert_eq!(sim.advice("agent"), []);
}

#[test]
fn advice_is_in_the_publishers_own_names_and_units() {
    let mut sim = SimulatedService::new(QUICK);
    let mappings =
        "mappings.pause_ms = { property = 'sampling_rate', scale = 60000, inverse = true }
                    mappings.sure = { property = 'confidence', scale = 0.01 }";
    sim.pushing("agent", "1s", mappings);
    let declaration =
        |sure| json!({"pause_ms": {"min": 100, "max": 5000}, "sure": {"value": sure, "max": 99}});
    sim.declare("agent", declaration(70));
    sim.wait("5s");
    let id = sim.expect(json!({"sampling_rate": {"min": 250}, "confidence": {"min": 0.95}}));
    let advice = json!([{"capability": "pause_ms", "target": 200.0}, {"capability": "sure", "target": 95.0}]);
    assert_eq!(json!(sim.advice("agent")), advice);
    sim.source("agent").own_period = Some(Span(200));
    sim.wait("8s");
    assert_eq!(sim.read(id).state, Pending);
    sim.declare("agent", declaration(95));
    assert_eq!(sim.notified(id), [Satisfied]);
}

#[test]
fn subscribers_of_a_stalling_replica_move_to_the_other() {
    for (hangs, rate) in [(true, 30.0), (true, 120.0), (false, 30.0), (false, 120.0)] {
        let mut sim = SimulatedService::new(QUICK);
        sim.polled("first", "1s", RANGE);
        sim.polled("second", "1s", RANGE);
        let id = sim.expect(at_least(rate));
        sim.wait("10s");
        assert_eq!(sim.notified(id), vec![Satisfied]);
        assert_eq!(sim.leader.as_deref(), None);
        assert_eq!(sim.source("second").period, Some(Span::seconds(1)));

        (sim.source("first").hangs, sim.source("first").fails) = (hangs, !hangs);
        sim.wait("4s");
        assert_eq!(sim.leader.as_deref(), Some("second"));
        sim.wait("1m");
        assert_eq!(sim.read(id).state, Satisfied);
        assert_eq!(sim.leader.as_deref(), Some("second"));
        assert!(!sim.notified(id).contains(&Unsatisfied), "{hangs} {rate}");
        assert_eq!(sim.source("first").period, Some(Span::seconds(1)));

        // The first source leads again only if it needs no adapting.
        let notified = sim.notified(id);
        (sim.source("first").hangs, sim.source("first").fails) = (false, false);
        sim.wait("5m");
        assert_eq!(sim.leader.is_none(), rate < 60.0);
        assert_eq!(sim.notified(id), notified);
    }
}

#[test]
fn a_frozen_table_gives_one_notice() {
    for (config, seed) in [("", 1), (RANGE, 2), (RANGE, 3), (RANGE, 4)] {
        let mut sim = SimulatedService::seeded(QUICK, seed);
        sim.polled("sites", "1s", config).timed = true;
        let id = sim.expect(json!({"age": {"max": 5}}));
        sim.wait(&format!("{}ms", 10_000 + seed * 270));
        sim.source("sites").frozen_at = Some(sim.now);
        sim.wait("10m");
        assert_eq!(sim.notified(id), [Satisfied, Unsatisfied]);
        assert!((599.0..601.0).contains(&sim.read(id).reasons[0].provided.unwrap()));
        assert_eq!(sim.source("sites").period, Some(Span::seconds(1)));
        sim.source("sites").frozen_at = None;
        sim.wait("10s");
        assert_eq!(sim.notified(id), [Satisfied, Unsatisfied, Satisfied]);
    }
}

#[test]
fn a_maximum_age_speeds_polling_up() {
    let mut sim = SimulatedService::new("");
    sim.polled("sites", "2m", RANGE);
    sim.wait("10m");
    let id = sim.expect(json!({"age": {"max": 30}}));
    sim.wait("1h");
    assert_eq!(sim.notified(id), [Satisfied]);
    assert_eq!(sim.source("sites").period, Some(Span::seconds(25)));
}

#[test]
fn latency_shortens_the_pace_and_is_measured_on_sent_notices() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pace = Pace {
        gather: Span::seconds(1),
        frequency: Span::minutes(5),
    };
    sim.polled("sites", "1s", "");
    sim.wait("5s");
    let id = sim.expect(json!({"latency": {"max": 8}}));
    assert_eq!(
        sim.paces[&id],
        Some(Pace {
            gather: Span::seconds(1),
            frequency: Span::seconds(2)
        })
    );
    // A notice from before the expectation does not count.
    sim.controller
        .handle_notice_sent(id, Span::minutes(4), sim.now);
    sim.wait("1m");
    assert_eq!(sim.notified(id), [Satisfied]);

    let send = |sim: &mut SimulatedService, count, seconds| {
        (0..count).for_each(|_| {
            sim.controller
                .handle_notice_sent(id, Span::seconds(seconds), sim.now)
        });
        sim.settle();
    };
    send(&mut sim, 40, 2);
    send(&mut sim, 2, 12);
    assert_eq!(sim.read(id).state, Satisfied);
    send(&mut sim, 1, 12);
    assert_eq!(
        sim.reasons(id),
        json!([{"property": "latency", "provided": 12.0}])
    );
    send(&mut sim, 20, 2);
    assert_eq!(sim.notified(id), [Satisfied, Unsatisfied, Satisfied]);
    sim.delete(id);
    assert_eq!(sim.paces[&id], None);
}

#[test]
fn a_failed_action_rolls_its_plan_back() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("first", "1s", "");
    sim.polled("second", "1s", RANGE).fails_actions = true;
    sim.wait("5s");
    let id = sim.expect(json!({"sampling_rate": {"min": 120, "max": 200}}));
    assert_eq!(sim.read(id).state, Unsatisfied);
    assert_eq!(sim.leader.as_deref(), None);
    assert_eq!(sim.limits[&id], None);
    assert!(sim.logged().contains(&"adaptPublisher failed".into()));
    assert!(sim.logged().contains(&"adjustRouting rolled_back".into()));
    sim.source("second").fails_actions = false;
    sim.wait_for_state(id, Satisfied, "30s");
}

#[test]
fn a_failed_rate_controller_leaves_the_source_as_it_was() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", RANGE);
    let id = sim.expect(json!({"sampling_rate": {"min": 120, "max": 200}}));
    let action = Action::Limit {
        subscription: id,
        limit: sim.limits[&id],
    };
    sim.controller.handle_failure(&action, "no room", sim.now);
    sim.settle();
    assert_eq!(sim.read(id).cause, Some(UnsatisfiedCause::Failed));
    assert_eq!(
        sim.logged()[2..],
        [
            "rateController failed",
            "adaptPublisher rolled_back",
            "rateController rolled_back"
        ]
    );
    assert_eq!(sim.source("sites").period, Some(Span::seconds(1)));
}
