//! Absence, health, and redundant sources.

use super::simulation::*;
use crate::engine::{IngestOptions, SourceUpdate, UpdateKind, health};
use crate::model::{Id, Mode, Span, Time};

#[test]
fn a_thing_is_gone_after_enough_misses_in_a_row() {
    let mut sim = Simulation::new();
    let source = IngestOptions {
        gone_after: 2,
        ..sim.source("hosts", Mode::State)
    };
    sim.subscribe(BUSY, |_| {});
    for view in ["a=9 b=1", "b=1", "a=9 b=1", "b=1"] {
        sim.poll(&source, view);
    }
    assert_eq!(sim.notices(), ["matched a"]);
    sim.poll(&source, "b=1");
    assert_eq!(sim.notices(), ["gone a"]);
}

#[test]
fn only_admins_are_notified_of_health() {
    for (owner_is_admin, count) in [(true, 3), (false, 0)] {
        let mut sim = Simulation::new();
        let source = IngestOptions {
            stale_after: Some(Span::minutes(1)),
            ..sim.source("hosts", Mode::State)
        };
        sim.subscribe(health::UNHEALTHY_XPATH, |rule| {
            std::sync::Arc::make_mut(&mut rule.access).reads_health = owner_is_admin
        });
        sim.fail(&source);
        sim.fail(&source);
        sim.poll(&source, "a=1");
        sim.pass(Span::minutes(2));
        sim.update_source(&source, SourceUpdate::Idle);
        assert_eq!(
            sim.notices(),
            ["matched hosts", "restored hosts", "matched hosts"][..count]
        );
    }
}

#[test]
fn an_older_event_is_ignored() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |_| {});
    sim.poll(&source, "a=9@1600000020");
    sim.poll(&source, "a=1@1600000010");
    assert_eq!(sim.notices(), ["matched a"]);
    sim.poll(&source, "a=1@1600000030");
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn an_unchanged_event_keeps_its_first_assumed_time() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |_| {});
    for seconds in [100, 160, 220] {
        let mut update = host("a=9");
        if let UpdateKind::Event {
            time,
            time_is_assumed,
            ..
        } = &mut update.kind
        {
            (*time, *time_is_assumed) = (Some(Time(seconds * 1000)), true);
        }
        sim.update_things(&source, &[update]);
    }
    sim.push(&source, "a=1@90");
    assert_eq!(sim.notices(), ["matched a"]);
    sim.push(&source, "a=1@110");
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn a_redundant_source_takes_over_without_a_false_notice() {
    let mut sim = Simulation::new();
    let [first, second] = ["first", "second"].map(|name| sim.source(name, Mode::State));
    sim.subscribe(BUSY, |_| {});
    sim.poll(&second, "a=9");
    sim.poll(&first, "a=8");
    sim.poll(&second, "a=1");
    sim.poll(&second, "a=9");
    sim.fail(&first);
    assert_eq!(sim.notices(), ["matched a"]);
    sim.poll(&second, "a=2");
    sim.fail(&second);
    assert_eq!(sim.notices(), ["restored a"]);
    sim.poll(&first, "a=8");
    assert_eq!(sim.notices(), ["matched a"]);
}

