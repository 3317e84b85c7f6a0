//! Each of the four actions, from the expectation to its effect and back.

use super::world::*;

const RANGE: &str = "sampling_rate = { min = 1, max = 600 }";

#[test]
fn polling_and_advice_follow_expectations_under_jitter() {
    for seed in 0..30 {
        let mut world = World::seeded(QUICK, seed);
        world.jitter = 150;
        world.add("hosts", "Host", None, None, "").follows_advice = false;
        world.polled("sites", "1s", "sampling_rate = { min = 60, max = 600 }");
        world.wait(&format!("{}ms", 10 + seed * 50));

        let impossible = world.expect(at_least(6000.0));
        assert_eq!(world.read(impossible).state, Unsatisfied);
        assert_eq!(world.reasons(impossible)[0]["property"], "sampling_rate");
        assert!(world.reasons(impossible)[0]["provided"].is_number());
        let undeclared = world.expect(json!({"confidence": {"min": 0.5}}));
        assert_eq!(
            world.reasons(undeclared),
            json!([{"property": "confidence", "provided": null}])
        );
        assert!(world.views_in("sites", "2s") <= 3);
        assert!(world.log.is_empty());

        let fast = world.expect(at_least(240.0));
        world.wait("500ms");
        assert_eq!(world.read(fast).state, Pending);
        world.reaches(fast, Satisfied, "5s");
        assert!(world.views_in("sites", "2s") >= 8);
        assert_eq!(world.told(fast), [Satisfied]);
        world.delete(fast);
        assert!(world.views_in("sites", "2s") <= 3);

        world.declare("hosts", json!({"sampling_rate": {"min": 1, "max": 600}}));
        world.view("hosts");
        let wish = world.subscribe("Host", json!([{"require": at_least(240.0)}]));
        world.wait("1s");
        assert_eq!(
            json!(world.view("hosts")),
            json!([{"capability": "sampling_rate", "target": 288.0}])
        );
        assert_eq!(world.read(wish).state, Pending);
        world.feed("hosts").period = Some(Span(70));
        world.reaches(wish, Satisfied, "5s");
        world.feed("hosts").hangs = true;
        world.reaches(wish, Unsatisfied, "5s");
        assert_eq!(world.told(impossible), [Unsatisfied], "seed {seed}");
    }
}

#[test]
fn one_source_serves_30_to_35_beside_at_least_120() {
    let mut world = World::new("");
    world.polled("sites", "1m", RANGE);
    let slow = world.expect(json!({"sampling_rate": {"min": 30, "max": 35}}));
    world.reaches(slow, Satisfied, "3m");
    assert!((30..=35).contains(&world.views_in("sites", "1m")));
    let fast = world.expect(at_least(120.0));
    world.reaches(fast, Satisfied, "3m");
    world.wait("20m");
    assert_eq!(
        (world.told(slow), world.told(fast)),
        (vec![Satisfied], vec![Satisfied])
    );
    assert!(!world.limits.contains_key(&fast));

    assert!(world.feed("sites").period <= Some(Span(500)));
    assert!((30..=35).contains(&(60_000 / world.limits[&slow].unwrap().gap.0)));

    world.delete(fast);
    assert!((30..=35).contains(&world.views_in("sites", "1m")));
    world.wait("20m");
    assert_eq!(world.told(slow), [Satisfied]);
    world.delete(slow);
    assert_eq!(
        (world.feed("sites").period, world.limits[&slow]),
        (Some(Span::minutes(1)), None)
    );
    assert!(world.standings.is_empty());
}

