//! Streams whose events end, supersede each other or are edited, and subscriptions to some sources.

use super::simulation::*;
use crate::engine::{IngestOptions, StreamFacts, UpdateKind};
use crate::model::{Mode, Span};

/// Pushes one host, such as `a=9`, with these facts.
fn push_with(sim: &mut Simulation, source: &IngestOptions, word: &str, facts: StreamFacts) {
    let mut update = host(word);
    if let UpdateKind::Event { stream, .. } = &mut update.kind {
        *stream = Some(&facts);
    }
    sim.update_things(source, &[update]);
}

/// The alert `a`, its update `u`, and `c`, which cancels only `u`. All three match.
fn push_message(sim: &mut Simulation, source: &IngestOptions, key: char) {
    let facts = StreamFacts {
        is_news: key != 'c',
        name: Some(key.to_uppercase().to_string()),
        supersedes: match key {
            'u' => vec!["A".to_owned()],
            'c' => vec!["U".to_owned()],
            _ => Vec::new(),
        },
        until: Some(sim.now + Span::hours(1)),
        ..StreamFacts::default()
    };
    push_with(sim, source, &format!("{key}=9"), facts);
}

#[test]
fn in_any_order_whoever_heard_of_an_alert_hears_of_its_end_last() {
    for (order, notices) in [
        ("auc", &["matched a", "changed u", "changed c"][..]),
        ("acu", &["matched a", "changed c"]),
        ("uac", &["matched u", "changed c"]),
        ("uca", &["matched u", "changed c"]),
        ("cau", &["matched a", "changed c"]),
        ("cua", &[]),
    ] {
        let mut sim = Simulation::new();
        let source = sim.source("feed", Mode::Stream);
        sim.subscribe(BUSY, |_| {});
        order
            .chars()
            .for_each(|key| push_message(&mut sim, &source, key));
        assert_eq!(sim.notices(), notices, "{order}");
    }
}

#[test]
fn a_baseline_tells_what_is_current() {
    let mut sim = Simulation::new();
    let baseline = IngestOptions {
        is_baseline: true,
        ..sim.source("feed", Mode::Stream)
    };
    sim.subscribe(BUSY, |_| {});
    sim.push(&baseline, "old=9");
    push_message(&mut sim, &baseline, 'a');
    assert_eq!(sim.notices(), ["matched a"]);
}

#[test]
fn an_edited_entry_is_news_only_to_those_whom_it_newly_matches() {
    let mut sim = Simulation::new();
    let source = sim.source("feed", Mode::Stream);
    sim.subscribe(BUSY, |_| {});
    for word in ["matching=8", "matching=9", "quiet=1", "quiet=9"] {
        let old_entry = StreamFacts {
            is_entry: true,
            ..StreamFacts::default()
        };
        push_with(&mut sim, &source, word, old_entry);
    }
    assert_eq!(sim.notices(), ["matched quiet"]);
}

#[test]
fn a_stream_event_reaches_a_subscription_once_one_of_its_sources_has_it() {
    let mut sim = Simulation::new();
    let [first, second] = ["first", "second"].map(|name| sim.source(name, Mode::Stream));
    sim.subscribe(BUSY, |_| {});
    sim.subscribe(BUSY, |rule| rule.sources = vec!["second".into()]);
    sim.push(&first, "a=9");
    assert_eq!(sim.notices(), ["matched a"]);
    sim.push(&second, "a=9");
    assert_eq!(sim.notices(), ["matched a"]);
}

#[test]
fn a_thing_is_gone_for_a_subscription_whose_sources_drop_it() {
    let mut sim = Simulation::new();
    let [first, second] = ["first", "second"].map(|name| sim.source(name, Mode::State));
    let id = sim.subscribe(BUSY, |rule| rule.sources = vec!["second".into()]);
    sim.poll(&first, "a=9 b=9 c=9");
    sim.pass(Span(1));
    assert_eq!(sim.notices(), NOTHING);
    sim.poll(&second, "a=9 b=9");
    sim.poll(&second, "b=9");
    assert_eq!(sim.notices(), ["matched a", "matched b", "gone a"]);
    sim.edit(id, None, |rule| rule.sources = vec!["third".into()]);
    sim.pass(Span(1));
    assert_eq!(sim.notices(), ["withdrawn b"]);
}
