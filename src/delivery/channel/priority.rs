//! Which notices an abridged mail or chat message shows.

use super::report::Notice;
use crate::model::NoticeKind;

/// Lower comes first: new trouble, then news of known incidents, and last what is no news.
pub(crate) fn priority(kind: NoticeKind) -> u8 {
    match kind {
        NoticeKind::Matched | NoticeKind::Flapping | NoticeKind::Blind => 0,
        NoticeKind::Changed => 1,
        NoticeKind::Restored
        | NoticeKind::Gone
        | NoticeKind::Withdrawn
        | NoticeKind::Resumed
        | NoticeKind::Acknowledged
        | NoticeKind::Expectation => 2,
        NoticeKind::Reminder => 3,
    }
}

/// Sorts a message's items by priority. An item that would then follow a later notice of its thing
/// is left out, or an old "Restored" below a "New" would read as the present state.
pub(super) fn prioritize(mut items: Vec<Vec<&Notice>>) -> Vec<Vec<&Notice>> {
    let firsts = Vec::from_iter(items.iter().map(|item| item[0]));
    let mut later = &firsts[..];
    items.retain(|item| {
        later = &later[1..];
        !later.iter().any(|other| supersedes(other, item[0]))
    });
    items.sort_by_key(|item| priority_of(item[0]));
    items
}

fn priority_of(notice: &Notice) -> u8 {
    match notice.is_over() {
        true => priority(NoticeKind::Restored),
        false => priority(notice.kind),
    }
}

fn supersedes(later: &Notice, earlier: &Notice) -> bool {
    earlier.incident.is_some()
        && priority_of(later) < priority_of(earlier)
        && later.subscription_id == earlier.subscription_id
        && later.event.event_type == earlier.event.event_type
        && later.event.key == earlier.event.key
}
