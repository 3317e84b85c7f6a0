//! One channel's queue of reports, moved on by one transaction between each two attempts.

use super::channel::{MAX_WEBHOOK_NOTICES, Outcome, display_address};
use super::{Outbox, queue_letter, retry};
use crate::engine::{Lane, gathering};
use crate::model::{ChannelKind, Id, Span, Time};
use crate::store::{
    Attempt, Channel, ChannelState, Owner, ReportRecord, ReportState, Result, Schedule, Store, Tx,
};

/// Keeps the transaction short that cuts a report for mail or chat.
const MAX_ABRIDGED_NOTICES: usize = 50_000;
/// A webhook's report ends before the notice whose event would take it past this many bytes.
const MAX_WEBHOOK_EVENTS_SIZE: i64 = 4 << 20;
/// How long a channel fails before its owner is told, if no report has been given up by then.
const LASTING_FAILURE: Span = Span::hours(1);

/// A report to send now.
pub(super) struct Dispatch {
    pub report: ReportRecord,
    pub channel: Channel,
    pub owner: Owner,
}

impl Outbox {
    /// Records how the last attempt went, cuts a report if one is due, and says what to send next.
    pub(super) async fn advance(
        &self,
        store: &Store,
        channel: Id,
        last: Option<&(Id, Outcome)>,
        now: Time,
    ) -> Result<Option<Dispatch>> {
        let (mut tx, node) = (store.write_briefly().await?, store.node());
        if node.is_some() && tx.sender_of(channel).await?.or(node) != node {
            return Ok(None);
        }
        let Some(mut channel) = tx.channel(channel).await? else {
            return Ok(None);
        };
        if channel.kind == ChannelKind::Link {
            tx.plan_channel(channel.id, None, None).await?;
            return tx.commit().await.map(|()| None);
        }
        if let Some((report, outcome)) = last
            && let Some(report) = tx.report(channel.owner, *report).await?
        {
            self.settle(&mut tx, &mut channel, report, outcome, now)
                .await?;
        }
        let owner = tx.owner(channel.owner).await?;
        let plan = gathering::plan(
            &tx.gatherings(channel.id).await?,
            owner.profile,
            &owner.zone(),
            now,
        );
        let mut queue = tx.pending_reports(channel.id, 2).await?;
        if !plan.due.is_empty() {
            // Behind a report that is yet to be tried, notices go on gathering. So a slow or dead
            // receiver gets a few full reports, and not a backlog of small ones.
            let has_room = match &queue[..] {
                [] => true,
                [retried] => retried.schedule.due_at > now,
                _ => false,
            };
            if let Some(front) = queue.first_mut() {
                front.schedule = retry::hastened(front.schedule, now);
                tx.put_report(front).await?;
            }
            if has_room {
                queue.extend(cut(&mut tx, &channel, &plan.due, now).await?);
            }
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
        tx.commit().await?;
        Ok(report.map(|report| Dispatch {
            report,
            channel,
            owner,
        }))
    }

    pub(super) async fn settle(
        &self,
        tx: &mut Tx,
        channel: &mut Channel,
        mut report: ReportRecord,
        outcome: &Outcome,
        now: Time,
    ) -> Result<()> {
        let (detail, state) = match outcome {
            Outcome::Delivered { detail } => (detail, ReportState::Delivered),
            Outcome::Refused { detail } | Outcome::Gone { detail } => (detail, ReportState::Failed),
            Outcome::Retry { detail, after } => {
                match retry::after_failure(
                    report.schedule,
                    &self.retry,
                    *after,
                    fastrand::f64(),
                    now,
                ) {
                    Some(schedule) => {
                        report.schedule = schedule;
                        (detail, ReportState::Pending)
                    }
                    None => (detail, ReportState::Failed),
                }
            }
        };
        report.state = state;
        report.finished_at = (state != ReportState::Pending).then_some(now);
        tx.put_report(&report).await?;
        let delivered = state == ReportState::Delivered;
        let attempt = Attempt {
            report: report.id,
            at: now,
            delivered,
            detail: detail.clone(),
        };
        tx.add_attempt(&attempt).await?;

        if channel.state != ChannelState::Active || (delivered && channel.failing_since.is_none()) {
            return Ok(());
        }
        if delivered {
            (channel.problem, channel.failing_since, channel.failure_told) = (None, None, false);
            return tx.put_channel(channel).await;
        }
        channel.problem = Some(detail.clone());
        let failing_since = *channel.failing_since.get_or_insert(now);
        if let Outcome::Gone { .. } = outcome {
            (channel.state, channel.failure_told) = (ChannelState::Disabled, false);
        }
        if !channel.failure_told
            && (state == ReportState::Failed || now - failing_since >= LASTING_FAILURE)
        {
            channel.failure_told = true;
            self.tell_of_failure(tx, channel, detail).await?;
        }
        tx.put_channel(channel).await
    }

    async fn tell_of_failure(&self, tx: &mut Tx, channel: &Channel, detail: &str) -> Result<()> {
        let (what, consequence) = match channel.state {
            ChannelState::Disabled => (
                "has been disabled",
                "It gets nothing until you enable it again.",
            ),
            _ => (
                "is failing",
                "Each report is tried again for a while, and then given up.",
            ),
        };
        let paragraphs = vec![
            format!(
                "Reports do not reach {}. The last attempt ended with: {detail}",
                display_address(channel.kind, &channel.address)
            ),
            format!("{consequence} You can send failed reports again from the history."),
        ];
        let subject = format!("Your channel “{}” {what}", channel.name);
        for address in tx
            .addresses_of(channel.owner)
            .await?
            .iter()
            .filter(|address| **address != channel.address)
        {
            let action = ("See your channels", self.links.page("/channels"));
            queue_letter(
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
}

/// Makes a report of the notices that wait in these gatherings. What does not fit stays due.
pub(super) async fn cut(
    tx: &mut Tx,
    channel: &Channel,
    lanes: &[Lane],
    now: Time,
) -> Result<Option<ReportRecord>> {
    let (most, most_bytes) = match channel.kind {
        ChannelKind::Webhook | ChannelKind::Link => (MAX_WEBHOOK_NOTICES, MAX_WEBHOOK_EVENTS_SIZE),
        _ => (MAX_ABRIDGED_NOTICES, i64::MAX),
    };
    let waiting = tx.waiting_notices(channel.id, lanes, most + 1).await?;
    let mut bytes = 0;
    let fitting = waiting.iter().take(most).take_while(|notice| {
        let is_first = bytes == 0;
        bytes += notice.event_size;
        is_first || bytes <= most_bytes
    });
    let fitting: Vec<Id> = fitting.map(|notice| notice.id).collect();
    if fitting.len() == waiting.len() {
        let reported_at = (!fitting.is_empty()).then_some(now);
        tx.empty_gatherings(channel.id, lanes, reported_at).await?;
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
        schedule: Schedule::at_once(now),
        finished_at: None,
    };
    tx.put_report(&report).await?;
    tx.assign_notices(report.id, channel.id, lanes, *last)
        .await?;
    Ok(Some(report))
}
