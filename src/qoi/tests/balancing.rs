//! The Matcher, the Solver and the Guard.

use super::world::*;

const RANGE: &str = "sampling_rate = { min = 1, max = 600 }";

#[test]
fn the_guard_keeps_polls_within_the_budget() {
    let mut world = World::new(QUICK);
    world
        .polled("sites", "1s", &format!("{RANGE}\nbudget = 0.2"))
        .took = Span(50);
    world.wait("5s");
    let greedy = world.expect(at_least(300.0));
    assert_eq!(world.read(greedy).cause, Some(Cause::OverBudget));
    assert!(world.log.is_empty());

    // With its margin it would ask for 240, which is all of the budget.
    let modest = world.expect(at_least(200.0));
    world.reaches(modest, Satisfied, "5s");
    assert!((200..240).contains(&world.views_in("sites", "1m")));

    world.feed("sites").took = Span(150);
    world.reaches(modest, Unsatisfied, "10s");
    assert!(world.views_in("sites", "1m") <= 80);
    world.feed("sites").took = Span(20);
    world.wait("30s");
    assert_eq!(
        (world.read(modest).state, world.read(greedy).state),
        (Satisfied, Satisfied)
    );
}

#[test]
fn a_rate_at_the_very_limit_holds_despite_jitter() {
    let mut world = World::new("");
    world.jitter = 900;
    world.polled("sites", "30s", "");
    let id = world.expect(at_least(2.0));
    world.wait("6h");
    assert_eq!(world.told(id), [Satisfied]);
}

#[test]
fn the_guard_keeps_the_lead_for_a_satisfied_expectation() {
    let mut world = World::new(QUICK);
    world.polled("exact", "1s", "declares.accuracy = 0.99");
    world.polled("sure", "1s", "declares.confidence = 0.9");
    world.wait("5s");
    let first = world.expect(json!({"accuracy": {"min": 0.9}}));
    let second = world.subscribe(
        "Site",
        json!([{"utility": 100, "require": {"confidence": {"min": 0.8}}}]),
    );
    world.wait("1m");
    assert_eq!(
        (world.told(first), world.read(second).cause),
        (vec![Satisfied], Some(Cause::Conflict))
    );
    world.delete(first);
    world.reaches(second, Satisfied, "3s");
    assert_eq!(world.lead.as_deref(), Some("sure"));
    world.delete(second);
    assert_eq!(world.lead, None);
}

#[test]
fn the_guard_speeds_a_new_lead_up_for_those_that_it_takes_over() {
    let mut world = World::new(QUICK);
    world.polled("plain", "1s", RANGE);
    world.polled("sure", "1s", &format!("{RANGE}\ndeclares.confidence = 0.9"));
    let fast = world.expect(at_least(240.0));
    world.wait("10s");
    world.log.clear();
    let sure = world.expect(json!({"confidence": {"min": 0.8}}));
    assert_eq!(
        world.logged(),
        [
            "adaptPublisher relaxed",
            "adaptPublisher applied",
            "adjustRouting applied"
        ]
    );
    assert!(world.views_in("sure", "1m") >= 240);
    assert_eq!(
        (world.told(fast), world.told(sure)),
        (vec![Satisfied], vec![Satisfied])
    );
}

#[test]
fn the_guard_declines_advice_that_would_break_another() {
    let mut world = World::new(QUICK);
    world.pushing("agent", "1s", "");
    world.declare(
        "agent",
        json!({"accuracy": {"value": 0.5, "min": 0.1, "max": 1}}),
    );
    world.expect(json!({"accuracy": {"max": 0.6}}));
    let exact = world.expect(json!({"accuracy": {"min": 0.9}}));
    assert_eq!(
        (world.read(exact).cause, world.controller.advice("agent")),
        (Some(Cause::Conflict), vec![])
    );
}

#[test]
fn the_strategies_choose_different_leads() {
    for (strategy, lead) in [("utility", "exact"), ("subscribers", "sure")] {
        let mut world = World::new(&format!("{QUICK}\nstrategy = '{strategy}'"));
        world.subscribe(
            "Site",
            json!([{"utility": 10, "require": {"accuracy": {"min": 0.9}}}]),
        );
        (0..3).for_each(|_| _ = world.expect(json!({"confidence": {"min": 0.8}})));
        world.polled("plain", "1s", "");
        world.polled("exact", "1s", "declares.accuracy = 0.99");
        world.polled("sure", "1s", "declares.confidence = 0.9");
        world.wait("10s");
        assert_eq!(world.lead.as_deref(), Some(lead));
    }
}