#[test]
fn a_publisher_that_ignores_advice_ends_in_rollback() {
    let mut world = World::new(QUICK);
    world.pushing("agent", "1s", RANGE).follows_advice = false;
    world.wait("5s");
    let id = world.expect(at_least(240.0));
    world.wait("19s");
    assert_eq!(
        (world.read(id).state, world.controller.advice("agent").len()),
        (Pending, 1)
    );
    world.wait("1s");
    assert_eq!(world.read(id).cause, Some(Cause::Unconfirmed));
    assert!((58.0..62.0).contains(&world.read(id).reasons[0].provided.unwrap()));
    assert_eq!(
        world.logged(),
        ["adaptPublisher applied", "adaptPublisher rolled_back"]
    );
    assert!(world.degraded[&id]);
    world.wait("90s");
    assert_eq!(world.controller.advice("agent"), []);

    // Later tries are silent until one works.
    world.wait("10m");
    assert_eq!(world.told(id), [Unsatisfied]);
    world.feed("agent").follows_advice = true;
    world.reaches(id, Satisfied, "3m");
    assert!(!world.degraded[&id]);
}

#[test]
fn a_publisher_is_advised_only_once_it_is_too_slow() {
    let mut world = World::new(QUICK);
    world.pushing("agent", "100ms", RANGE);
    world.wait("5s");
    let id = world.expect(at_least(120.0));
    world.wait("10s");
    assert_eq!(world.controller.advice("agent"), []);
    world.feed("agent").own_period = Some(Span::seconds(1));
    world.wait("30s");
    assert_eq!(world.told(id), [Satisfied, Pending, Satisfied]);
    world.delete(id);
    assert_eq!(world.controller.advice("agent"), []);
}

#[test]
fn advice_is_in_the_publishers_own_names_and_units() {
    let mut world = World::new(QUICK);
    let mappings =
        "mappings.pause_ms = { property = 'sampling_rate', scale = 60000, inverse = true }
                    mappings.sure = { property = 'confidence', scale = 0.01 }";
    world.pushing("agent", "1s", mappings);
    let declaration =
        |sure| json!({"pause_ms": {"min": 100, "max": 5000}, "sure": {"value": sure, "max": 99}});
    world.declare("agent", declaration(70));
    world.wait("5s");
    let id = world.expect(json!({"sampling_rate": {"min": 250}, "confidence": {"min": 0.95}}));
    let advice = json!([{"capability": "pause_ms", "target": 200.0}, {"capability": "sure", "target": 95.0}]);
    assert_eq!(json!(world.controller.advice("agent")), advice);
    world.feed("agent").own_period = Some(Span(200));
    world.wait("8s");
    assert_eq!(world.read(id).state, Pending);
    world.declare("agent", declaration(95));
    assert_eq!(world.told(id), [Satisfied]);
}

#[test]
fn subscribers_of_a_stalling_replica_move_to_the_other() {
    for (hangs, rate) in [(true, 30.0), (true, 120.0), (false, 30.0), (false, 120.0)] {
        let mut world = World::new(QUICK);
        world.polled("first", "1s", RANGE);
        world.polled("second", "1s", RANGE);
        let id = world.expect(at_least(rate));
        world.wait("10s");
        assert_eq!(
            (world.told(id), world.lead.as_deref()),
            (vec![Satisfied], None)
        );
        assert_eq!(world.feed("second").period, Some(Span::seconds(1)));

        (world.feed("first").hangs, world.feed("first").fails) = (hangs, !hangs);
        world.wait("4s");
        assert_eq!(world.lead.as_deref(), Some("second"));
        world.wait("1m");
        assert_eq!(
            (world.read(id).state, world.lead.as_deref()),
            (Satisfied, Some("second"))
        );
        assert!(!world.told(id).contains(&Unsatisfied), "{hangs} {rate}");
        assert_eq!(world.feed("first").period, Some(Span::seconds(1)));

        // The lead returns only if that takes no adapting.
        let told = world.told(id);
        (world.feed("first").hangs, world.feed("first").fails) = (false, false);
        world.wait("5m");
        assert_eq!(world.lead.is_none(), rate < 60.0);
        assert_eq!(world.told(id), told);
    }
}

