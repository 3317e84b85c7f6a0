//! Several sources of one type, with the same things or with different ones.

use super::service::*;

/// Each group is the names of its sources, with spaces between them.
fn set_groups(sim: &mut SimulatedService, groups: &[&str]) {
    let names = |group: &&str| group.split(' ').map(str::to_owned).collect();
    sim.groups = groups.iter().map(names).collect();
}

fn north_south_and_replica(config: &str) -> SimulatedService {
    let mut sim = SimulatedService::new(QUICK);
    for name in ["north", "south", "replica"] {
        sim.polled(name, "1s", config);
    }
    set_groups(&mut sim, &["north replica", "south"]);
    sim.wait("5s");
    sim
}

#[test]
fn an_outage_counts_unless_a_healthy_source_has_the_same_things() {
    for require in [
        json!({"age": {"max": 5}}),
        json!({"completeness": {"min": 1}}),
    ] {
        for (down, counts) in [
            (&["north"][..], false),
            (&["replica"], false),
            (&["south"], true),
            (&["north", "replica"], true),
        ] {
            let mut sim = north_south_and_replica("");
            let id = sim.expect(require.clone());
            down.iter().for_each(|name| sim.source(name).fails = true);
            sim.wait("2m");
            let wanted = [Satisfied, Unsatisfied, Satisfied];
            let wanted = &wanted[..if counts { 3 } else { 1 }];
            assert_eq!(sim.read(id).state == Unsatisfied, counts, "{down:?}");
            down.iter().for_each(|name| sim.source(name).fails = false);
            sim.wait("3m");
            assert_eq!(sim.notified(id), wanted, "{require} {down:?}");
        }
    }
}

#[test]
fn the_reason_has_the_value_of_the_source_that_is_down_also_after_a_restart() {
    let mut sim = north_south_and_replica("");
    let id = sim.expect(json!({"completeness": {"min": 1}}));
    sim.source("south").fails = true;
    sim.wait("1m");
    sim.restart("1m");
    sim.wait("1m");
    assert_eq!(sim.notified(id), [Satisfied, Unsatisfied]);
    assert_eq!(sim.read(id).cause, Some(UnsatisfiedCause::Unavailable));
    let reasons = json!([{"property": "completeness", "provided": 0.0}]);
    assert_eq!(sim.reasons(id), reasons);
}

#[test]
fn every_source_that_counts_is_polled_faster() {
    let mut sim = north_south_and_replica(RANGE);
    let id = sim.expect(at_least(120.0));
    sim.wait_for_state(id, Satisfied, "10s");
    let is_fast = ["north", "south", "replica"].map(|name| sim.views_in(name, "1m") >= 120);
    assert_eq!(is_fast, [true, true, false]);
    sim.delete(id);
    assert!(sim.views_in("south", "1m") <= 61);
}

#[test]
fn a_slow_replica_counts_only_if_the_leader_keeps_lacking_its_thing() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("fast", "1s", "");
    sim.polled("slow", "3s", "");
    set_groups(&mut sim, &["fast slow"]);
    sim.wait("10s");
    let id = sim.expect(at_least(50.0));
    for (groups, span) in [(&["fast slow", "slow"][..], "1s"), (&["fast slow"], "9s")] {
        set_groups(&mut sim, groups);
        sim.wait(span);
    }
    assert_eq!(sim.notified(id), [Satisfied]);
    set_groups(&mut sim, &["fast slow", "slow"]);
    sim.wait_for_state(id, Unsatisfied, "3s");
}

#[test]
fn a_source_that_has_never_worked_counts() {
    let mut sim = SimulatedService::new(QUICK);
    sim.polled("north", "1s", "");
    sim.polled("south", "1s", "").fails = true;
    set_groups(&mut sim, &["north"]);
    sim.wait("10s");
    let id = sim.expect(json!({"completeness": {"min": 1}}));
    assert_eq!(sim.notified(id), [Unsatisfied]);
}