#[test]
fn a_source_that_is_back_leads_only_what_it_has_reported_since() {
    let mut sim = Simulation::new();
    let [first, second] = ["first", "second"].map(|name| sim.source(name, Mode::State));
    sim.subscribe(BUSY, |_| {});
    sim.push(&first, "a=1 b=1");
    sim.fail(&first);
    sim.push(&second, "a=9");
    sim.pass(Span::seconds(1));
    sim.push(&first, "b=1");
    assert_eq!(sim.notices(), ["matched a"]);
    sim.push(&first, "a=1 b=1");
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn each_source_that_is_out_is_blind_unless_healthy_ones_report_its_things() {
    let mut sim = Simulation::new();
    let [north, south, replica] =
        ["north", "south", "replica"].map(|name| sim.source(name, Mode::State));
    sim.subscribe(BUSY, |_| {});
    sim.subscribe(BUSY, |rule| {
        (rule.event_type, rule.channels) = (Some("Site".into()), vec![])
    });
    for (source, view) in [(&north, "n=1"), (&south, "s=1"), (&replica, "n=1")] {
        sim.poll(source, view);
    }
    sim.fail(&north);
    sim.fail(&south);
    sim.pass(Span::minutes(4));
    assert_eq!(sim.notices(), NOTHING);
    sim.pass(Span::minutes(1));
    assert_eq!(sim.notices(), ["blind south"]);
    sim.fail(&replica);
    sim.poll(&south, "s=1");
    sim.pass(Span::minutes(5));
    assert_eq!(
        sim.notices(),
        ["blind north", "resumed south", "blind replica"]
    );
}

#[test]
fn a_lost_column_is_blind_for_its_readers_and_leaves_their_incidents_alone() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let columns =
        |names: &[&str]| SourceUpdate::Columns(names.iter().map(|one| one.to_string()).collect());
    sim.subscribe("//Host[not(@load < 5)]", |_| {});
    sim.subscribe("//Host[@name = 'load']", |rule| rule.channels = vec![Id(8)]);
    sim.update_source(&source, columns(&["name", "load"]));
    sim.poll(&source, "a=9 b=1");
    sim.update_source(&source, columns(&["name"]));
    sim.poll(&source, "a=? b=?");
    sim.pass(Span::minutes(5));
    assert_eq!(sim.notices(), ["matched a", "blind hosts"]);
    sim.update_source(&source, columns(&["name", "load"]));
    sim.poll(&source, "a=1 b=1");
    sim.pass(Span::ZERO);
    assert_eq!(sim.notices(), ["restored a", "resumed hosts"]);
}

#[test]
fn a_column_that_moves_is_blind_for_those_who_read_it_in_its_old_place() {
    let columns = |places: &[(&str, &str)]| {
        let tracked = places
            .iter()
            .flat_map(|(parent, step)| crate::model::columns::name_and_path(parent, step));
        SourceUpdate::Columns(tracked.collect())
    };
    for (place, xpath, expected) in [
        (("Host", "load"), "//@load > 5", &["blind hosts"][..]),
        (("Host/CPU", "@load"), "//Host[@load > 5]", &["blind hosts"]),
        (("Host/CPU", "@load"), "//@load > 5", &[]),
        (("Host", "load"), "//Host[load > 5]", &[]),
        (("Host", "@other"), "//Host[@load > 5]", &["blind hosts"]),
    ] {
        let mut sim = Simulation::new();
        let source = sim.source("hosts", Mode::State);
        sim.subscribe(xpath, |_| {});
        sim.update_source(&source, columns(&[("Host", "@load")]));
        sim.poll(&source, "a=1");
        sim.update_source(&source, columns(&[place]));
        sim.poll(&source, "a=?");
        sim.pass(Span::minutes(5));
        assert_eq!(sim.notices(), expected, "{place:?} {xpath}");
    }
}

#[test]
fn a_column_that_comes_back_without_a_value_is_no_recovery() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let columns =
        |names: &[&str]| SourceUpdate::Columns(names.iter().map(|one| one.to_string()).collect());
    let subscription = sim.subscribe("//Host[@load > 5]", |_| {});
    sim.subscribe("//Host[@load > 5]", |rule| rule.hold = Span::minutes(2));
    sim.update_source(&source, columns(&["name", "load"]));
    sim.poll(&source, "a=9 b=9");
    assert_eq!(sim.notices(), ["matched a", "matched b"]);

    sim.update_source(&source, columns(&["name"]));
    sim.poll(&source, "a=? b=?");
    sim.edit(subscription, None, |_| {});
    sim.pass(Span::minutes(3));
    assert!(
        sim.notices().is_empty(),
        "no hold ends, and the edit withdraws nothing"
    );

    sim.update_source(&source, columns(&["name", "load"]));
    let regained = IngestOptions {
        rechecks_unchanged: true,
        ..source.clone()
    };
    sim.poll(&regained, "a=n/a b=?");
    assert_eq!(sim.notices(), ["gone a", "gone b"]);
}
