//! The Matcher, the Solver and the Guard.

use super::service::*;

#[test]
fn the_guard_keeps_polls_within_the_budget() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", &format!("{RANGE}\nbudget = 0.2"))
        .took = Span(50);
    sim.wait("5s");
    let greedy = sim.expect(at_least(300.0));
    assert_eq!(sim.read(greedy).cause, Some(UnsatisfiedCause::OverBudget));
    assert!(sim.log.is_empty());

    // With the margin, this would ask for 240 a minute, which is the whole budget.
    let modest = sim.expect(at_least(200.0));
    sim.wait_for_state(modest, Satisfied, "5s");
    assert!((200..240).contains(&sim.views_in("sites", "1m")));

    sim.source("sites").took = Span(150);
    sim.wait_for_state(modest, Unsatisfied, "10s");
    assert!(sim.views_in("sites", "1m") <= 80);
    sim.source("sites").took = Span(20);
    sim.wait("30s");
    assert_eq!(sim.read(modest).state, Satisfied);
    assert_eq!(sim.read(greedy).state, Satisfied);
}

#[test]
fn a_rate_at_the_very_limit_holds_despite_jitter() {
    let mut sim = SimulatedService::new("");
    sim.jitter = 900;
    sim.polled("sites", "30s", "");
    let id = sim.expect(at_least(2.0));
    sim.wait("6h");
    assert_eq!(sim.notified(id), [Satisfied]);
}

#[test]
fn the_guard_keeps_the_leader_for_a_satisfied_expectation() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("exact", "1s", "declares.accuracy = 0.99");
    sim.polled("sure", "1s", "declares.confidence = 0.9");
    sim.wait("5s");
    let first = sim.expect(json!({"accuracy": {"min": 0.9}}));
    let second = sim.subscribe(
        "Site",
        json!([{"utility": 100, "require": {"confidence": {"min": 0.8}}}]),
    );
    sim.wait("1m");
    assert_eq!(sim.notified(first), vec![Satisfied]);
    assert_eq!(sim.read(second).cause, Some(UnsatisfiedCause::Conflict));
    sim.delete(first);
    sim.wait_for_state(second, Satisfied, "3s");
    assert_eq!(sim.leader.as_deref(), Some("sure"));
    sim.delete(second);
    assert_eq!(sim.leader, None);
}

#[test]
fn the_guard_speeds_a_new_leader_up_for_the_expectations_that_it_takes_over() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("plain", "1s", RANGE);
    sim.polled("sure", "1s", &format!("{RANGE}\ndeclares.confidence = 0.9"));
    let fast = sim.expect(at_least(240.0));
    sim.wait("10s");
    sim.log.clear();
    let sure = sim.expect(json!({"confidence": {"min": 0.8}}));
    assert_eq!(
        sim.logged(),
        [
            "adaptPublisher relaxed",
            "adaptPublisher applied",
            "adjustRouting applied"
        ]
    );
    assert!(sim.views_in("sure", "1m") >= 240);
    assert_eq!(sim.notified(fast), vec![Satisfied]);
    assert_eq!(sim.notified(sure), vec![Satisfied]);
}

#[test]
fn the_guard_declines_advice_that_would_break_another() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pushing("agent", "1s", "");
    sim.declare(
        "agent",
        json!({"accuracy": {"value": 0.5, "min": 0.1, "max": 1}}),
    );
    sim.expect(json!({"accuracy": {"max": 0.6}}));
    let exact = sim.expect(json!({"accuracy": {"min": 0.9}}));
    assert_eq!(sim.read(exact).cause, Some(UnsatisfiedCause::Conflict));
    assert_eq!(sim.advice("agent"), vec![]);
}

#[test]
fn the_strategies_choose_different_leaders() {
    for (strategy, leader) in [("utility", "exact"), ("subscribers", "sure")] {
        let mut sim = SimulatedService::new(&format!("{QUICK}\nstrategy = '{strategy}'"));
        sim.subscribe(
            "Site",
            json!([{"utility": 10, "require": {"accuracy": {"min": 0.9}}}]),
        );
        (0..3).for_each(|_| _ = sim.expect(json!({"confidence": {"min": 0.8}})));
        sim.polled("plain", "1s", "");
        sim.polled("exact", "1s", "declares.accuracy = 0.99");
        sim.polled("sure", "1s", "declares.confidence = 0.9");
        sim.wait("10s");
        assert_eq!(sim.leader.as_deref(), Some(leader));
    }
}

