//! Absence, health, and redundant sources.

use super::simulation::*;
use crate::engine::blindness::{Visibility, visibility};
use crate::engine::{IngestOptions, SourceUpdate, UpdateKind, health};
use crate::model::{Mode, Span, Time};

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
    for (of_admin, count) in [(true, 3), (false, 0)] {
        let mut sim = Simulation::new();
        let source = IngestOptions {
            stale_after: Some(Span::minutes(1)),
            ..sim.source("hosts", Mode::State)
        };
        sim.subscribe(health::UNHEALTHY_XPATH, |rule| rule.of_admin = of_admin);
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
fn a_type_is_blind_once_its_last_source_has_been_out_for_long() {
    let mut sim = Simulation::new();
    let [first, second] = ["first", "second"].map(|name| sim.source(name, Mode::State));
    let after = |sim: &mut Simulation, span| {
        sim.pass(span);
        let sources = Vec::from_iter(sim.store.sources.values().cloned());
        match visibility(&sources, "Host", sim.now) {
            Visibility::Clear(source) => format!("clear by {}", source.name),
            Visibility::Blind(source) => format!("blind by {}", source.name),
            Visibility::Uncertain => "uncertain".to_owned(),
        }
    };
    sim.poll(&second, "a=1");
    sim.fail(&first);
    assert_eq!(after(&mut sim, Span::hours(1)), "clear by second");
    sim.fail(&second);
    assert_eq!(after(&mut sim, Span::minutes(4)), "uncertain");
    assert_eq!(after(&mut sim, Span::minutes(1)), "blind by second");
}
