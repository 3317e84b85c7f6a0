//! What the node with a source's lease does: polling it, and checking for silence and expiry.

use std::time::Duration;

use futures_util::future::OptionFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, Interval, MissedTickBehavior, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::entries;
use super::following::{Following, Log};
use super::ingest::Ingest;
use super::polls::{self, PollOutcome};
use super::pushes::PushQueue;
use super::table_polls::TablePoller;
use crate::cluster::{Calls, Handlers, requests};
use crate::engine::replica::last_seen_resolution;
use crate::model::{Mode, Span, Time, lock};
use crate::qoi::FOLLOW_HEARTBEAT;
use crate::sources::{FollowState, Poll, PollCause, PollProgress, SharedProgress};
use crate::store::Result;

#[derive(Serialize, Deserialize)]
pub(super) struct PollNow;

#[derive(Serialize, Deserialize)]
pub(super) struct GetStatus;

/// What only the node that polls a source knows about it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PollerStatus {
    pub progress: Option<PollProgress>,
    pub follow: Option<FollowState>,
}

requests!(PollNow => (), GetStatus => PollerStatus);

struct PollLoop<'a> {
    /// Its store checks the source's lease.
    ingest: Ingest,
    pushes: &'a PushQueue,
    stop: &'a CancellationToken,
    last_poll: Option<Instant>,
    /// The source's server has asked not to be polled before this time.
    not_before: Instant,
    expiry_checked_at: Time,
    /// Set for a SQL source that streams its rows.
    table: Option<TablePoller>,
    progress: SharedProgress,
    following: Option<Following<'a>>,
    /// An admin has asked for the next poll.
    is_requested: bool,
}

pub(super) async fn run(
    ingest: Ingest,
    pushes: &PushQueue,
    calls: Calls,
    stop: &CancellationToken,
) {
    pushes.mark_ingest_gap();
    let (log, progress) = (
        ingest.source.start_follower().map(Log::new),
        SharedProgress::default(),
    );
    let table = ingest.source.table_reader().map(TablePoller::new);
    let following = log.as_ref().map(|log| Following::new(log, table.is_some()));
    let mut poller = PollLoop {
        expiry_checked_at: ingest.writer.now(),
        not_before: following
            .as_ref()
            .map_or_else(Instant::now, Following::first_poll_at),
        progress: progress.clone(),
        ingest,
        pushes,
        stop,
        last_poll: None,
        table,
        following,
        is_requested: false,
    };
    let poll_now = Notify::new();
    let handlers = Handlers::default()
        .on(|PollNow| async {
            poll_now.notify_one();
            Ok(())
        })
        .on(|GetStatus| async {
            Ok(PollerStatus {
                progress: *lock(&progress),
                follow: log.as_ref().map(Log::state),
            })
        });
    calls
        .answer_during(Box::pin(poller.run(&poll_now)), handlers)
        .await
}

