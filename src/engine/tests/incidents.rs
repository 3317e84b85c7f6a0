//! Which subscriptions a change concerns, and what their expressions make of it.

use super::simulation::*;
use crate::engine::{Flapping, OnGone};
use crate::model::{Mode, Span};

#[test]
fn an_incident_opens_reminds_and_closes_with_the_event_of_each_moment() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |_| {});
    sim.poll(&source, "a=7 b=1");
    sim.poll(&source, "a=8 b=1");
    sim.pass(Span::hours(4));
    sim.poll(&source, "a=2 b=1");
    let notices = sim.notices_with_events();
    assert_eq!(notices.len(), 3);
    let expected = [("matched", 7), ("reminder", 8), ("restored", 2)];
    for ((kind, [.., xml]), (expected, load)) in notices.iter().zip(expected) {
        assert!(
            kind == expected && xml.contains(&format!("load='{load}'")),
            "{kind} {xml}"
        );
    }
}

#[test]
fn each_update_of_a_thing_within_one_batch_is_notified() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |_| {});
    sim.push(&source, "a=9 a=1 a=9");
    assert_eq!(sim.notices(), ["matched a", "restored a", "matched a"]);
    assert_eq!(
        (sim.store.replicas.len(), sim.store.incidents.len()),
        (1, 2)
    );
}

#[test]
fn an_incident_that_ends_within_its_hold_leaves_no_record() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |rule| rule.hold = Span::minutes(5));
    sim.poll(&source, "a=9 b=9");
    sim.pass(Span::minutes(4));
    sim.poll(&source, "a=9 b=1");
    assert_eq!(sim.notices(), NOTHING);
    sim.pass(Span::minutes(1));
    assert_eq!(sim.notices(), ["matched a"]);
    assert_eq!(sim.store.incidents.len(), 1);
}

#[test]
fn a_kept_incident_reminds_with_the_last_event_until_the_thing_recovers() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |rule| rule.on_gone = OnGone::Keep);
    for view in ["a=9 b=1", "a=8 b=1", "b=1"] {
        sim.poll(&source, view);
    }
    assert_eq!(sim.notices(), ["matched a", "gone a"]);
    sim.pass(Span::hours(4));
    assert!(sim.notices_with_events()[0].1[2].contains("load='8'"));
    sim.poll(&source, "a=1 b=1");
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn a_gone_event_notifies_every_time_and_only_those_who_ask_for_it() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(
        "/Event/Gone[@Type = 'Host'][@Source = 'hosts'][@load = 1]",
        |_| {},
    );
    sim.subscribe("//Host[@name = 'a']", |rule| rule.restored = false);
    for view in ["a=1 b=1", "b=1", "a=1 b=1", "b=1"] {
        sim.poll(&source, view);
    }
    let notices = sim.notices_with_events();
    let types = Vec::from_iter(notices.iter().map(|(_, [event_type, ..])| event_type));
    assert_eq!(types, ["Host", "Gone", "Host", "Gone"]);
}

#[test]
fn the_clock_alone_opens_and_closes_but_not_while_the_source_is_out() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(
        "//Host[seconds(@time) - now() < 3600][seconds(@time) > now()]",
        |_| {},
    );
    sim.subscribe("//Host[@name = 'other']", |_| {});
    let view = format!("a=1@{} other=1", sim.now.0 / 1000 + 7200);
    sim.poll(&source, &view);
    sim.pass(Span::minutes(59));
    assert_eq!(sim.notices(), ["matched other"]);
    sim.pass(Span::minutes(2));
    assert_eq!(sim.notices(), ["matched a"]);
    sim.fail(&source);
    sim.pass(Span::hours(2));
    assert_eq!(sim.notices(), ["blind hosts"]);
    sim.poll(&source, &view);
    sim.pass(Span::ZERO);
    assert_eq!(sim.notices(), ["restored a", "resumed hosts"]);
}

#[test]
fn what_still_matches_is_notified_when_a_mute_ends() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |_| {});
    sim.mute("//Host[@name != 'c']", Span::hours(1));
    sim.poll(&source, "a=9 b=9 c=9");
    sim.poll(&source, "a=1 b=9 c=9");
    assert_eq!(sim.notices(), ["matched c"]);
    sim.pass(Span::hours(1));
    assert_eq!(sim.notices(), ["matched b"]);
}

#[test]
fn flapping_is_remembered_across_incidents() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |rule| rule.flapping = Some(Flapping::default()));
    for _ in 0..10 {
        sim.push(&source, "a=9 a=1");
        sim.pass(Span::minutes(1));
    }
    let episode = ["matched a", "restored a"];
    assert_eq!(
        sim.notices(),
        [&episode[..], &episode, &["flapping a"]].concat()
    );
    sim.pass(Span::minutes(15));
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn a_costly_subscription_is_paused_but_never_runs_on_events_of_another_type() {
    const COSTLY: &str = "count(//*[//*[//*[//*[//*[count(//@*) > 99]]]]]) > 0";
    let mut sim = Simulation::new();
    sim.language.limits.steps = 60;
    let source = sim.source("hosts", Mode::State);
    let costly = sim.subscribe(COSTLY, |_| {});
    let other_type = sim.subscribe(COSTLY, |rule| rule.event_type = Some("Site".into()));
    sim.subscribe(BUSY, |_| {});
    sim.match_ahead("a=9");
    let matches = sim.matched_ahead.matches.values().next().unwrap();
    assert_eq!(matches.over_budget, [costly]);
    sim.poll(&source, "a=9");
    assert_eq!(sim.notices(), ["matched a"]);
    assert!(sim.store.pauses[&costly].reason.contains("processor time"));
    assert!(!sim.store.pauses.contains_key(&other_type));
}

#[test]
fn a_value_that_goes_missing_is_gone_and_not_restored() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |_| {});
    sim.push(&source, "lost=9 garbled=9 well=9");
    sim.notices();
    sim.push(&source, "lost=? garbled=n/a well=1");
    let fields = Vec::from_iter(
        sim.store
            .notices
            .iter()
            .map(|one| one.detail.field.as_deref()),
    );
    assert_eq!(fields, [Some("load"), Some("load"), None]);
    assert_eq!(
        sim.notices(),
        ["gone lost", "gone garbled", "restored well"]
    );
}

#[test]
fn a_kept_incident_waits_until_its_value_is_back() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.subscribe(BUSY, |rule| rule.on_gone = OnGone::Keep);
    for view in ["a=9", "a=?", "a=n/a", "a=?"] {
        sim.push(&source, view);
    }
    assert_eq!(sim.notices(), ["matched a", "gone a"]);
    sim.push(&source, "a=1");
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn a_missing_value_does_not_pass_the_builders_margin_under_any_of() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let any_of = "/Event/Host[@load > 8 or @name = 'x']";
    let margin = "not(/Event/Host[@load >= 6 or @name = 'x'])";
    sim.subscribe(any_of, |rule| rule.restore_when = Some(margin.into()));
    sim.push(&source, "lost=9 well=9");
    sim.push(&source, "lost=7 well=7");
    sim.notices();
    sim.push(&source, "lost=? well=5");
    assert_eq!(sim.notices(), ["gone lost", "restored well"]);
}
