//! What one node does for a source: polling or pulling it, and noticing silence and expiry.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::feed::Feed;
use super::housekeeping::pruning_period;
use super::intake::Intake;
use super::link::Downstream;
use crate::cluster::Calls;
use crate::engine::presence;
use crate::model::{Mode, Span, Time};
use crate::sources::{Kind, Poll};
use crate::store::Result;

struct Reading<'a> {
    feed: &'a Feed,
    /// Behind the fence of the source's lease.
    intake: Intake,
    rhythm: Rhythm,
    link: Downstream,
    expiry_checked_at: Time,
}

/// Runs until the feed stops. A call asks for a poll.
pub(super) async fn run(feed: &Feed, intake: Intake, calls: Calls) {
    let poll_now = Notify::new();
    let now = intake.writer.now();
    feed.note_deafness();
    let mut reading = Reading {
        feed,
        intake,
        rhythm: Rhythm {
            last: None,
            not_before: Instant::now(),
        },
        link: Downstream::default(),
        expiry_checked_at: now,
    };
    let ask_for_poll = |()| async {
        poll_now.notify_one();
        Ok(())
    };
    calls
        .answer_during(reading.run(&poll_now), ask_for_poll)
        .await
}

impl Reading<'_> {
    async fn run(&mut self, poll_now: &Notify) {
        let (source, stop) = (self.feed.source(), &self.feed.stop);
        while let Err(error) = self.intake.take_up().await {
            error.log_for(source.name());
            let pause = tokio::time::sleep(Duration::from_secs(1));
            if stop.run_until_cancelled(pause).await.is_none() {
                return;
            }
        }
        let mut steering = self.intake.writer.quality.steering.subscribe();
        let mut silence = ticks(
            source
                .stale_after()
                .map(|limit| Span(limit.0 / 10).clamp(Span(50), Span::seconds(1))),
        );
        let mut expiry = ticks(self.intake.lifetime().map(|lifetime| match source.mode() {
            Mode::State => presence::grain(Some(lifetime)),
            Mode::Stream => pruning_period(lifetime),
        }));
        loop {
            let steered = steering
                .borrow_and_update()
                .get(source.name())
                .and_then(|steering| steering.period);
            let period = source.every().map(|every| steered.unwrap_or(every));
            let (polled, period) = (period.is_some(), period.unwrap_or_default().duration());
            let outcome = tokio::select! {
                () = stop.cancelled() => return,
                () = tokio::time::sleep_until(self.rhythm.due(period)), if polled => self.poll(period).await,
                _ = steering.changed(), if polled => Ok(()),
                () = tokio::time::sleep_until(self.rhythm.not_before), if source.kind() == Kind::Broker => {
                    self.pull().await
                }
                () = poll_now.notified(), if polled => self.poll(period).await,
                () = tick(&mut silence) => self.intake.check_silence().await,
                () = tick(&mut expiry) => self.expire().await,
            };
            if let Err(error) = outcome {
                self.feed.note_deafness();
                error.log_for(source.name());
            }
        }
    }

    async fn expire(&mut self) -> Result<()> {
        let now = self.intake.writer.now();
        // A check that comes far later than its period shows that the process stood still.
        let patience = (presence::grain(self.feed.source().expire()) * 3).max(Span::seconds(1));
        if now - std::mem::replace(&mut self.expiry_checked_at, now) > patience {
            self.feed.note_deafness();
        }
        // A thing whose push is waiting has not expired.
        self.feed.flush().await;
        let cluster = &self.intake.writer.cluster;
        let hearing_since = self.feed.hearing_since().max(cluster.sound_since());
        let Some(expired) = self.intake.expired(hearing_since).await? else {
            return Ok(());
        };
        if cluster.size() > 1 {
            // Nor has one whose push is waiting on another node, for a lock or just behind one.
            let asked_at = Instant::now();
            self.intake.writer.store.write().await?;
            if asked_at.elapsed() > patience.min(cluster.beat() * 2).duration() {
                self.feed.note_deafness();
                return Ok(());
            }
            tokio::time::sleep(cluster.beat().duration()).await;
        }
        self.intake.expire(expired).await
    }

    /// The upstream end keeps a pull waiting until it has news, so only a failure needs a pause.
    async fn pull(&mut self) -> Result<()> {
        let pull = self.intake.pull(&mut self.link);
        let answered = self.feed.stop.run_until_cancelled(pull).await;
        if !matches!(answered, Some(Ok(true))) {
            self.rhythm.not_before = Instant::now() + Duration::from_secs(1);
        }
        answered.transpose().map(drop)
    }

    async fn poll(&mut self, period: Duration) -> Result<()> {
        let (intake, rhythm) = (&self.intake, &mut self.rhythm);
        let (started, began) = (Instant::now(), intake.writer.now());
        // Counting from when it was due keeps the rate from drifting.
        let earliest = started.checked_sub(period / 2).unwrap_or(started);
        rhythm.last = Some(rhythm.due(period).clamp(earliest, started));
        let bookmark = intake.bookmark().await?;
        let poll = intake
            .writer
            .store
            .while_sure(intake.source.poll(&bookmark));
        let Some(outcome) = self.feed.stop.run_until_cancelled(poll).await else {
            return Ok(());
        };
        let took = started.elapsed().as_secs_f64();
        intake.writer.metrics.poll_seconds.observe(took);
        let has_more = matches!(&outcome, Ok(Poll::View(view, _)) if view.more);
        if let Some(wait) = outcome.as_ref().err().and_then(|error| error.retry_after()) {
            rhythm.not_before = Instant::now() + wait.duration();
        }
        intake
            .take_poll(outcome.map_err(|error| error.to_string()), began)
            .await?;
        if has_more {
            rhythm.last = None;
        }
        Ok(())
    }
}

/// When a source is polled. Expectations may change its period at any time.
struct Rhythm {
    last: Option<Instant>,
    /// What its server has asked for.
    not_before: Instant,
}

impl Rhythm {
    fn due(&self, period: Duration) -> Instant {
        self.last
            .map_or(self.not_before, |last| self.not_before.max(last + period))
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
