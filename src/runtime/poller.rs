//! What the node with a source's lease does: polling it, and checking for silence and expiry.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, Interval, MissedTickBehavior, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::ingest::Ingest;
use super::polls;
use super::pushes::PushQueue;
use crate::cluster::{Calls, Handlers, requests};
use crate::engine::replica::last_seen_resolution;
use crate::model::{Mode, Span, Time};
use crate::sources::Poll;
use crate::store::Result;

#[derive(Serialize, Deserialize)]
pub(super) struct PollNow;

requests!(PollNow => ());

struct PollLoop<'a> {
    /// Its store checks the source's lease.
    ingest: Ingest,
    pushes: &'a PushQueue,
    stop: &'a CancellationToken,
    last_poll: Option<Instant>,
    /// The source's server has asked not to be polled before this time.
    not_before: Instant,
    expiry_checked_at: Time,
}

pub(super) async fn run(
    ingest: Ingest,
    pushes: &PushQueue,
    calls: Calls,
    stop: &CancellationToken,
) {
    pushes.mark_ingest_gap();
    let mut poller = PollLoop {
        expiry_checked_at: ingest.writer.now(),
        ingest,
        pushes,
        stop,
        last_poll: None,
        not_before: Instant::now(),
    };
    let poll_now = Notify::new();
    let handlers = Handlers::default().on(|PollNow| async {
        poll_now.notify_one();
        Ok(())
    });
    calls.answer_during(poller.run(&poll_now), handlers).await
}

impl PollLoop<'_> {
    async fn run(&mut self, poll_now: &Notify) {
        let (source, stop) = (self.ingest.source.clone(), self.stop);
        while let Err(error) = self.ingest.start().await {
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
        loop {
            // Expectations may change the period at any time.
            let adapted =
                (steering.borrow_and_update().get(source.name())).and_then(|one| one.period);
            let period = source.every().map(|every| adapted.unwrap_or(every));
            let (is_polled, period) = (period.is_some(), period.unwrap_or_default().duration());
            let outcome = tokio::select! {
                () = stop.cancelled() => return,
                () = sleep_until(self.next_poll(period)), if is_polled => self.poll(period).await,
                _ = steering.changed(), if is_polled => Ok(()),
                () = poll_now.notified(), if is_polled => self.poll(period).await,
                () = tick(&mut silence_checks) => self.ingest.check_silence().await,
                () = tick(&mut expiry_checks) => self.expire().await,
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
        let (started, began) = (Instant::now(), self.ingest.writer.now());
        // Counting from when the poll was due keeps the rate from drifting.
        let earliest = started.checked_sub(period / 2).unwrap_or(started);
        self.last_poll = Some(self.next_poll(period).clamp(earliest, started));
        let (ingest, writer) = (&self.ingest, &self.ingest.writer);
        let checkpoint = ingest.checkpoint().await?;
        let poll = writer.store.while_member(ingest.source.poll(&checkpoint));
        let Some(outcome) = self.stop.run_until_cancelled(poll).await else {
            return Ok(());
        };
        (writer.metrics.poll_seconds).observe(started.elapsed().as_secs_f64());
        let has_backlog = matches!(&outcome, Ok(Poll::View(view, _)) if view.has_backlog);
        if let Some(wait) = outcome.as_ref().err().and_then(|error| error.retry_after()) {
            self.not_before = Instant::now() + wait.duration();
        }
        let outcome = outcome.map_err(|error| error.to_string());
        polls::store(ingest, outcome, began).await?;
        if has_backlog {
            self.last_poll = None;
        }
        Ok(())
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
