//! The outbox's queues. Between two attempts, one transaction records the last and claims the next.
//!
//! In a cluster, a claim reserves the whole queue for one node, which keeps the queue in order and
//! sends nothing twice. The claim ends when the attempt is recorded or the node is evicted.

use super::channel::{Batching, ChannelKindExt, SendOutcome, Transport, batching};
use super::urls::Urls;
use super::{reports, retry};
use crate::model::{Id, Span, Time};
use crate::store::{
    Attempt, Channel, ChannelState, Db, Owner, QueuedMail, ReportRecord, ReportState, Result,
    Schedule, Store, Tx, User, UserStatus,
};

/// A report keeps only its latest attempts, because a channel may fail for ever.
const MAX_KEPT_ATTEMPTS: i64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum QueueId {
    Channel(Id),
    SystemMail,
}

/// The front of a queue, claimed and due.
pub(super) enum Outgoing {
    Report(Box<OutgoingReport>),
    SystemMail(QueuedMail),
}

pub(super) struct OutgoingReport {
    pub report: ReportRecord,
    pub channel: Channel,
    pub owner: Owner,
}

/// Lists the queues that have work, each with the time at which it is due: system mail, and the
/// first `max_channels` channels. Queues that another node has claimed are left out.
pub(super) async fn with_work(
    db: &mut Db,
    node: Option<Id>,
    max_channels: i64,
) -> Result<Vec<(QueueId, Time)>> {
    let mut queues = Vec::new();
    if let Some(mail) = db.next_system_mail().await?
        && !is_claimed_by_another(db, QueueId::SystemMail, node).await?
    {
        queues.push((QueueId::SystemMail, mail.due_at));
    }
    for channel in db.channels_with_work(node, max_channels).await? {
        queues.push((QueueId::Channel(channel.id), channel.due_at));
    }
    Ok(queues)
}

async fn is_claimed_by_another(db: &mut Db, queue: QueueId, node: Option<Id>) -> Result<bool> {
    let sender = match queue {
        _ if node.is_none() => None,
        QueueId::Channel(channel) => db.sender_of(channel).await?,
        QueueId::SystemMail => db.system_mail_sender().await?,
    };
    Ok(sender.is_some() && sender != node)
}

pub(super) struct Queues {
    /// `delivery.retry`.
    pub retry_delays: Vec<Span>,
    pub urls: Urls,
}

impl Queues {
    /// Records the `last` attempt, and claims what the queue should send now.
    pub async fn advance(
        &self,
        store: &Store,
        queue: QueueId,
        last: Option<&(Outgoing, SendOutcome)>,
        now: Time,
    ) -> Result<Option<Outgoing>> {
        let (mut tx, node) = (store.write_metadata().await?, store.node());
        if is_claimed_by_another(&mut tx, queue, node).await? {
            return Ok(None);
        }
        let mut stuck = None;
        match last {
            Some((Outgoing::Report(sent), outcome)) => {
                // Read it again: a user may have replayed or erased it during the attempt.
                if let Some(report) = tx.report(sent.report.owner, sent.report.id).await? {
                    let is_stuck = self.record_report(&mut tx, report, outcome, now).await?;
                    stuck = is_stuck.then_some(sent.report.id);
                }
            }
            Some((Outgoing::SystemMail(mail), outcome)) => {
                self.record_system_mail(&mut tx, mail, outcome, now).await?;
            }
            None => {}
        }
        let next = match queue {
            QueueId::Channel(channel) => claim_report(&mut tx, channel, stuck, node, now).await?,
            QueueId::SystemMail => claim_system_mail(&mut tx, node, now).await?,
        };
        tx.commit().await?;
        Ok(next)
    }

    /// Records an attempt, and updates the report and its channel. Returns whether the report is
    /// stuck: it keeps failing in a way that may be its own fault.
    pub async fn record_report(
        &self,
        tx: &mut Tx,
        mut report: ReportRecord,
        outcome: &SendOutcome,
        now: Time,
    ) -> Result<bool> {
        let delays = &self.retry_delays;
        report.state = retry::apply(outcome, &mut report.schedule, delays, now);
        let is_stuck = retry::is_stuck(outcome, report.schedule, delays);
        let mut outcome = outcome.clone();
        if is_stuck && tx.is_overtaken(&report).await? {
            let detail = format!("{}, though a later report was accepted", outcome.detail());
            (report.state, outcome) = (ReportState::Failed, SendOutcome::refused(detail));
        }
        store_attempt(tx, &mut report, &outcome, now).await?;
        if let Some(mut channel) = tx.channel(report.channel).await? {
            let is_exhausted = retry::is_exhausted(report.schedule, delays);
            reports::update_channel(tx, &self.urls, &mut channel, &outcome, is_exhausted, now)
                .await?;
        }
        Ok(is_stuck)
    }

