//! Ending incidents for a reason that says nothing about their things.

use std::collections::BTreeMap;

use super::log::LogEntry;
use super::state::{Ending, IncidentRecord, Latest};
use crate::engine::changeset::{Ids, NewNotice};
use crate::engine::detail::{Detail, WithdrawalReason};
use crate::engine::rule::Rule;
use crate::model::{Id, NoticeKind, Receiver, Time};

/// Closes an incident. Of the channels that know of it, those that keep incidents of their own are
/// sent `withdrawn`, so that they can close theirs.
pub(crate) fn withdraw(
    record: &mut IncidentRecord,
    reason: WithdrawalReason,
    rule: &Rule,
    receivers: &BTreeMap<Id, Receiver>,
    now: Time,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    let ending = match (reason, record.state.latest) {
        (WithdrawalReason::Closed, Latest::Absent) => Ending::Gone,
        _ => Ending::Withdrawn,
    };
    record.state.end(ending, now);
    record.state.log.record(LogEntry::Withdrawn(reason), now);
    let channels = record.state.channels.iter().copied();
    let channels = channels.filter(|channel| {
        receivers
            .get(channel)
            .is_some_and(|one| one.keeps_incidents())
    });
    notices(record, reason, rule, channels, ids)
}

/// What replaces an undelivered notice whose owner may no longer see its event. One that ends an
/// incident at a receiver becomes `withdrawn`, which is sent without its event. Others are dropped.
pub(crate) fn after_lost_access(
    kind: NoticeKind,
    receiver: Receiver,
) -> Option<(NoticeKind, Detail)> {
    let detail = Detail {
        reason: Some(WithdrawalReason::AccessLost),
        ..Detail::default()
    };
    (kind.ends_incident() && receiver.keeps_incidents()).then_some((NoticeKind::Withdrawn, detail))
}

/// Gives an incident to its subscription's new owner. It stays open and acknowledged. The old
/// owner's channels are sent `withdrawn`, and the new owner's `matched` at the next timer.
pub(crate) fn transfer(
    record: &mut IncidentRecord,
    owner: Id,
    rule: &Rule,
    now: Time,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    (record.owner, record.state.due_at) = (owner, Some(now));
    let channels = std::mem::take(&mut record.state.channels);
    notices(
        record,
        WithdrawalReason::Transferred,
        rule,
        channels.into_iter(),
        ids,
    )
}

/// Sends `withdrawn` to one channel, which hears no more of the incident.
pub(crate) fn withdraw_from(
    record: &mut IncidentRecord,
    channel: Id,
    rule: &Rule,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    record.state.channels.retain(|one| *one != channel);
    notices(
        record,
        WithdrawalReason::Edited,
        rule,
        [channel].into_iter(),
        ids,
    )
}

fn notices(
    record: &IncidentRecord,
    reason: WithdrawalReason,
    rule: &Rule,
    channels: impl Iterator<Item = Id>,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    let detail = Detail {
        severity: record.state.severity,
        reason: Some(reason),
        ..Detail::default()
    };
    let channels = Vec::from_iter(channels);
    let Some(event) = record.event.filter(|_| !channels.is_empty()) else {
        return Vec::new();
    };
    vec![NewNotice {
        incident: Some(record.id),
        ..NewNotice::new(ids, channels, rule, NoticeKind::Withdrawn, event, detail)
    }]
}
