//! A new mute, or a cause that has arrived, takes back the notices that are still waiting for a report.

use std::collections::BTreeSet;

use super::state::{Incident, Phase};
use crate::model::{Id, NoticeKind, Time};

pub(crate) struct UnsentNotice {
    pub id: Id,
    pub channel: Id,
    pub kind: NoticeKind,
    /// An earlier notice of the incident is already in a report for this channel.
    pub follows_reported: bool,
}

/// Returns which of a muted incident's waiting notices to delete, and makes the incident forget
/// them, so that it notifies what still holds when the mute ends. A channel that knows of the
/// incident keeps its closing notice.
pub(crate) fn cancel_unsent_notices(
    incident: &mut Incident,
    waiting: &[UnsentNotice],
    now: Time,
) -> Vec<Id> {
    let opening = waiting.iter().filter(|one| {
        matches!(one.kind, NoticeKind::Matched | NoticeKind::Flapping) && !one.follows_reported
    });
    let untold = BTreeSet::from_iter(opening.map(|one| one.channel));
    (incident.channels).retain(|channel| !untold.contains(channel));
    let mut deleted = Vec::new();
    for notice in waiting {
        match notice.kind {
            _ if untold.contains(&notice.channel) => {}
            NoticeKind::Reminder => {}
            NoticeKind::Changed if incident.phase == Phase::Open => {
                // Any other value than the present one makes the change be notified again.
                incident.notified_severity = None;
                incident
                    .watched
                    .iter_mut()
                    .for_each(|watched| watched.value = 0)
            }
            _ => continue,
        }
        deleted.push(notice.id);
    }
    if !deleted.is_empty() {
        incident.muted_until = Some(now);
        incident.due_at = (incident.phase == Phase::Open).then_some(now);
    }
    deleted
}
