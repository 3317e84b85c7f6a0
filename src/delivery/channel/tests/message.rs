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
            format!("No data: sources a, b; each source is out, {warning}"),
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
