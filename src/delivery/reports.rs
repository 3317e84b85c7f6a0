//! A channel's queue: grouping its notices into reports, and tracking whether the channel works.

use super::channel::{Batching, MAX_COMPLETE_NOTICES, SendOutcome, batching, display_address};
use super::retry;
use super::system_mail::queue_system_mail;
use super::urls::Urls;
use crate::engine::{ReportPace, reporting};
use crate::model::{Id, Span, Time};
use crate::store::{Channel, ChannelState, Owner, ReportRecord, ReportState, Result, Schedule, Tx};

/// Bounds the transaction that creates a report for mail or chat.
const MAX_ABRIDGED_NOTICES: usize = 50_000;
/// The limit for the events in a report for a program. A single event may exceed it.
const MAX_COMPLETE_EVENT_BYTES: i64 = 4 << 20;
/// How long a channel may fail before its owner is notified, unless a report is refused or
/// uses up its retries sooner.
const NOTIFY_OWNER_AFTER: Span = Span::hours(1);

/// Creates a report if notices are due, and returns the front of the queue if that is due. Stores
/// when the channel next needs attention, and claims it for `node` if there is a report to send.
///
/// If the first queued report is `stuck`, the second is returned. Its outcome shows whether the
/// receiver refuses every report, or only that one.
pub(super) async fn claim_next(
    tx: &mut Tx,
    channel: &Channel,
    owner: &Owner,
    stuck: Option<Id>,
    node: Option<Id>,
    now: Time,
) -> Result<Option<ReportRecord>> {
    let plan = reporting::plan(
        &tx.notice_queues(channel.id).await?,
        channel.kind.receiver(),
        owner.profile,
        &owner.zone(),
        now,
    );
    let mut queue = tx.pending_reports(channel.id, 2).await?;
    if !plan.due.is_empty() {
        // No report is added behind one that is due, or to a queue of two. A slow or dead
        // receiver thus gets a few full reports instead of a backlog of small ones.
        let has_room = match &queue[..] {
            [] => true,
            [retried] => retried.schedule.due_at > now,
            _ => false,
        };
        if let Some(front) = queue.first_mut() {
            front.schedule = retry::expedited(front.schedule, now);
            tx.put_report(front).await?;
        }
        if has_room {
            queue.extend(create(tx, channel, &plan.due, now).await?);
        }
    }
    if let [front, next] = &queue[..]
        && Some(front.id) == stuck
    {
        tx.plan_channel(channel.id, Some(now), node).await?;
        return Ok(Some(next.clone()));
    }
    let front = queue.into_iter().next();
    let due_at = front
        .iter()
        .map(|report| report.schedule.due_at)
        .chain(plan.next)
        .min();
    let report = front.filter(|report| report.schedule.due_at <= now);
    let sender = node.filter(|_| report.is_some());
    tx.plan_channel(channel.id, due_at, sender).await?;
    Ok(report)
}

/// Makes the front of a channel's queue due, whatever its schedule says.
pub(super) async fn end_backoff(tx: &mut Tx, channel: Id, now: Time) -> Result<()> {
    let Some(mut front) = tx.pending_reports(channel, 1).await?.pop() else {
        return Ok(());
    };
    front.schedule.due_at = front.schedule.due_at.min(now);
    tx.put_report(&front).await
}

/// Updates a channel after an attempt. `is_exhausted` says that its report has used up its retries.
pub(super) async fn update_channel(
    tx: &mut Tx,
    urls: &Urls,
    channel: &mut Channel,
    outcome: &SendOutcome,
    is_exhausted: bool,
    now: Time,
) -> Result<()> {
    let (delivered, detail) = (outcome.is_delivered(), outcome.detail());
    if channel.state != ChannelState::Active || (delivered && channel.failing_since.is_none()) {
        return Ok(());
    }
    if delivered {
        (
            channel.problem,
            channel.failing_since,
            channel.failure_notified,
        ) = (None, None, false);
        end_backoff(tx, channel.id, now).await?;
        return tx.put_channel(channel).await;
    }
    channel.problem = Some(detail.to_owned());
    let failing_since = *channel.failing_since.get_or_insert(now);
    if let SendOutcome::Gone { .. } = outcome {
        (channel.state, channel.failure_notified) = (ChannelState::Disabled, false);
    }
    let is_final = matches!(
        outcome,
        SendOutcome::Refused { .. } | SendOutcome::Gone { .. }
    );
    if !channel.failure_notified
        && (is_final || is_exhausted || now - failing_since >= NOTIFY_OWNER_AFTER)
    {
        channel.failure_notified = true;
        notify_owner(tx, urls, channel, outcome).await?;
    }
    tx.put_channel(channel).await
}

async fn notify_owner(
    tx: &mut Tx,
    urls: &Urls,
    channel: &Channel,
    outcome: &SendOutcome,
) -> Result<()> {
    let (what, consequence) = match outcome {
        SendOutcome::Gone { .. } => (
            "has been disabled",
            "Its reports wait until you enable it again.",
        ),
        SendOutcome::Refused { .. } => (
            "is failing",
            "That report was refused, so it is not tried again. You can send it again from the history.",
        ),
        _ => (
            "is failing",
            "Its reports wait, and are sent in order as soon as it works again.",
        ),
    };
    let detail = outcome.detail();
    let paragraphs = vec![
        format!(
            "Reports do not reach {}. The last attempt ended with: {detail}",
            display_address(channel.kind, &channel.address)
        ),
        consequence.to_owned(),
    ];
    let subject = format!("Your channel “{}” {what}", channel.name);
    for address in tx
        .addresses_of(channel.owner)
        .await?
        .iter()
        .filter(|address| **address != channel.address)
    {
        let action = ("See your channels", urls.page("/channels"));
        queue_system_mail(
            tx,
            address,
            subject.clone(),
            paragraphs.clone(),
            Some(action),
        )
        .await?;
    }
    Ok(())
}

/// Creates a report from the notices waiting in `paces`. Those that don't fit stay due.
pub(super) async fn create(
    tx: &mut Tx,
    channel: &Channel,
    paces: &[ReportPace],
    now: Time,
) -> Result<Option<ReportRecord>> {
    let batching = batching(channel.kind, &channel.settings);
    let max_notices = match batching {
        Batching::Abridged => MAX_ABRIDGED_NOTICES,
        Batching::Complete => MAX_COMPLETE_NOTICES,
        Batching::Single => 1,
    };
    let waiting = tx
        .waiting_notices(channel.id, paces, max_notices + 1)
        .await?;
    let mut fitting = &waiting[..waiting.len().min(max_notices)];
    if batching == Batching::Complete && fitting.len() > 1 {
        let mut bytes = 0;
        let sizes = tx.notice_sizes(fitting).await?.into_iter();
        let within_limit = sizes.take_while(|size| {
            bytes += size;
            bytes <= MAX_COMPLETE_EVENT_BYTES
        });
        fitting = &fitting[..within_limit.count().max(1)];
    }
    if fitting.len() == waiting.len() {
        let reported_at = (!fitting.is_empty()).then_some(now);
        tx.mark_queues_empty(channel.id, paces, reported_at).await?;
    }
    let Some(last) = fitting.last() else {
        return Ok(None);
    };
    let report = ReportRecord {
        id: tx.next_id(),
        owner: channel.owner,
        channel: channel.id,
        created_at: now,
        notices: fitting.len() as i64,
        state: ReportState::Pending,
        schedule: Schedule::immediate(now),
        finished_at: None,
    };
    tx.put_report(&report).await?;
    tx.assign_notices(report.id, channel.id, paces, *last)
        .await?;
    Ok(Some(report))
}
