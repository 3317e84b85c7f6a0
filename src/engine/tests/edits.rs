//! Subscriptions that are added or edited while their things change.

use super::simulation::*;
use crate::engine::Repeat;
use crate::model::{Mode, Span};

const VERY_BUSY: &str = "//Host[@load > 8]";

fn withdrawn(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| format!("withdrawn {key}")).collect()
}

#[test]
fn an_edit_never_passes_for_a_recovery() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let subscription = sim.subscribe(BUSY, |_| {});
    sim.poll(&source, "a=6 b=6 c=9");
    assert_eq!(sim.notices().len(), 3);
    sim.edit(subscription, Some(VERY_BUSY), |_| {});
    // The event of a comes before the subscription has caught up; b waits for that.
    sim.poll(&source, "a=7 b=6 c=9");
    sim.pass(Span::ZERO);
    assert_eq!(
        (sim.notices(), sim.open_keys()),
        (withdrawn(&["a", "b"]), vec!["c"])
    );
}

#[test]
fn a_recovery_right_after_an_edit_is_still_notified() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let subscription = sim.subscribe(BUSY, |_| {});
    sim.poll(&source, "a=9");
    sim.edit(subscription, None, |rule| rule.repeat = Repeat::Never);
    sim.poll(&source, "a=1");
    assert_eq!(sim.notices(), ["matched a", "restored a"]);
}

#[test]
fn only_restore_when_proves_a_recovery_also_across_an_edit() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let subscription = sim.subscribe(BUSY, |rule| rule.restore_when = Some("//@load < 3".into()));
    sim.poll(&source, "a=9 b=9");
    sim.poll(&source, "a=4 b=");
    sim.edit(subscription, None, |_| {});
    sim.pass(Span::ZERO);
    sim.poll(&source, "a=2 b=");
    assert_eq!(sim.notices(), ["matched a", "matched b", "restored a"]);
    sim.edit(subscription, Some("//Host[@load > 99]"), |_| {});
    sim.pass(Span::ZERO);
    assert_eq!(
        (sim.notices(), sim.open_keys()),
        (withdrawn(&["b"]), vec![])
    );
}

#[test]
fn a_change_of_the_watched_value_is_notified_but_an_edit_of_the_watch_is_not() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let subscription = sim.subscribe(BUSY, |rule| rule.watch = Some("//@load".into()));
    for view in ["a=9", "a=7", "a=7"] {
        sim.poll(&source, view);
    }
    assert_eq!(sim.notices(), ["matched a", "changed a"]);
    sim.edit(subscription, None, |rule| {
        rule.watch = Some("//@load > 6".into())
    });
    sim.poll(&source, "a=8");
    assert_eq!(sim.notices(), NOTHING);
    sim.poll(&source, "a=6");
    assert_eq!(sim.notices(), ["changed a"]);
}

#[test]
fn a_subscription_added_after_an_event_was_matched_still_sees_it() {
    // The catch-up pass comes either after the event's commit, or between its matching and that.
    for catches_up_first in [false, true] {
        let mut sim = Simulation::new();
        let source = sim.source("hosts", Mode::State);
        sim.push(&source, "a=1");
        sim.match_ahead("a=9");
        let ahead = std::mem::take(&mut sim.matched_ahead);
        sim.subscribe(BUSY, |_| {});
        if catches_up_first {
            sim.pass(Span::ZERO);
        }
        sim.matched_ahead = ahead;
        sim.update_things(&source, &[host("a=9")]);
        assert_eq!(sim.open_keys().len(), usize::from(catches_up_first));
        sim.pass(Span::ZERO);
        assert_eq!(sim.notices(), ["matched a"]);
    }
}

#[test]
fn an_event_matched_before_an_edit_counts_as_having_come_before_it() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let subscription = sim.subscribe(BUSY, |_| {});
    sim.match_ahead("a=6");
    sim.edit(subscription, Some(VERY_BUSY), |_| {});
    sim.update_things(&source, &[host("a=6")]);
    assert_eq!(sim.notices(), ["matched a"]);
    sim.push(&source, "a=7");
    assert_eq!(
        (sim.notices(), sim.open_keys()),
        (withdrawn(&["a"]), vec![])
    );
}

#[test]
fn an_old_match_does_not_close_an_incident_of_a_newer_version() {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    let subscription = sim.subscribe(VERY_BUSY, |_| {});
    sim.match_ahead("a=7");
    let ahead = std::mem::take(&mut sim.matched_ahead);
    sim.edit(subscription, Some(BUSY), |_| {});
    sim.push(&source, "a=6");
    sim.matched_ahead = ahead;
    sim.update_things(&source, &[host("a=7")]);
    assert_eq!(sim.notices(), ["matched a"]);
}