#[test]
fn subscribers_together_pay_for_what_none_could_alone() {
    let costly = "sampling_rate = { max = 600, cost = 0.01 }";
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", costly);
    sim.wait("5s");
    let first = sim.expect(at_least(200.0));
    sim.wait("10s");
    assert_eq!(sim.read(first).cause, Some(UnsatisfiedCause::TooCostly));
    let second = sim.expect(at_least(200.0));
    sim.wait("10s");
    assert_eq!(sim.read(first).state, Satisfied);
    assert_eq!(sim.read(second).state, Satisfied);

    let mut sim = SimulatedService::new(&format!("{QUICK}\nstrategy = 'subscribers'"));
    sim.polled("sites", "1s", costly);
    let alone = sim.expect(at_least(200.0));
    sim.wait_for_state(alone, Satisfied, "5s");
}

#[test]
fn an_expectation_that_cannot_be_met_changes_no_source() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", &format!("{RANGE}\nexpect_things = 125"));
    sim.wait("5s");
    let id = sim.expect(json!({"sampling_rate": {"min": 120}, "completeness": {"min": 0.95}}));
    sim.wait("1m");
    let reasons = json!([{"property": "completeness", "provided": 0.8}, {"property": "sampling_rate", "provided": 60.0}]);
    assert_eq!(sim.reasons(id), reasons);
    assert!(sim.log.is_empty());
    sim.source("sites").things = 120;
    sim.wait("15s");
    assert_eq!(sim.notified(id), [Unsatisfied, Pending, Satisfied]);
}

#[test]
fn completeness_adds_partial_views_up_and_forgets_in_time() {
    let mut sim = SimulatedService::new(QUICK);
    sim.pushing("agents", "", "");
    let id = sim.expect(json!({"completeness": {"min": 0.9}}));
    let push = |sim: &mut SimulatedService, hosts: u64, seconds: u64| {
        for key in (0..hosts).cycle().take(seconds as usize * 10) {
            let view = ViewMetrics {
                things: ReportedThings::Keys(&[key]),
                newest: None,
                took: Span::ZERO,
            };
            sim.controller.handle_view("agents", view, sim.now);
            sim.wait("100ms");
        }
    };
    push(&mut sim, 10, 10);
    push(&mut sim, 5, 10);
    assert_eq!(
        sim.reasons(id),
        json!([{"property": "completeness", "provided": 0.5}])
    );
    push(&mut sim, 5, 40);
    assert_eq!(sim.notified(id), [Satisfied, Unsatisfied, Satisfied]);
}

#[test]
fn alternatives_are_adapted_too_and_counted_while_live() {
    let mut sim = SimulatedService::new(QUICK);
    for name in ["a", "b", "c"] {
        sim.polled(name, "1s", if name == "c" { "" } else { RANGE });
    }
    let id = sim.expect(json!({"sampling_rate": {"min": 120}, "alternatives": {"min": 2}}));
    sim.wait("10s");
    assert!(sim.views_in("b", "1m") >= 120);
    sim.source("b").fails = true;
    sim.wait_for_state(id, Unsatisfied, "1s");
    assert_eq!(
        sim.notified.last().unwrap().1.reasons,
        [Reason {
            property: "alternatives".into(),
            provided: Some(1.0)
        }]
    );
    sim.source("b").fails = false;
    sim.wait_for_state(id, Satisfied, "20s");
}

#[test]
fn a_dry_run_forecasts_and_changes_nothing() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("sites", "1s", RANGE);
    sim.wait("5s");
    for (rate, state, asked) in [
        (30.0, Satisfied, None),
        (100.0, Pending, Some(120.0)),
        (601.0, Unsatisfied, None),
    ] {
        let subscriber = sim.subscriber("Site", json!([{"require": at_least(rate)}]));
        let forecast = sim.controller.dry_run(subscriber, sim.now).unwrap();
        assert_eq!(forecast.expectations[0].state, state);
        assert_eq!(forecast.sampling_rate, asked);
    }
    let nobody = sim.subscriber("Other", json!([{"require": at_least(1.0)}]));
    let forecast = sim.controller.dry_run(nobody, sim.now).unwrap();
    assert_eq!(forecast.expectations[0].reasons[0].provided, None);
    sim.wait("5s");
    assert!(sim.log.is_empty() && sim.notified.is_empty());
}