#[test]
fn a_frozen_table_gives_one_notice() {
    for (terms, seed) in [("", 1), (RANGE, 2), (RANGE, 3), (RANGE, 4)] {
        let mut world = World::seeded(QUICK, seed);
        world.polled("sites", "1s", terms).timed = true;
        let id = world.expect(json!({"age": {"max": 5}}));
        world.wait(&format!("{}ms", 10_000 + seed * 270));
        world.feed("sites").frozen_at = Some(world.now);
        world.wait("10m");
        assert_eq!(world.told(id), [Satisfied, Unsatisfied]);
        assert!((599.0..601.0).contains(&world.read(id).reasons[0].provided.unwrap()));
        assert_eq!(world.feed("sites").period, Some(Span::seconds(1)));
        world.feed("sites").frozen_at = None;
        world.wait("10s");
        assert_eq!(world.told(id), [Satisfied, Unsatisfied, Satisfied]);
    }
}

#[test]
fn fresher_data_is_had_by_polling_faster() {
    let mut world = World::new("");
    world.polled("sites", "2m", RANGE);
    world.wait("10m");
    let id = world.expect(json!({"age": {"max": 30}}));
    world.wait("1h");
    assert_eq!(world.told(id), [Satisfied]);
    assert_eq!(world.feed("sites").period, Some(Span::seconds(25)));
}

#[test]
fn latency_shortens_the_pace_and_is_judged_by_sent_notices() {
    let mut world = World::new(QUICK);
    world.pace = Pace {
        gather: Span::seconds(1),
        frequency: Span::minutes(5),
    };
    world.polled("sites", "1s", "");
    world.wait("5s");
    let id = world.expect(json!({"latency": {"max": 8}}));
    assert_eq!(
        world.paces[&id],
        Some(Pace {
            gather: Span::seconds(1),
            frequency: Span::seconds(2)
        })
    );
    // A notice from before the expectation does not count.
    world
        .controller
        .handle_notice_sent(id, Span::minutes(4), world.now);
    world.wait("1m");
    assert_eq!(world.told(id), [Satisfied]);

    let send = |world: &mut World, count, seconds| {
        (0..count).for_each(|_| {
            world
                .controller
                .handle_notice_sent(id, Span::seconds(seconds), world.now)
        });
        world.settle();
    };
    send(&mut world, 40, 2);
    send(&mut world, 2, 12);
    assert_eq!(world.read(id).state, Satisfied);
    send(&mut world, 1, 12);
    assert_eq!(
        world.reasons(id),
        json!([{"property": "latency", "provided": 12.0}])
    );
    send(&mut world, 20, 2);
    assert_eq!(world.told(id), [Satisfied, Unsatisfied, Satisfied]);
    world.delete(id);
    assert_eq!(world.paces[&id], None);
}

#[test]
fn a_failed_action_rolls_its_plan_back() {
    let mut world = World::new(QUICK);
    world.polled("first", "1s", "");
    world.polled("second", "1s", RANGE).refuses_actions = true;
    world.wait("5s");
    let id = world.expect(json!({"sampling_rate": {"min": 120, "max": 200}}));
    assert_eq!(
        (
            world.read(id).state,
            world.lead.as_deref(),
            world.limits[&id]
        ),
        (Unsatisfied, None, None)
    );
    assert!(world.logged().contains(&"adaptPublisher failed".into()));
    assert!(world.logged().contains(&"adjustRouting rolled_back".into()));
    world.feed("second").refuses_actions = false;
    world.reaches(id, Satisfied, "30s");
}

#[test]
fn a_failed_rate_controller_leaves_the_source_as_it_was() {
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", RANGE);
    let id = world.expect(json!({"sampling_rate": {"min": 120, "max": 200}}));
    let action = Action::Limit {
        subscription: id,
        limit: world.limits[&id],
    };
    world
        .controller
        .handle_failure(&action, "no room", world.now);
    world.settle();
    assert_eq!(world.read(id).cause, Some(Cause::Failed));
    assert_eq!(
        world.logged()[2..],
        [
            "rateController failed",
            "adaptPublisher rolled_back",
            "rateController rolled_back"
        ]
    );
    assert_eq!(world.feed("sites").period, Some(Span::seconds(1)));
}