impl PollLoop<'_> {
    async fn run(&mut self, poll_now: &Notify) {
        let (source, stop) = (self.ingest.source.clone(), self.stop);
        while let Err(error) = Box::pin(self.ingest.start()).await {
            error.log_for(source.name());
            let pause = sleep(Duration::from_secs(1));
            if stop.run_until_cancelled(pause).await.is_none() {
                return;
            }
        }
        let mut steering = self.ingest.writer.quality.steering.subscribe();
        let silence_interval = |limit: Span| Span(limit.0 / 10).clamp(Span(50), Span::seconds(1));
        let mut silence_checks = ticks(source.stale_after().map(silence_interval));
        let mut expiry_checks = ticks(self.ingest.lifetime().map(|lifetime| match source.mode() {
            Mode::State => last_seen_resolution(Some(lifetime)),
            Mode::Stream => self.ingest.writer.settings.pruning_interval(),
        }));
        let mut heartbeats = ticks(self.following.as_ref().map(|_| FOLLOW_HEARTBEAT));
        loop {
            // Expectations may change the period at any time.
            let adapted =
                (steering.borrow_and_update().get(source.name())).and_then(|one| one.period);
            let following = self.following.as_ref();
            let period = source.every().map(|every| match following {
                Some(following) => following.period(every, adapted),
                None => adapted.unwrap_or(every),
            });
            let (is_polled, period) = (period.is_some(), period.unwrap_or_default().duration());
            let extra_poll = following.and_then(Following::extra_poll_at);
            let due = extra_poll
                .into_iter()
                .fold(self.next_poll(period), Instant::min);
            let log = following.map(Following::log);
            let has_changes = following.is_some_and(Following::has_changes_to_read);
            // The work is boxed, so that a thousand idle sources don't each keep room for it.
            let outcome = tokio::select! {
                () = stop.cancelled() => return,
                () = sleep_until(due), if is_polled => Box::pin(self.poll(period)).await,
                _ = steering.changed(), if is_polled => Ok(()),
                () = tick(&mut silence_checks) => Box::pin(self.check_silence()).await,
                () = poll_now.notified(), if is_polled => {
                    self.is_requested = true;
                    Box::pin(self.poll(period)).await
                }
                () = tick(&mut expiry_checks) => Box::pin(self.expire()).await,
                Some(()) = OptionFuture::from(log.map(Log::news)) => Ok(()),
                () = async {}, if has_changes => Box::pin(self.read_changes()).await,
                () = tick(&mut heartbeats) => Box::pin(self.heartbeat()).await,
            };
            if let Err(error) = outcome {
                self.pushes.mark_ingest_gap();
                error.log_for(source.name());
            }
        }
    }

    fn next_poll(&self, period: Duration) -> Instant {
        (self.last_poll).map_or(self.not_before, |last| self.not_before.max(last + period))
    }

    async fn poll(&mut self, period: Duration) -> Result<()> {
        let started = Instant::now();
        // Counting from when the poll was due keeps the rate from drifting.
        let earliest = started.checked_sub(period / 2).unwrap_or(started);
        self.last_poll = Some(self.next_poll(period).clamp(earliest, started));
        let cause = self.following.as_mut().and_then(Following::begin_poll);
        let outcome = match &mut self.table {
            Some(table) => {
                *lock(&self.progress) = Some(PollProgress::default());
                let is_logged = cause == Some(PollCause::LoggedChange);
                let poll = table.poll(&self.ingest, is_logged, self.progress.clone());
                let outcome = self.stop.run_until_cancelled(poll).await;
                *lock(&self.progress) = None;
                outcome.unwrap_or(Ok(PollOutcome::Failed))
            }
            None => self.poll_view().await,
        };
        let ended_as = *outcome.as_ref().unwrap_or(&PollOutcome::Failed);
        if ended_as == PollOutcome::HasBacklog {
            self.last_poll = None;
        }
        if let Some(following) = &mut self.following {
            following.end_poll(cause, ended_as, started.elapsed());
        }
        outcome.map(drop)
    }

    async fn poll_view(&mut self) -> Result<PollOutcome> {
        let (ingest, writer) = (&self.ingest, &self.ingest.writer);
        let (started, began) = (Instant::now(), writer.now());
        let mut checkpoint = ingest.checkpoint().await?;
        checkpoint.is_requested = std::mem::take(&mut self.is_requested);
        let poll = writer.store.while_member(ingest.source.poll(&checkpoint));
        let Some(outcome) = self.stop.run_until_cancelled(poll).await else {
            return Ok(PollOutcome::Failed);
        };
        (writer.metrics.poll_seconds).observe(started.elapsed().as_secs_f64());
        let ended_as = match &outcome {
            Ok(Poll::View(view, _)) if view.has_backlog => PollOutcome::HasBacklog,
            Ok(_) => PollOutcome::Stored,
            Err(_) => PollOutcome::Failed,
        };
        if let Some(wait) = outcome.as_ref().err().and_then(|error| error.retry_after()) {
            self.not_before = Instant::now() + wait.duration();
        }
        let mut outcome = outcome.map_err(|error| error.to_string());
        let _new_entries = match &mut outcome {
            Ok(Poll::View(view, _)) => entries::recognize(ingest, view).await?,
            _ => None,
        };
        polls::store(ingest, outcome, began).await?;
        Ok(ended_as)
    }

    async fn read_changes(&mut self) -> Result<()> {
        let (Some(following), Some(table)) = (&mut self.following, &mut self.table) else {
            return Ok(());
        };
        let reading = following.read_changes(&self.ingest, table);
        (self.stop.run_until_cancelled(reading).await).unwrap_or(Ok(()))
    }

    async fn heartbeat(&mut self) -> Result<()> {
        match &mut self.following {
            Some(following) => following.heartbeat(&self.ingest, self.table.as_ref()).await,
            None => Ok(()),
        }
    }

    async fn check_silence(&mut self) -> Result<()> {
        if let Some(following) = &mut self.following {
            following.renew_last_view(&self.ingest).await?;
        }
        self.ingest.check_silence().await
    }

    async fn expire(&mut self) -> Result<()> {
        let writer = &self.ingest.writer;
        // A check that comes much later than planned shows that the process was frozen, or that the
        // writer or the database stalled.
        let max_delay =
            (last_seen_resolution(self.ingest.source.expire()) * 3).max(Span::seconds(1));
        // A thing whose push is waiting has not expired.
        self.pushes.flush().await;
        writer.store.read().await?.source(self.ingest.id).await?;
        let now = writer.now();
        if now - std::mem::replace(&mut self.expiry_checked_at, now) > max_delay {
            self.pushes.mark_ingest_gap();
        }
        let cluster = &writer.cluster;
        let listening_since = self.pushes.last_ingest_gap().max(cluster.last_overdue_at());
        let Some(expired) = self.ingest.expired(listening_since).await? else {
            return Ok(());
        };
        if cluster.size() > 1 {
            // A push may also be waiting for the write lock on another node. If the lock is slow to
            // come, expire nothing; otherwise give such a push time to commit.
            let asked_at = Instant::now();
            writer.store.write().await?;
            if asked_at.elapsed() > max_delay.min(cluster.renewal_interval() * 2).duration() {
                self.pushes.mark_ingest_gap();
                return Ok(());
            }
            sleep(cluster.renewal_interval().duration()).await;
        }
        self.ingest.expire(expired).await
    }
}

fn ticks(period: Option<Span>) -> Option<Interval> {
    let period: Duration = period?.duration();
    let mut interval = tokio::time::interval_at(Instant::now() + period, period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    Some(interval)
}

async fn tick(interval: &mut Option<Interval>) {
    match interval {
        Some(interval) => drop(interval.tick().await),
        None => std::future::pending().await,
    }
}
