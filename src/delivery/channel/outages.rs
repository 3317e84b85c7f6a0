//! `blind` and `resumed` in mail and chat, where the outages of many sources take one line.

use super::report::Notice;
use crate::model::NoticeKind;

/// For this event type, a notice's `source` is the name of an aggregate.
const AGGREGATE_TYPE: &str = "Aggregate";

pub(crate) fn is_outage(kind: NoticeKind) -> bool {
    matches!(kind, NoticeKind::Blind | NoticeKind::Resumed)
}

/// Splits notices into the items that a message shows. Each is one notice, or outages that differ
/// only in their source.
///
/// The items end on each source's present state: merged `blind` notices stand where the first one
/// did, merged `resumed` ones where the last did, and a `resumed` that no longer holds is left out.
pub(super) fn merge(notices: &[Notice]) -> Vec<Vec<&Notice>> {
    let mut items: Vec<Vec<&Notice>> = Vec::new();
    for (index, notice) in notices.iter().enumerate() {
        let is_resumed = notice.kind == NoticeKind::Resumed;
        let fails_again = |later: &Notice| {
            later.kind == NoticeKind::Blind
                && (&later.event.key, scope(later)) == (&notice.event.key, scope(notice))
        };
        if is_resumed && notices[index..].iter().any(fails_again) {
            continue;
        }
        let alike = items.iter().position(|item| {
            is_outage(notice.kind) && (item[0].kind, scope(item[0])) == (notice.kind, scope(notice))
        });
        match alike {
            Some(position) => {
                items[position].push(notice);
                if is_resumed {
                    items[position..].rotate_left(1);
                }
            }
            None => items.push(vec![notice]),
        }
    }
    items
}

fn scope(notice: &Notice) -> (&str, &str, Option<&str>) {
    let column = notice.detail.field.as_deref();
    (&notice.subscription_id, &notice.event.event_type, column)
}

/// What the names in an outage's line are names of.
pub(super) fn noun(notice: &Notice, is_plural: bool) -> &'static str {
    match (notice.event.event_type == AGGREGATE_TYPE, is_plural) {
        (true, false) => "aggregate",
        (true, true) => "aggregates",
        (false, false) => "source",
        (false, true) => "sources",
    }
}

pub(super) fn explanation(notice: &Notice, is_plural: bool) -> String {
    let subject = if is_plural { "each" } else { "this" };
    let is_blind = notice.kind == NoticeKind::Blind;
    let is_aggregate = notice.event.event_type == AGGREGATE_TYPE;
    let state = match (is_aggregate, &notice.detail.field, is_blind) {
        (true, _, true) => "aggregate's result is incomplete",
        (true, _, false) => "aggregate's result is complete again",
        (false, Some(_), true) => "source has lost a column that the subscription reads",
        (false, Some(_), false) => "source has the column again",
        (false, None, true) => "source is failing or silent",
        (false, None, false) => "source works again",
    };
    if is_blind {
        format!("{subject} {state}, so silence does not mean that all is well")
    } else {
        format!("{subject} {state}")
    }
}
