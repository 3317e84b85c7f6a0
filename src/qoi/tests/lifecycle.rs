//! Expectations and sources as they come, change and go.

use super::world::*;

const RANGE: &str = "sampling_rate = { min = 1, max = 600 }";

#[test]
fn register_update_suspend_resume_revoke() {
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", RANGE);
    let id = world.expect(at_least(100.0));
    let change = |world: &mut World, expectations| {
        world.save(id, world.subscriber("Site", expectations));
        world.wait("10s");
        world.feed("sites").period.unwrap().0
    };
    assert_eq!(
        change(&mut world, json!([{"require": at_least(100.0)}])),
        500
    );
    assert_eq!(
        change(
            &mut world,
            json!([{"utility": 5, "require": at_least(100.0)}])
        ),
        500
    );
    assert_eq!(world.told(id), [Satisfied]);
    assert_eq!(
        change(&mut world, json!([{"require": at_least(200.0)}])),
        250
    );
    assert_eq!(
        change(
            &mut world,
            json!([{"require": at_least(200.0), "suspended": true}])
        ),
        1000
    );
    assert_eq!(
        change(&mut world, json!([{"require": at_least(200.0)}])),
        250
    );
    assert_eq!(change(&mut world, json!([])), 1000);
    assert_eq!(
        world.told(id),
        [Satisfied, Satisfied, Suspended, Pending, Satisfied]
    );
    assert!(world.standings.is_empty());
}

#[test]
fn a_subscription_is_served_under_the_most_useful_expectation_that_can_hold() {
    let mut world = World::new(QUICK);
    world.pushing("agent", "1s", RANGE).follows_advice = false;
    world.wait("5s");
    let id = world.subscribe(
        "Site",
        json!([
            {"utility": 1, "require": {"sampling_rate": {"min": 30, "max": 35}}, "excess": "merge"},
            {"utility": 9, "require": at_least(6000.0)},
            {"utility": 5, "require": at_least(120.0)},
        ]),
    );
    assert_eq!(world.states(id), [Satisfied, Unsatisfied, Pending]);
    world.wait("30s");
    assert_eq!(world.states(id), [Satisfied, Unsatisfied, Unsatisfied]);
    assert_eq!(
        world.limits[&id],
        Some(RateLimit {
            gap: Span(1715),
            excess: Excess::Merge
        })
    );
    world.feed("agent").follows_advice = true;
    world.wait("3m");
    assert_eq!(world.states(id), [Unsatisfied, Unsatisfied, Satisfied]);
    assert_eq!(
        (world.read(id).cause, world.limits[&id]),
        (Some(Cause::Outranked), None)
    );
    assert!(world.degraded.is_empty());
}

#[test]
fn the_degree_forgives_a_blip_and_a_dip_gives_two_notices() {
    for (degree, told) in [
        (0.5, &[Satisfied][..]),
        (0.95, &[Satisfied, Unsatisfied, Satisfied]),
    ] {
        let mut world = World::new(&format!("window = '1m'\ndegree = {degree}"));
        world.polled("sites", "1s", "");
        let id = world.expect(json!({"age": {"max": 2}}));
        world.wait("2m");
        world.feed("sites").hangs = true;
        world.wait("15s");
        world.feed("sites").hangs = false;
        world.wait("5m");
        assert_eq!(world.told(id), told);
    }
}

#[test]
fn monitorlets_come_and_go_with_their_source_and_time_is_tallied() {
    let mut world = World::new(&format!(
        "{QUICK}\n[property.resolution]\nunit = 'metres'\nmin = 0"
    ));
    let id = world.expect(json!({"resolution": {"max": 10}}));
    world.wait("1m");
    world.polled("maps", "1s", "declares.resolution = 5");
    world.wait("3m");
    assert_eq!(world.controller.satisfied_share(id, world.now), Some(0.75));
    let last = &world.samples.last().unwrap().values;
    assert_eq!(
        (
            last["resolution"],
            last["sampling_rate"],
            last["completeness"]
        ),
        (5.0, 60.0, 1.0)
    );
    assert_eq!(
        world.controller.required("Site", "resolution"),
        [Range {
            min: None,
            max: Some(10.0)
        }]
    );
    assert!(world.controller.profiles("Site")[0].leads);

    world.feeds.clear();
    world.controller.handle_source_gone("maps");
    world.settle();
    assert_eq!(world.told(id), [Unsatisfied, Satisfied, Unsatisfied]);
    assert_eq!(
        world.reasons(id),
        json!([{"property": "resolution", "provided": null}])
    );
    world.delete(id);
    assert_eq!(world.controller.poll_deadline(), None);
}

#[test]
fn a_publishers_word_outlasts_only_a_short_outage() {
    let mut world = World::new("window = '1m'");
    world.polled("sites", "1s", "declares.confidence = 0.9");
    let id = world.expect(json!({"confidence": {"min": 0.5}}));
    world.feed("sites").fails = true;
    world.wait("50s");
    assert_eq!(world.told(id), [Satisfied]);
    world.reaches(id, Unsatisfied, "20s");
}

#[test]
fn a_slow_source_has_three_periods_to_show_its_rate() {
    let mut world = World::new("");
    world.polled("daily", "1h", "");
    let id = world.expect(at_least(0.01));
    world.wait("2d");
    assert_eq!(world.told(id), [Satisfied]);
}

#[test]
fn a_steady_state_writes_nothing() {
    let mut world = World::new(QUICK);
    world.polled("sites", "1s", RANGE);
    world.expect(at_least(100.0));
    world.expect(json!({"age": {"max": 0.01}}));
    world.wait("10s");
    let before = (world.writes, world.log.len());
    world.wait("10m");
    assert_eq!((world.writes, world.log.len()), before);
}
