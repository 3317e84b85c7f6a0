//! The loop that sends reports. Each round is one transaction, which records the attempts that have
//! finished and claims the next reports. A task of its own then sends each of those.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio::task::{self, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::attempts::{FinishedAttempt, Recorder, StuckReports};
use super::content;
use super::due_channels::DueChannels;
use super::queue::{self, Claims};
use super::scheduler::Scheduler;
use super::sending::ReportSender;
use crate::model::Time;
use crate::store::{DueChannel, Result, Store, Workload};

/// Bounds a round's transaction.
const CHANNELS_PER_ROUND: usize = 80;
/// How many more a round takes if reports have become due while it waited for the write lock.
const LATE_CHANNELS_PER_ROUND: usize = 20;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher<'a> {
    /// It is fenced, so it commits nothing once this node has been evicted.
    store: &'a Store,
    recorder: &'a Recorder,
    sender: &'a Arc<ReportSender>,
    due: DueChannels,
    scheduler: Scheduler,
    tasks: JoinSet<Option<FinishedAttempt>>,
    /// The channel of each task.
    sending: HashMap<task::Id, DueChannel>,
    /// An outcome is kept until it is recorded, so that a database outage sends nothing twice.
    finished: Vec<FinishedAttempt>,
    stuck: StuckReports,
}

impl<'a> Dispatcher<'a> {
    pub fn new(store: &'a Store, recorder: &'a Recorder, sender: &'a Arc<ReportSender>) -> Self {
        Self {
            store,
            recorder,
            sender,
            due: DueChannels::default(),
            scheduler: Scheduler::default(),
            tasks: JoinSet::new(),
            sending: HashMap::new(),
            finished: Vec::new(),
            stuck: StuckReports::new(),
        }
    }

    /// Runs until `stop`, and then until the attempts in flight are recorded. It passes the store's
    /// signal of new work on to `mail_queued`.
    pub async fn run(mut self, mail_queued: &Notify, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            let may_have_more = match self.round(CHANNELS_PER_ROUND).await {
                Ok(claimed) => claimed > 0,
                Err(error) => {
                    tracing::error!(%error, "the database failed on the outbox");
                    (stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_ERROR))).await;
                    true
                }
            };
            let until_read = self.due.until_next_read();
            tokio::select! {
                biased;
                () = self.store.signals().outbox.notified() => {
                    self.due.expect_one_at(Time::default());
                    mail_queued.notify_one();
                }
                () = std::future::ready(()), if may_have_more => {}
                Some(ended) = self.tasks.join_next_with_id() => self.finish(ended),
                () = tokio::time::sleep(until_read) => {}
                () = stop.cancelled() => {}
            }
        }
        while self.round(0).await.is_ok()
            && let Some(ended) = self.tasks.join_next_with_id().await
        {
            self.finish(ended);
        }
    }

    /// Returns how many channels it has looked at, which is 0 if `max_channels` is.
    async fn round(&mut self, max_channels: usize) -> Result<usize> {
        if self.due.until_next_read().is_zero() {
            self.due.read(self.store, &mut self.scheduler).await?;
        }
        self.finish_ended();
        let mut channels = self.scheduler.take(max_channels);
        if channels.is_empty() && self.finished.is_empty() {
            return Ok(0);
        }
        match self.record_and_claim(&mut channels, max_channels).await {
            Ok(claims) => self.start(&channels, claims).await,
            Err(error) => {
                channels.iter().for_each(|one| self.scheduler.release(one));
                return Err(error);
            }
        }
        Ok(channels.len())
    }

    async fn record_and_claim(
        &mut self,
        channels: &mut Vec<DueChannel>,
        max_channels: usize,
    ) -> Result<Claims> {
        let (store, signal) = (self.store, &self.store.signals().outbox);
        let begin = (store.batch_queue()).begin(Workload::Outbox, store.write_metadata());
        let (mut tx, _turn) = begin.await?;
        // Otherwise the reports of the batch that has just committed would wait for another turn.
        self.finish_ended();
        if signal.notified().now_or_never().is_some() {
            // `run` must still see the signal.
            signal.notify_one();
            (self
                .due
                .read_quiet_owners(&mut tx, store.node(), &mut self.scheduler))
            .await?;
        }
        channels.extend(
            self.scheduler
                .take(LATE_CHANNELS_PER_ROUND.min(max_channels)),
        );
        self.scheduler.sort_for_round(channels);
        let (ids, now) = (
            Vec::from_iter(channels.iter().map(|channel| channel.id)),
            Time::now(),
        );
        (self.stuck).extend(self.recorder.record(&mut tx, &self.finished, now).await?);
        let claims = queue::claim(&mut tx, &ids, &self.stuck, self.store.node(), now).await?;
        tx.commit().await?;
        self.finished.clear();
        let served = (channels.iter().copied()).filter(|one| claims.long_queues.contains(&one.id));
        (self.scheduler).record_round(served, !claims.postponed.is_empty());
        (self.stuck)
            .retain(|channel, _| !ids.contains(channel) || claims.postponed.contains(channel));
        Ok(claims)
    }

    async fn start(&mut self, channels: &[DueChannel], mut claims: Claims) {
        if let Some(at) = claims.next_due {
            self.due.expect_one_at(at);
        }
        // After an error each task loads its own report, so an unreadable one delays no other.
        let reports = claims.outgoing.values().map(|outgoing| &outgoing.report);
        let contents = content::load_small(self.store, &Vec::from_iter(reports)).await;
        let mut contents = contents.unwrap_or_default();
        for channel in channels {
            let Some(outgoing) = claims.outgoing.remove(&channel.id) else {
                self.scheduler.release(channel);
                if claims.postponed.contains(&channel.id) {
                    self.scheduler.add(channel.not_urgent());
                }
                continue;
            };
            let (report, was_failing) =
                (outgoing.report.id, outgoing.channel.failing_since.is_some());
            let (sender, store) = (self.sender.clone(), self.store.clone());
            let (content, permits) = (contents.remove(&report), self.scheduler.permits(channel));
            let is_urgent = channel.is_urgent();
            let task = self.tasks.spawn(async move {
                match (sender.send(&store, &outgoing, content, &permits, is_urgent)).await {
                    Ok(outcome) => Some(FinishedAttempt {
                        report,
                        outcome,
                        was_failing,
                    }),
                    Err(error) => {
                        tracing::error!(%error, %report, "a report could not be loaded");
                        tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                        None
                    }
                }
            });
            self.sending.insert(task.id(), *channel);
        }
    }

    fn finish_ended(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.finish(ended);
        }
    }

    /// Frees a task's slot. After an attempt its channel queues again, for the rest of its reports.
    fn finish(
        &mut self,
        ended: std::result::Result<(task::Id, Option<FinishedAttempt>), JoinError>,
    ) {
        let (task, attempt) = ended.unwrap_or_else(|panic| (panic.id(), None));
        let Some(channel) = self.sending.remove(&task) else {
            return;
        };
        self.scheduler.release(&channel);
        if let Some(attempt) = attempt {
            self.scheduler.add(DueChannel {
                is_failing: !attempt.outcome.is_delivered(),
                ..channel.not_urgent()
            });
            self.finished.push(attempt);
        }
    }
}