#[test]
fn subscribers_together_pay_for_what_none_could_alone() {
    let costly = "sampling_rate = { max = 600, cost = 0.01 }";
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", costly);
    world.wait("5s");
    let first = world.expect(at_least(200.0));
    world.wait("10s");
    assert_eq!(world.read(first).cause, Some(Cause::TooCostly));
    let second = world.expect(at_least(200.0));
    world.wait("10s");
    assert_eq!(
        (world.read(first).state, world.read(second).state),
        (Satisfied, Satisfied)
    );

    let mut world = World::new(&format!("{QUICK}\nstrategy = 'subscribers'"));
    world.polled("sites", "1s", costly);
    let alone = world.expect(at_least(200.0));
    world.reaches(alone, Satisfied, "5s");
}

#[test]
fn an_expectation_that_cannot_be_met_changes_no_source() {
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", &format!("{RANGE}\nexpect_things = 125"));
    world.wait("5s");
    let id = world.expect(json!({"sampling_rate": {"min": 120}, "completeness": {"min": 0.95}}));
    world.wait("1m");
    let reasons = json!([{"property": "completeness", "provided": 0.8}, {"property": "sampling_rate", "provided": 60.0}]);
    assert_eq!(world.reasons(id), reasons);
    assert!(world.log.is_empty());
    world.feed("sites").things = 120;
    world.wait("15s");
    assert_eq!(world.told(id), [Unsatisfied, Pending, Satisfied]);
}

#[test]
fn completeness_adds_partial_views_up_and_forgets_in_time() {
    let mut world = World::new(QUICK);
    world.pushing("agents", "", "");
    let id = world.expect(json!({"completeness": {"min": 0.9}}));
    let push = |world: &mut World, hosts: u64, seconds: u64| {
        for key in (0..hosts).cycle().take(seconds as usize * 10) {
            let view = View {
                things: Things::Keys(&[key]),
                newest: None,
                took: Span::ZERO,
            };
            world.controller.handle_view("agents", view, world.now);
            world.wait("100ms");
        }
    };
    push(&mut world, 10, 10);
    push(&mut world, 5, 10);
    assert_eq!(
        world.reasons(id),
        json!([{"property": "completeness", "provided": 0.5}])
    );
    push(&mut world, 5, 40);
    assert_eq!(world.told(id), [Satisfied, Unsatisfied, Satisfied]);
}

#[test]
fn alternatives_are_adapted_too_and_counted_while_live() {
    let mut world = World::new(QUICK);
    for name in ["a", "b", "c"] {
        world.polled(name, "1s", if name == "c" { "" } else { RANGE });
    }
    let id = world.expect(json!({"sampling_rate": {"min": 120}, "alternatives": {"min": 2}}));
    world.wait("10s");
    assert!(world.views_in("b", "1m") >= 120);
    world.feed("b").fails = true;
    world.reaches(id, Unsatisfied, "1s");
    assert_eq!(
        world.told.last().unwrap().1.reasons,
        [Reason {
            property: "alternatives".into(),
            provided: Some(1.0)
        }]
    );
    world.feed("b").fails = false;
    world.reaches(id, Satisfied, "20s");
}

#[test]
fn a_dry_run_foretells_and_changes_nothing() {
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", RANGE);
    world.wait("5s");
    for (rate, state, asked) in [
        (30.0, Satisfied, None),
        (100.0, Pending, Some(120.0)),
        (601.0, Unsatisfied, None),
    ] {
        let subscriber = world.subscriber("Site", json!([{"require": at_least(rate)}]));
        let forecast = world.controller.dry_run(subscriber, world.now).unwrap();
        assert_eq!(
            (forecast.expectations[0].state, forecast.sampling_rate),
            (state, asked)
        );
    }
    let nobody = world.subscriber("Other", json!([{"require": at_least(1.0)}]));
    let forecast = world.controller.dry_run(nobody, world.now).unwrap();
    assert_eq!(forecast.expectations[0].reasons[0].provided, None);
    world.wait("5s");
    assert!(world.log.is_empty() && world.told.is_empty());
}
