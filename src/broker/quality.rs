//! The expectation controller at work: what it is fed, and what its decisions really do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::writer::{Batch, Writer};
use crate::model::{Id, NoticeKind, Span, Time};
use crate::notify::{Detail, Throttle};
use crate::publisher::Pulse;
use crate::qoi::{self, Action, Controller, Effect, Excess, Feedback, Pace, Subscriber};
use crate::store::Result;

/// Subscriptions that another process has saved are noticed this soon.
const LOOK_AGAIN: Span = Span(500);
const EFFECTS_A_BATCH: usize = 2000;

pub(super) struct Quality {
    controller: Mutex<Controller>,
    woken: Notify,
    /// The periods at which adaptations have sources polled, by name.
    pub periods: watch::Sender<HashMap<String, Span>>,
    /// By name, for the links to downstream brokers.
    pub pulses: watch::Sender<HashMap<String, Pulse>>,
    progress: tokio::sync::Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The controller has every subscription up to this version.
    version: Id,
    /// Decided, and not yet committed.
    effects: Vec<Effect>,
}

impl Quality {
    pub fn new(settings: qoi::Settings) -> Self {
        Self {
            controller: Mutex::new(Controller::new(settings)),
            woken: Notify::new(),
            periods: watch::Sender::default(),
            pulses: watch::Sender::default(),
            progress: Default::default(),
        }
    }

    pub fn controller(&self) -> MutexGuard<'_, Controller> {
        self.controller
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands something in, and wakes the task if that has given it work.
    pub fn feed<T>(&self, now: Time, handle: impl FnOnce(&mut Controller) -> T) -> T {
        let mut controller = self.controller();
        let handled = handle(&mut controller);
        if controller
            .poll_deadline()
            .is_some_and(|deadline| deadline < now + LOOK_AGAIN)
        {
            self.woken.notify_one();
        }
        handled
    }
}

pub(super) async fn run(writer: Arc<Writer>, stop: CancellationToken) {
    let quality = &writer.quality;
    loop {
        let pause = match negotiate(&writer).await {
            Ok(()) => quality
                .controller()
                .poll_deadline()
                .map_or(LOOK_AGAIN, |deadline| {
                    LOOK_AGAIN.min(deadline - writer.now())
                }),
            Err(error) => {
                tracing::error!(%error, "expectations could not be negotiated");
                LOOK_AGAIN
            }
        };
        // However fast views come, they are negotiated a few at a time.
        tokio::time::sleep(Span(20).duration()).await;
        let wait = tokio::time::timeout(pause.duration(), quality.woken.notified());
        if stop.run_until_cancelled(wait).await.is_none() {
            return;
        }
    }
}

/// Hands in the subscriptions that have changed, and carries out all that is due.
pub(super) async fn negotiate(writer: &Writer) -> Result<()> {
    let quality = &writer.quality;
    let mut progress = quality.progress.lock().await;
    let mut db = writer.store.read().await?;
    let version = db.catch_up().await?.subscriptions_version;
    let mut changed = Vec::new();
    if version > progress.version {
        changed = db
            .expectant_subscriptions(progress.version, version)
            .await?;
    }
    drop(db);
    tokio::task::block_in_place(|| {
        let (mut controller, now, is_start) = (
            quality.controller(),
            writer.now(),
            progress.version == Id::default(),
        );
        for record in changed {
            let Some(event_type) = record.event_type.filter(|_| record.deleted_at.is_none()) else {
                controller.handle_subscription_gone(record.id, now);
                continue;
            };
            let pace = Pace {
                gather: record.gather,
                frequency: record.frequency.period(),
            };
            let subscriber = Subscriber {
                event_type,
                expectations: record.expectations,
                pace,
                paused: record.is_paused,
            };
            controller.handle_subscription(
                record.id,
                subscriber,
                record.standing.filter(|_| is_start),
                now,
            );
        }
        progress.version = version;
        progress.effects.extend(controller.poll_effects(now));
    });
    while !progress.effects.is_empty() {
        // A change of state and its notice must commit together, so a batch ends only between subscriptions.
        let effects = &progress.effects;
        let starts_another = |end: &usize| about(&effects[*end]) != about(&effects[*end - 1]);
        let end = (EFFECTS_A_BATCH..effects.len())
            .find(starts_another)
            .unwrap_or(effects.len());
        let mut batch = writer.begin().await?;
        for effect in &effects[..end] {
            batch.carry_out(effect).await?;
        }
        batch.commit().await?;
        progress.effects.drain(..end);
    }
    Ok(())
}

fn about(effect: &Effect) -> Option<Id> {
    match effect {
        Effect::Tell { subscription, .. }
        | Effect::Degrade { subscription, .. }
        | Effect::StoreStanding { subscription, .. } => Some(*subscription),
        Effect::Act(action) => action.subscription(),
        Effect::Log(entry) => entry.subscription,
        Effect::StoreSource { .. } | Effect::Sample(_) => None,
    }
}

impl Batch<'_> {
    async fn carry_out(&mut self, effect: &Effect) -> Result<()> {
        match effect {
            Effect::Act(action) => self.act(action).await,
            Effect::Log(entry) => self.tx.log_adaptation(entry).await,
            Effect::Tell {
                subscription,
                expectation,
            } => self.tell_of_expectation(*subscription, expectation).await,
            Effect::Degrade {
                subscription,
                degraded,
            } => self.tx.set_degraded(*subscription, *degraded).await,
            Effect::StoreStanding {
                subscription,
                standing,
            } => self.tx.put_standing(*subscription, standing.clone()).await,
            Effect::StoreSource { source, record } => {
                self.tx.put_source_quality(source, record).await
            }
            Effect::Sample(sample) => self.tx.add_sample(sample).await,
        }
    }

    async fn act(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::SetPeriod { source, period } => {
                self.writer.quality.periods.send_modify(|periods| {
                    periods.insert(source.clone(), *period);
                });
                Ok(())
            }
            // The answer to each push asks the controller.
            Action::Advise { .. } => Ok(()),
            // Each thing changes hands when either source next reports it.
            Action::Lead { event_type, source } => {
                if !self.tx.prefer_source(event_type, source.as_deref()).await? {
                    let now = self.now;
                    self.writer.quality.feed(now, |controller| {
                        controller.handle_failure(action, "the source has been removed", now)
                    });
                }
                Ok(())
            }
            Action::Limit {
                subscription,
                limit,
            } => {
                let throttle = limit.map(|limit| Throttle {
                    gap: limit.gap,
                    merges: limit.excess == Excess::Merge,
                });
                self.tx
                    .set_throttle(*subscription, throttle, self.now)
                    .await
            }
            Action::Hasten { subscription, pace } => {
                self.tx.set_hastened(*subscription, *pace, self.now).await
            }
        }
    }

    async fn tell_of_expectation(&mut self, subscription: Id, feedback: &Feedback) -> Result<()> {
        let Some(rule) = self.tx.rules(&[subscription]).await?.pop() else {
            return Ok(());
        };
        let detail = Detail {
            expectation: Some(serde_json::json!(feedback)),
            ..Detail::default()
        };
        let audience: Vec<_> = rule
            .channels
            .iter()
            .map(|channel| (*channel, &rule))
            .collect();
        let event_type = rule.event_type.as_deref().unwrap_or_default();
        self.announce(
            NoticeKind::Expectation,
            event_type,
            feedback.state.as_str(),
            &detail,
            &audience,
        )
        .await
    }
}
