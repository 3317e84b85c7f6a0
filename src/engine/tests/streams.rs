//! Streams, whose keys notify once.

use super::simulation::*;
use crate::engine::{IngestOptions, ThingUpdate, UpdateKind};
use crate::model::{Mode, Span};

#[test]
fn each_key_notifies_once_after_a_silent_baseline() {
    let mut sim = Simulation::new();
    let source = sim.source("feed", Mode::Stream);
    sim.subscribe(BUSY, |_| {});
    let baseline = IngestOptions {
        is_baseline: true,
        ..source.clone()
    };
    sim.push(&baseline, "old=9");
    sim.push(&source, "old=9 a=9 b=1");
    sim.push(&source, "old=9 a=8 b=9");
    sim.subscribe("//Host[@name = 'old']", |_| {});
    sim.pass(Span::days(1));
    assert_eq!(sim.notices(), ["matched a", "matched b"]);
    assert_eq!(sim.open_keys(), NOTHING);

    let expired = ThingUpdate {
        key: "a",
        kind: UpdateKind::Expired(sim.now),
    };
    sim.update_things(&source, &[expired]);
    sim.push(&source, "old=9 a=9 b=9");
    assert_eq!(sim.notices(), ["matched a"]);
}

#[test]
fn a_follow_up_reaches_those_who_were_notified_of_the_original() {
    let mut sim = Simulation::new();
    let source = sim.source("feed", Mode::Stream);
    sim.subscribe(BUSY, |_| {});
    sim.push(&source, "a=9 quiet=1 b=1>a");
    sim.push(&source, "c=1>b d=1>quiet");
    assert_eq!(sim.notices(), ["matched a", "changed b", "changed c"]);
}

#[test]
fn a_key_that_first_came_during_a_mute_is_new_at_its_next_event() {
    let mut sim = Simulation::new();
    let source = sim.source("feed", Mode::Stream);
    sim.subscribe(BUSY, |rule| rule.watch = Some("//@load".into()));
    sim.mute("//Host", Span::hours(1));
    sim.push(&source, "a=9");
    sim.pass(Span::hours(1));
    assert_eq!(sim.notices(), NOTHING);
    sim.push(&source, "a=8 a=7");
    assert_eq!(sim.notices(), ["matched a", "changed a"]);
}