    /// System mail keeps no history, because its links set passwords. Failures go to the log.
    async fn record_system_mail(
        &self,
        tx: &mut Tx,
        mail: &QueuedMail,
        outcome: &SendOutcome,
        now: Time,
    ) -> Result<()> {
        let mut schedule = Schedule {
            retries: mail.retries,
            ..Schedule::immediate(now)
        };
        let will_retry =
            retry::apply(outcome, &mut schedule, &self.retry_delays, now) == ReportState::Pending;
        if !outcome.is_delivered() {
            let detail = outcome.detail();
            tracing::warn!(
                to = mail.address,
                will_retry,
                "system mail was not sent: {detail}"
            );
        }
        if will_retry {
            tx.reschedule_system_mail(mail.id, schedule.retries, schedule.due_at)
                .await
        } else {
            tx.delete_system_mail(mail.id).await
        }
    }
}

/// Stores a report in the state in which an attempt has left it, and adds that to its history.
async fn store_attempt(
    tx: &mut Tx,
    report: &mut ReportRecord,
    outcome: &SendOutcome,
    now: Time,
) -> Result<()> {
    report.finished_at = (report.state != ReportState::Pending).then_some(now);
    tx.put_report(report).await?;
    let attempt = Attempt {
        report: report.id,
        at: now,
        delivered: outcome.is_delivered(),
        detail: outcome.detail().to_owned(),
    };
    tx.add_attempt(&attempt).await?;
    if !attempt.delivered {
        tx.trim_attempts(report.id, MAX_KEPT_ATTEMPTS).await?;
    }
    Ok(())
}

/// Returns a refusal if the channel is deleted, or a disabled user would read its reports.
/// A disabled owner's webhooks carry on, because they must close their incidents.
pub(super) async fn refusal(db: &mut Db, channel: &Channel) -> Result<Option<SendOutcome>> {
    let info = channel.kind.info();
    let for_people = batching(channel.kind, &channel.settings) == Batching::Abridged;
    let reason = if channel.state == ChannelState::Deleted {
        "the channel is deleted"
    } else if for_people && is_disabled(db.user(channel.owner).await?) {
        "the channel's owner is disabled"
    } else if info.transport == Transport::Mail && is_disabled_address(db, &channel.address).await?
    {
        "the address is that of a disabled user"
    } else {
        return Ok(None);
    };
    Ok(Some(SendOutcome::refused(format!("not sent: {reason}"))))
}

fn is_disabled(user: Option<User>) -> bool {
    user.is_some_and(|user| user.status == UserStatus::Disabled)
}

async fn is_disabled_address(db: &mut Db, address: &str) -> Result<bool> {
    Ok(is_disabled(
        db.user_by_email(&address.to_lowercase()).await?,
    ))
}

async fn claim_report(
    tx: &mut Tx,
    channel: Id,
    stuck: Option<Id>,
    node: Option<Id>,
    now: Time,
) -> Result<Option<Outgoing>> {
    let Some(channel) = tx.channel(channel).await? else {
        return Ok(None);
    };
    if channel.kind.info().transport == Transport::Pull {
        tx.plan_channel(channel.id, None, None).await?;
        return Ok(None);
    }
    if matches!(
        channel.state,
        ChannelState::Disabled | ChannelState::Unverified
    ) {
        // Clear the backoff, so that reports go out as soon as the channel is enabled or verified.
        reports::end_backoff(tx, channel.id, now).await?;
        tx.plan_channel(channel.id, None, None).await?;
        return Ok(None);
    }
    let owner = tx.owner(channel.owner).await?;
    let Some(mut report) = reports::claim_next(tx, &channel, &owner, stuck, node, now).await?
    else {
        return Ok(None);
    };
    if let Some(refusal) = refusal(tx, &channel).await? {
        // The channel stays due, so the outbox comes back for the rest of its queue.
        report.state = ReportState::Failed;
        store_attempt(tx, &mut report, &refusal, now).await?;
        return Ok(None);
    }
    Ok(Some(Outgoing::Report(Box::new(OutgoingReport {
        report,
        channel,
        owner,
    }))))
}

async fn claim_system_mail(tx: &mut Tx, node: Option<Id>, now: Time) -> Result<Option<Outgoing>> {
    while let Some(mail) = tx
        .next_system_mail()
        .await?
        .filter(|mail| mail.due_at <= now)
    {
        if is_disabled_address(tx, &mail.address).await? {
            tx.delete_system_mail(mail.id).await?;
            continue;
        }
        if let Some(node) = node {
            tx.claim_system_mail(mail.id, node).await?;
        }
        return Ok(Some(Outgoing::SystemMail(mail)));
    }
    Ok(None)
}
