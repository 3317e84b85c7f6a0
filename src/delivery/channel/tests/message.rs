//! What mail and chat say of each notice, and which notices they keep when they abridge.

use super::*;
use crate::delivery::channel::message::{Message, abridge};
use crate::engine::WithdrawalReason;
use crate::model::NoticeKind::{Blind, Gone, Matched, Reminder, Restored, Resumed, Withdrawn};

/// Each item of a message with room for `max_items`, without its time; then what is left out.
fn lines(notices: Vec<Notice>, max_items: usize) -> Vec<String> {
    let render = |message: &Message| {
        let items = message.items().map(|item| {
            let remarks = item.when.split(" · ").skip(1).map(str::to_owned);
            let values = item
                .values
                .iter()
                .map(|(label, value)| format!("{label} {value}"));
            let head = std::iter::once(format!("{}: {}", item.status, item.thing));
            Vec::from_iter(head.chain(remarks).chain(values)).join("; ")
        });
        (Vec::from_iter(items), message.omitted_text())
    };
    let (mut lines, omitted) = abridge(&report("r", notices), render, |(lines, _)| {
        lines.len() <= max_items
    });
    lines.extend(omitted);
    lines
}

fn host(kind: NoticeKind, key: &str) -> Notice {
    notice(kind, "Busy", key, &[])
}

fn outage(kind: NoticeKind, source: &str) -> Notice {
    Notice {
        incident: None,
        ..host(kind, source)
    }
}

#[test]
fn an_end_without_a_recovery_says_why() {
    let (mut withdrawn, mut gone) = (host(Withdrawn, "a"), host(Gone, "b"));
    withdrawn.detail.reason = Some(WithdrawalReason::Paused);
    gone.detail.field = Some("load".to_owned());
    assert_eq!(
        lines(vec![withdrawn, gone], 9),
        [
            "Withdrawn: a; this is no recovery; the subscription was paused",
            "Gone: b; the value that matched is missing or no longer a number; this is no recovery; Missing load",
        ]
    );
}

#[test]
fn outages_merge_and_end_on_each_source_s_present_state() {
    let (mut column, mut aggregate) = (outage(Blind, "table"), outage(Blind, "load"));
    column.detail.field = Some("disk".to_owned());
    aggregate.event.event_type = "Aggregate".to_owned();
    let sources = [
        (Resumed, "c"),
        (Blind, "a"),
        (Blind, "b"),
        (Resumed, "a"),
        (Resumed, "b"),
        (Blind, "b"),
    ];
    let mut notices = Vec::from(sources.map(|(kind, source)| outage(kind, source)));
    notices.extend([column, aggregate]);
    let warning = "so silence does not mean that all is well";
    assert_eq!(
        lines(notices, 9),
        [
            format!("No data: sources a, b; each source is failing or silent, {warning}"),
            "Data again: sources c, a; each source works again".to_owned(),
            format!(
                "No data: source table; this source has lost a column that the subscription reads, {warning}; Column disk"
            ),
            format!("No data: aggregate load; this aggregate's result is incomplete, {warning}"),
        ]
    );
}

#[test]
fn an_abridged_message_shows_new_incidents_first_and_no_outdated_recovery() {
    let notices = vec![
        host(Reminder, "a"),
        host(Restored, "b"),
        host(Restored, "c"),
        host(Matched, "b"),
        notice(Matched, "Other", "d", &[]),
    ];
    assert_eq!(
        lines(notices.clone(), 5)[0],
        "Still open: a; open for 2 h 5 min"
    );
    assert_eq!(
        lines(notices.clone(), 3),
        [
            "New: b",
            "Restored: c; lasted 2 h 5 min",
            "New: d",
            "2 more notices"
        ]
    );
    assert_eq!(lines(notices, 2), ["New: b", "New: d", "3 more notices"]);
}

fn subject(notices: Vec<Notice>) -> String {
    abridge(&report("r", notices), |message| message.subject(), |_| true)
}

#[test]
fn an_escalation_a_change_and_a_disappearance_are_not_called_new() {
    let matched = |key| notice(NoticeKind::Matched, "Hosts", key, &[]);
    let [mut escalated, mut changed, mut gone] = ["a", "b", "c"].map(matched);
    escalated.detail.escalated = true;
    changed.earlier = vec![(crate::xpath::Moment::Previous, "<Event/>".to_owned())];
    gone.event.event_type = crate::engine::GONE_TYPE.to_owned();
    assert_eq!(subject(vec![escalated.clone()]), "[Escalated] Hosts: a");
    let mut with_subject = escalated.clone();
    with_subject.rendered.subject = Some("Load is high".to_owned());
    assert_eq!(subject(vec![with_subject]), "[Escalated] Load is high");
    assert_eq!(subject(vec![changed.clone()]), "[Changed] Hosts: b");
    assert_eq!(subject(vec![gone]), "[Gone] Hosts: c");
    let watched = notice(NoticeKind::Changed, "Hosts", "e", &[]);
    let mixed = subject(vec![escalated, changed, matched("d"), watched]);
    assert!(
        mixed.starts_with("[1 new, 2 changed, 1 escalated]"),
        "{mixed}"
    );
}

#[test]
fn outages_are_not_counted_and_say_since_when() {
    let since = |source, minutes| {
        let mut notice = outage(Blind, source);
        notice.detail.since = Some(NOW - Span::minutes(minutes));
        notice
    };
    let both = vec![since("a", 5), since("b", 20)];
    assert_eq!(subject(both.clone()), "[No data] Busy: sources a, b");
    assert_eq!(
        subject(vec![host(Matched, "h"), since("a", 5)]),
        "[1 new, no data] Busy: h, source a"
    );
    let when = abridge(
        &report("r", both),
        |message| message.groups[0].items[0].when.clone(),
        |_| true,
    );
    assert_starts(
        &when,
        "the first since 5 Jan 10:40 CET · each source is failing or silent",
    );
}

#[test]
fn a_subject_of_one_s_own_never_makes_a_recovery_read_as_trouble() {
    let own = |kind, names_kind| {
        let mut notice = host(kind, "a");
        notice.rendered.subject = Some("a is\ndown".to_owned());
        notice.rendered.subject_names_kind = names_kind;
        notice
    };
    assert_eq!(subject(vec![own(Matched, false)]), "a is down");
    assert_eq!(subject(vec![own(Restored, false)]), "[Restored] a is down");
    assert_eq!(subject(vec![own(Restored, true)]), "a is down");
    assert_eq!(
        subject(vec![own(Matched, false), host(Matched, "b")]),
        "[2 new] Busy: a is down, b"
    );
}

#[test]
fn a_tight_message_drops_the_rest_of_each_record_before_any_notice() {
    let mut notices = ["a", "b"].map(|key| notice(Matched, "Busy", key, &[("load", "9")]));
    for notice in &mut notices {
        notice.description.fields = vec![("site".to_owned(), "bari".to_owned())];
    }
    let counts = |message: &Message| Vec::from_iter(message.items().map(|item| item.values.len()));
    let within = |room| {
        abridge(&report("r", notices.to_vec()), counts, |all| {
            all.iter().sum::<usize>() <= room
        })
    };
    assert_eq!([4, 3, 1].map(within), [vec![2, 2], vec![1, 1], vec![1]]);
}
