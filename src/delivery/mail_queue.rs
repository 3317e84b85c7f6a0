//! The loop that sends system mail, one at a time. Between two attempts, one transaction records the
//! last and claims the next. In a cluster, a claim reserves the whole queue for one node.

use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::channel::{SendOutcome, Sender};
use super::due_channels::POLL_INTERVAL;
use super::queue::is_disabled_address;
use super::retry;
use crate::model::{Span, Time};
use crate::store::{Db, QueuedMail, ReportState, Result, Schedule, Store, Tx};

pub(super) struct MailQueue<'a> {
    pub store: &'a Store,
    pub sender: &'a Sender,
    /// `delivery.retry`.
    pub retry_delays: &'a [Span],
}

impl MailQueue<'_> {
    /// Runs until `stop`, and then until the attempt in flight is recorded.
    pub async fn run(&self, mail_queued: &Notify, stop: &CancellationToken) {
        // An outcome is kept until it is recorded, so that a database outage sends nothing twice.
        let mut last = None;
        loop {
            let pause = self
                .send_due(&mut last, stop)
                .await
                .unwrap_or_else(|error| {
                    tracing::error!(%error, "the database failed on system mail");
                    Duration::from_secs(1)
                });
            let wait = tokio::time::timeout(pause, mail_queued.notified());
            if stop.run_until_cancelled(wait).await.is_none() {
                return;
            }
        }
    }

    /// Returns how long to wait before the next call.
    async fn send_due(
        &self,
        last: &mut Option<(QueuedMail, SendOutcome)>,
        stop: &CancellationToken,
    ) -> Result<Duration> {
        if last.is_none() {
            let next = self.next(&mut self.store.read().await?).await?;
            let pause = next.map_or(POLL_INTERVAL, |mail| mail.due_at - Time::now());
            if pause > Span::ZERO {
                return Ok(pause.min(POLL_INTERVAL).duration());
            }
        }
        loop {
            let (mut tx, now) = (self.store.write_metadata().await?, Time::now());
            if let Some((mail, outcome)) = last {
                self.record(&mut tx, mail, outcome, now).await?;
            }
            let next = self.claim(&mut tx, now).await?;
            tx.commit().await?;
            *last = None;
            let Some(mail) = next.filter(|_| !stop.is_cancelled()) else {
                return Ok(Duration::ZERO);
            };
            let outcome = self.send(&mail).await;
            *last = Some((mail, outcome));
        }
    }

    /// The front of the queue, unless another node has claimed it.
    async fn next(&self, db: &mut Db) -> Result<Option<QueuedMail>> {
        let (next, node) = (db.next_system_mail().await?, self.store.node());
        let sender = match (&next, node) {
            (Some(_), Some(_)) => db.system_mail_sender().await?,
            _ => None,
        };
        Ok(next.filter(|_| sender.is_none() || sender == node))
    }

    async fn claim(&self, tx: &mut Tx, now: Time) -> Result<Option<QueuedMail>> {
        while let Some(mail) = self.next(tx).await?.filter(|mail| mail.due_at <= now) {
            if is_disabled_address(tx, &mail.address).await? {
                tx.delete_system_mail(mail.id).await?;
                continue;
            }
            if let Some(node) = self.store.node() {
                tx.claim_system_mail(mail.id, node).await?;
            }
            return Ok(Some(mail));
        }
        Ok(None)
    }

    async fn send(&self, queued: &QueuedMail) -> SendOutcome {
        let mail = match serde_json::from_str(&queued.content) {
            Ok(mail) => mail,
            Err(error) => return SendOutcome::refused(error.to_string()),
        };
        let id = self.store.id_prefix().show(queued.id);
        let send = self.sender.send_system_mail(&queued.address, &id, &mail);
        self.store.while_member(send).await
    }

    /// System mail keeps no history, because its links set passwords. Failures go to the log.
    async fn record(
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
        let state = retry::apply(outcome, &mut schedule, self.retry_delays, now);
        let will_retry = state == ReportState::Pending;
        if !outcome.is_delivered() {
            let (to, detail) = (&mail.address, outcome.detail());
            tracing::warn!(to, will_retry, "system mail was not sent: {detail}");
        }
        match will_retry {
            true => (tx.reschedule_system_mail(mail.id, schedule.retries, schedule.due_at)).await,
            false => tx.delete_system_mail(mail.id).await,
        }
    }
}
