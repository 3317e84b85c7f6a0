//! Changes, history, groups, causes and levels.

use super::simulation::*;
use crate::engine::group::{Grouping, Quorum};
use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::Level;
use crate::engine::{IngestOptions, Rule};
use crate::model::{Id, Mode, Severity, Span};

pub(super) const DOUBLED: &str = "//Host[@load > 2 * previous()//Host/@load]";
pub(super) const RISEN: &str = "//Host[@load > ago('10m')//Host/@load]";
pub(super) const PAGER: Id = Id(8);
/// A host's site is the first letter of its name.
const SITE: &str = "substring(//Host/@name, 1, 1)";
const MOMENT: Span = Span::seconds(1);

pub(super) fn with_history() -> (Simulation, IngestOptions) {
    let mut sim = Simulation::new();
    let source = sim.source("hosts", Mode::State);
    sim.store.sources.get_mut(&source.source).unwrap().history = Some(Span::days(1));
    (sim, source)
}

pub(super) fn by_site(at_least: Quorum) -> impl FnOnce(&mut Rule) {
    let by = SITE.to_owned();
    move |rule| rule.group = Some(Grouping { by, at_least })
}

pub(super) fn unless_site(subscription: Id) -> impl FnOnce(&mut Rule) {
    let key = Some(SITE.to_owned());
    move |rule| rule.inhibited_by = vec![Inhibitor { subscription, key }]
}

pub(super) fn page_above_seven(rule: &mut Rule) {
    rule.levels = vec![Level {
        severity: Severity::Critical,
        xpath: "//Host[@load > 7]".to_owned(),
        channels: vec![PAGER],
    }];
}

#[test]
fn each_change_within_one_view_is_news_of_its_own() {
    let (mut sim, source) = with_history();
    sim.push(&source, "a=1");
    sim.push(&source, "a=3");
    sim.subscribe(DOUBLED, |_| {});
    sim.pass(MOMENT);
    assert_eq!(sim.notices(), NOTHING, "what came before the subscription");
    sim.push(&source, "a=7 a=15 a=15 a=16 b=9");
    assert_eq!(sim.notices(), ["matched a", "matched a"]);
    sim.poll(&source, "b=9");
    sim.push(&source, "a=99");
    sim.pass(Span::days(1));
    assert_eq!(sim.notices(), NOTHING);
    assert_eq!(sim.open_keys(), NOTHING);
}

#[test]
fn a_comparison_with_the_past_follows_the_clock() {
    let (mut sim, source) = with_history();
    sim.subscribe(RISEN, |_| {});
    sim.push(&source, "a=1");
    sim.pass(Span::minutes(5));
    sim.push(&source, "a=2");
    assert_eq!(sim.notices(), NOTHING, "it had no event ten minutes ago");
    sim.pass(Span::minutes(5));
    assert_eq!(sim.notices(), ["matched a"]);
    sim.pass(Span::minutes(5));
    assert_eq!(sim.notices(), ["restored a"]);
}

#[test]
fn a_group_has_one_incident_and_missing_members_are_no_recovery() {
    let (mut sim, source) = with_history();
    sim.poll(&source, "a1=9 a2=9 a3=1 a4=1 b1=9 b2=1 b3=1");
    sim.subscribe(BUSY, by_site(Quorum::Percent(50.0)));
    sim.pass(MOMENT);
    let (kind, [_, key, xml]) = sim.notices_with_events().remove(0);
    assert_eq!([kind, key], ["matched", "a"]);
    assert!(
        xml.contains(r#"Matching="2" Total="4"><Member Key="a1"/><Member Key="a2"/>"#),
        "{xml}"
    );
    for (view, notices) in [
        ("a1=1 a2=9 a3=9 a4=9", &[][..]),
        ("a1=1 a2=1 a3=1 a4=9", &["restored a"]),
        ("a1=9 a2=1 a3=1 a4=9", &["matched a"]),
        ("a1=? a2=1 a3=1 a4=9", &["gone a"]),
        ("a1=9 a2=1 a3=1 a4=9", &["matched a"]),
        ("a2=1 a3=1 a4=9", &["gone a"]),
    ] {
        sim.poll(&source, &format!("{view} b1=9 b2=1 b3=1"));
        assert_eq!(sim.notices(), notices, "{view}");
    }
}

#[test]
fn an_edit_of_a_group_is_no_recovery() {
    let (mut sim, source) = with_history();
    sim.push(&source, "a1=9 a2=9");
    let id = sim.subscribe(BUSY, by_site(Quorum::Count(2)));
    sim.pass(MOMENT);
    sim.edit(id, Some(BUSY), by_site(Quorum::Count(3)));
    sim.pass(MOMENT);
    assert_eq!(sim.notices(), ["matched a", "withdrawn a"]);
    sim.edit(id, Some(BUSY), |rule| rule.group = None);
    sim.pass(MOMENT);
    assert_eq!(sim.notices(), ["matched a1", "matched a2"]);
}

#[test]
fn what_outlasts_its_cause_is_told_then() {
    let (mut sim, source) = with_history();
    let cause = sim.subscribe(BUSY, by_site(Quorum::Count(2)));
    sim.subscribe("//Host[@load > 7]", unless_site(cause));
    sim.pass(MOMENT);
    sim.push(&source, "a1=6 a2=6 a3=1");
    sim.push(&source, "a1=9 a2=9 b1=9");
    assert_eq!(sim.notices(), ["matched a", "matched b1"]);
    sim.push(&source, "a2=1");
    sim.pass(MOMENT);
    assert_eq!(sim.notices(), ["restored a", "matched a1"]);
}

#[test]
fn a_level_has_its_own_channels_and_a_missing_value_does_not_restore_them() {
    let (mut sim, source) = with_history();
    sim.subscribe("//Host[@load > 5 or not(@load)]", page_above_seven);
    sim.pass(MOMENT);
    for (host, expected) in [
        ("a=6", &["matched warning"][..]),
        ("a=9", &["changed critical", "page: matched critical"]),
        ("a=8", &[]),
        ("a=6", &["changed warning", "page: restored critical"]),
        ("a=9", &["changed critical", "page: matched critical"]),
        ("a=?", &["changed warning", "page: gone critical"]),
        ("a=1", &["restored warning"]),
    ] {
        sim.push(&source, host);
        let mut told = Vec::from_iter(sim.store.notices.drain(..).map(|notice| {
            let to = if notice.channels == [PAGER] {
                "page: "
            } else {
                ""
            };
            format!("{to}{} {}", notice.kind, notice.detail.severity)
        }));
        told.sort();
        assert_eq!(told, expected, "{host}");
    }
}
