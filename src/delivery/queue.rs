//! The outbox's queues. Between two attempts, one transaction records the last and claims the next.
//!
//! In a cluster, a claim reserves the whole queue for one node, which keeps the queue in order and
//! sends nothing twice. The claim ends when the attempt is recorded or the node is evicted.

use super::channel::{ChannelKindExt, SendOutcome, Transport};
use super::urls::Urls;
use super::{reports, retry};
use crate::model::{Id, Span, Time};
use crate::store::{
    Attempt, Channel, Db, Owner, QueuedMail, ReportRecord, ReportState, Result, Schedule, Store, Tx,
};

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
        let (mut tx, node) = (store.write_briefly().await?, store.node());
        if is_claimed_by_another(&mut tx, queue, node).await? {
            return Ok(None);
        }
        match last {
            Some((Outgoing::Report(sent), outcome)) => {
                // Read it again: a user may have replayed or erased it during the attempt.
                if let Some(report) = tx.report(sent.report.owner, sent.report.id).await? {
                    self.record_report(&mut tx, report, outcome, now).await?;
                }
            }
            Some((Outgoing::SystemMail(mail), outcome)) => {
                self.record_system_mail(&mut tx, mail, outcome, now).await?;
            }
            None => {}
        }
        let next = match queue {
            QueueId::Channel(channel) => claim_report(&mut tx, channel, node, now).await?,
            QueueId::SystemMail => claim_system_mail(&mut tx, node, now).await?,
        };
        tx.commit().await?;
        Ok(next)
    }

    /// Adds the attempt to the report's history, and updates the report and its channel.
    pub async fn record_report(
        &self,
        tx: &mut Tx,
        mut report: ReportRecord,
        outcome: &SendOutcome,
        now: Time,
    ) -> Result<()> {
        report.state = retry::apply(outcome, &mut report.schedule, &self.retry_delays, now);
        report.finished_at = (report.state != ReportState::Pending).then_some(now);
        tx.put_report(&report).await?;
        let attempt = Attempt {
            report: report.id,
            at: now,
            delivered: outcome.is_delivered(),
            detail: outcome.detail().to_owned(),
        };
        tx.add_attempt(&attempt).await?;
        let Some(mut channel) = tx.channel(report.channel).await? else {
            return Ok(());
        };
        reports::update_channel(tx, &self.urls, &mut channel, outcome, report.state, now).await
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

async fn claim_report(
    tx: &mut Tx,
    channel: Id,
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
    let owner = tx.owner(channel.owner).await?;
    let report = reports::claim_next(tx, &channel, &owner, node, now).await?;
    Ok(report.map(|report| {
        Outgoing::Report(Box::new(OutgoingReport {
            report,
            channel,
            owner,
        }))
    }))
}

async fn claim_system_mail(tx: &mut Tx, node: Option<Id>, now: Time) -> Result<Option<Outgoing>> {
    let mail = tx
        .next_system_mail()
        .await?
        .filter(|mail| mail.due_at <= now);
    if let (Some(mail), Some(node)) = (&mail, node) {
        tx.claim_system_mail(mail.id, node).await?;
    }
    Ok(mail.map(Outgoing::SystemMail))
}
