//! A running source: the task that polls it or takes its pushes, and the handle to that task.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::housekeeping::pruning_period;
use super::intake::Intake;
use super::link::Downstream;
use super::writer::EVENTS_A_BATCH;
use crate::model::{Id, Mode, Span, Time};
use crate::notify::presence;
use crate::publisher::{Kind, Poll, Source, View};
use crate::store::Result;

const PUSHES_WAITING: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PushError {
    #[error("too many pushes are waiting for this source")]
    Busy,
    /// Part of the view may be stored. Pushing it again does no harm.
    #[error("the view could not be stored")]
    NotStored,
}

struct Push {
    view: View,
    began: Time,
    stored: oneshot::Sender<()>,
    /// The sender's share of memory, which the view holds for as long as it waits.
    _allowance: Box<dyn Send + Sync>,
}

pub(crate) struct Feed {
    intake: Intake,
    pushes: mpsc::Sender<Push>,
    poll_now: Notify,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Feed {
    pub(super) fn start(intake: Intake, tasks: &TaskTracker, stop: CancellationToken) -> Arc<Self> {
        let (pushes, inbox) = mpsc::channel(PUSHES_WAITING);
        let stopped = CancellationToken::new();
        let feed = Arc::new(Self {
            intake,
            pushes,
            poll_now: Notify::new(),
            stop,
            stopped,
        });
        tasks.spawn(feed.clone().run(inbox));
        feed
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.intake.source
    }

    /// The ID of its record in the store.
    pub fn id(&self) -> Id {
        self.intake.id
    }

    pub fn poll_now(&self) {
        self.poll_now.notify_one();
    }

    /// Returns once the view is durable. `allowance` is dropped when the view is.
    pub async fn push(
        &self,
        view: View,
        allowance: impl Send + Sync + 'static,
    ) -> std::result::Result<(), PushError> {
        let (stored, confirmed) = oneshot::channel();
        let push = Push {
            view,
            began: self.intake.writer.now(),
            stored,
            _allowance: Box::new(allowance),
        };
        self.pushes.try_send(push).map_err(|_| PushError::Busy)?;
        confirmed.await.map_err(|_| PushError::NotStored)
    }

    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    async fn run(self: Arc<Self>, mut inbox: mpsc::Receiver<Push>) {
        let _signal_end = self.stopped.clone().drop_guard();
        let source = self.source();
        let mut rhythm = Rhythm {
            last: None,
            not_before: Instant::now(),
        };
        let mut hearing = Hearing::default();
        let mut link = Downstream::default();
        let mut periods = self.intake.writer.quality.periods.subscribe();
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
            let period = periods
                .borrow_and_update()
                .get(source.name())
                .copied()
                .or(source.every());
            let (polled, period) = (period.is_some(), period.unwrap_or_default().duration());
            let outcome = tokio::select! {
                () = self.stop.cancelled() => return,
                Some(push) = inbox.recv() => self.store_pushes(push, &mut inbox).await,
                () = tokio::time::sleep_until(rhythm.due(period)), if polled => self.poll(&mut rhythm, period).await,
                _ = periods.changed(), if polled => Ok(()),
                () = tokio::time::sleep_until(rhythm.not_before), if source.kind() == Kind::Broker => {
                    self.pull(&mut link, &mut rhythm).await
                }
                () = self.poll_now.notified(), if polled => self.poll(&mut rhythm, period).await,
                () = tick(&mut silence) => self.intake.check_silence().await,
                () = tick(&mut expiry) => self.expire(&mut inbox, &mut hearing).await,
            };
            if let Err(error) = outcome {
                hearing.since = self.intake.writer.now();
                tracing::error!(source = source.name(), %error, "the database is out of reach");
            }
        }
    }

    /// A thing whose push is waiting has not expired, so those pushes go first.
    async fn expire(&self, inbox: &mut mpsc::Receiver<Push>, hearing: &mut Hearing) -> Result<()> {
        hearing.check(
            presence::grain(self.source().expire()),
            self.intake.writer.now(),
        );
        let mut waiting = Vec::new();
        inbox.recv_many(&mut waiting, inbox.len()).await;
        self.store(waiting).await?;
        self.intake.expire(hearing.since).await
    }

    /// Pushes that have been waiting together share a commit.
    async fn store_pushes(&self, first: Push, inbox: &mut mpsc::Receiver<Push>) -> Result<()> {
        let mut events = first.view.events.len();
        let mut pushes = vec![first];
        while events < EVENTS_A_BATCH
            && let Ok(push) = inbox.try_recv()
        {
            events += push.view.events.len().max(1);
            pushes.push(push);
        }
        self.store(pushes).await
    }

    async fn store(&self, pushes: Vec<Push>) -> Result<()> {
        let Some(first) = pushes.first() else {
            return Ok(());
        };
        let views: Vec<&View> = pushes.iter().map(|push| &push.view).collect();
        self.intake.take_pushes(&views, first.began).await?;
        for push in pushes {
            push.stored.send(()).ok();
        }
        Ok(())
    }

    /// The upstream end keeps a pull waiting until it has news, so only a failure needs a pause.
    async fn pull(&self, link: &mut Downstream, rhythm: &mut Rhythm) -> Result<()> {
        let answered = self.stop.run_until_cancelled(self.intake.pull(link)).await;
        if !matches!(answered, Some(Ok(true))) {
            rhythm.not_before = Instant::now() + Duration::from_secs(1);
        }
        answered.transpose().map(drop)
    }

    async fn poll(&self, rhythm: &mut Rhythm, period: Duration) -> Result<()> {
        let (source, started, began) = (self.source(), Instant::now(), self.intake.writer.now());
        // Counting from when it was due keeps the rate from drifting.
        let earliest = started.checked_sub(period / 2).unwrap_or(started);
        rhythm.last = Some(rhythm.due(period).clamp(earliest, started));
        let bookmark = self.intake.bookmark().await?;
        let Some(outcome) = self.stop.run_until_cancelled(source.poll(&bookmark)).await else {
            return Ok(());
        };
        self.intake
            .writer
            .metrics
            .poll_seconds
            .observe(started.elapsed().as_secs_f64());
        let has_more = matches!(&outcome, Ok(Poll::View(view, _)) if view.more);
        if let Some(wait) = outcome.as_ref().err().and_then(|error| error.retry_after()) {
            rhythm.not_before = Instant::now() + wait.duration();
        }
        self.intake
            .take_poll(outcome.map_err(|error| error.to_string()), began)
            .await?;
        if has_more {
            rhythm.last = None;
        }
        Ok(())
    }
}

/// Since when pushes could be stored without a break. A thing is not absent while nobody listens.
#[derive(Default)]
struct Hearing {
    since: Time,
    checked_at: Option<Time>,
}

impl Hearing {
    /// A check that comes far later than its `period` shows that the process stood still.
    fn check(&mut self, period: Span, now: Time) {
        let patience = (period * 3).max(Span::seconds(1));
        if self
            .checked_at
            .replace(now)
            .is_some_and(|last| now - last > patience)
        {
            self.since = now;
        }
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
