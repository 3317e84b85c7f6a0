//! The queue of a link. The downstream Pathbell pulls a report, and confirms it in its next pull.

use std::collections::HashSet;

use super::attempts::{FinishedAttempt, Recorder};
use super::channel::SendOutcome;
use super::reports::NewReports;
use crate::engine::Language;
use crate::engine::WithdrawalReason::{AccessLost, Edited};
use crate::model::{Id, NoticeKind, Time};
use crate::sources::PulledChange;
use crate::store::{Channel, Page, ReportedNotice, Result, Store};
use crate::xml::Event;

/// Marks the report `stored` as delivered, and returns the ID of the next one.
pub(super) async fn advance(
    store: &Store,
    recorder: &Recorder,
    channel: &Channel,
    stored: Option<Id>,
) -> Result<Option<Id>> {
    let mut db = store.read().await?;
    let is_idle = db.pending_reports(channel.id, 1).await?.is_empty()
        && (db.notice_queues(channel.id).await?.iter()).all(|queue| queue.waiting_since.is_none());
    drop(db);
    if is_idle {
        return Ok(None);
    }
    let (mut tx, now) = (store.write_metadata().await?, Time::now());
    let mut front = tx.pending_reports(channel.id, 1).await?.pop();
    if let Some(report) = front.take_if(|report| Some(report.id) == stored) {
        let detail = "stored downstream".to_owned();
        let attempt = FinishedAttempt {
            report: report.id,
            outcome: SendOutcome::Delivered { detail },
            was_failing: channel.failing_since.is_some(),
        };
        recorder.record(&mut tx, &[attempt], now).await?;
        front = tx.pending_reports(channel.id, 1).await?.pop();
    }
    if front.is_none() {
        let notice_queues = tx.notice_queues(channel.id).await?;
        let paces = Vec::from_iter(notice_queues.iter().map(|queue| queue.pace));
        let mut new = NewReports::default();
        front = new.create(&mut tx, channel, &paces, now).await?;
        new.store(&mut tx).await?;
    }
    tx.commit().await?;
    Ok(front.map(|report| report.id))
}

/// Returns a report's notices as changes for the downstream installation `node`.
///
/// An event that has already passed through `node` is sent as gone. That breaks a loop of links,
/// in which two installations would keep each other's copy alive.
pub(super) async fn changes(
    store: &Store,
    language: &Language,
    report: Id,
    node: &str,
) -> Result<Vec<PulledChange>> {
    let mut db = store.read().await?;
    let notices = db.notices_of_report(report, Page::ALL).await?;
    let (mut events, mut keys) = (Vec::new(), HashSet::new());
    for ReportedNotice {
        kind,
        mut event,
        detail,
        ..
    } in notices.into_iter().rev()
    {
        let detail = detail.unwrap_or_default();
        let is_present = match (kind, detail.reason) {
            (NoticeKind::Matched | NoticeKind::Changed | NoticeKind::Restored, _) => true,
            // With a field, only a value is missing from a thing that is still reported.
            (NoticeKind::Gone, _) => detail.field.is_some(),
            // A later notice has the thing's state.
            (NoticeKind::Withdrawn, _) if keys.contains(&event.key) => continue,
            // No later change of the thing would be sent, so its copy would go stale.
            (NoticeKind::Withdrawn, Some(Edited | AccessLost)) => false,
            // The link was interrupted, as by a pause, and the thing may have recovered since.
            (NoticeKind::Withdrawn, _) => {
                let present = db.present_event(&event.event_type, &event.key).await?;
                present.map(|xml| event.xml = xml).is_some()
            }
            _ => continue,
        };
        keys.insert(event.key.clone());
        events.push((event, is_present));
    }
    let change = |(event, is_present): (Event, bool)| {
        let forwarded = || event.forwarded(&store.id_prefix().0, node, &language.limits);
        let xml = is_present.then(forwarded).flatten();
        PulledChange {
            key: event.key,
            xml,
        }
    };
    let changes = events.into_iter().rev().map(change);
    Ok(tokio::task::block_in_place(|| changes.collect()))
}
