//! The controller's task: bringing it up to date with the database, and committing what it decides.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::LOOK_AGAIN;
use crate::cluster::Calls;
use crate::model::{Id, Span, lock};
use crate::qoi::{Controller, Effect, Pace, Publisher, Subscriber};
use crate::runtime::writer::Writer;
use crate::store::Result;
use crate::store::quality::Steering;

const EFFECTS_PER_BATCH: usize = 2000;

/// The controller, from when this node takes the duty until it loses it.
pub(super) struct Negotiator {
    pub writer: Arc<Writer>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The sources that the controller has.
    publishers: BTreeMap<String, Arc<(Id, Publisher)>>,
    /// It has every subscription up to this version.
    version: Id,
    /// Decided, and not yet committed.
    effects: Vec<Effect>,
}

/// Starts from what is stored, as another node may have been deciding.
pub(in crate::runtime) async fn run(writer: Arc<Writer>, calls: Calls, stop: CancellationToken) {
    *writer.quality.controller() = Controller::new(writer.settings.qoi.clone());
    let negotiator = Negotiator {
        writer,
        progress: Mutex::default(),
    };
    let work = async {
        stop.run_until_cancelled(negotiator.keep_negotiating())
            .await;
    };
    calls
        .answer_during(work, |question| negotiator.answer(question))
        .await
}

impl Negotiator {
    async fn keep_negotiating(&self) {
        let (writer, quality) = (&self.writer, &self.writer.quality);
        loop {
            let pause = match self.negotiate().await {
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
            tokio::time::timeout(pause.duration(), quality.woken.notified())
                .await
                .ok();
        }
    }

    /// Hands in the sources and subscriptions that have changed, and carries out all that is due.
    pub async fn negotiate(&self) -> Result<()> {
        let writer = &self.writer;
        let mut progress = self.progress.lock().await;
        self.follow_sources(&mut progress).await?;
        self.follow_subscriptions(&mut progress).await?;
        let decided =
            tokio::task::block_in_place(|| writer.quality.controller().poll_effects(writer.now()));
        progress.effects.extend(decided);
        while !progress.effects.is_empty() {
            // A change of state and its notice must commit together, so a batch ends only between subscriptions.
            let effects = &progress.effects;
            let starts_another = |end: &usize| about(&effects[*end]) != about(&effects[*end - 1]);
            let end = (EFFECTS_PER_BATCH..effects.len())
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

    async fn follow_sources(&self, progress: &mut Progress) -> Result<()> {
        let (writer, quality) = (&self.writer, &self.writer.quality);
        let running = lock(&quality.publishers).clone();
        for (name, _) in progress
            .publishers
            .extract_if(.., |name, _| !running.contains_key(name))
        {
            quality.controller().handle_source_gone(&name);
        }
        let is_known = |name: &String, one| {
            progress
                .publishers
                .get(name)
                .is_some_and(|known| Arc::ptr_eq(known, one))
        };
        let started: Vec<_> = running
            .iter()
            .filter(|(name, one)| !is_known(name, one))
            .map(|(_, one)| one)
            .collect();
        // In a cluster, word of a change of health may have been lost on its way.
        if started.is_empty() && writer.cluster.size() == 1 {
            return Ok(());
        }
        let records = writer.store.read().await?.sources().await?;
        if !started.is_empty() {
            // A source starts at its own pace. The controller repeats the adaptations that are in force.
            let mut batch = writer.begin().await?;
            for one in &started {
                batch
                    .steer(&one.1.name, |steering| {
                        *steering = Steering::none(&one.1.name)
                    })
                    .await?;
            }
            batch.commit().await?;
        }
        let (mut controller, now) = (quality.controller(), writer.now());
        for (id, publisher) in started.iter().map(|one| &***one) {
            let stored = records.iter().find(|record| record.id == *id);
            controller.handle_source(
                publisher.clone(),
                stored.and_then(|record| record.quality.clone()),
                now,
            );
        }
        for record in &records {
            if running
                .get(&record.name)
                .is_some_and(|one| one.0 == record.id)
            {
                controller.handle_health(&record.name, record.is_healthy(), now);
            }
        }
        progress.publishers = running;
        Ok(())
    }

    async fn follow_subscriptions(&self, progress: &mut Progress) -> Result<()> {
        let mut db = self.writer.store.read().await?;
        let version = db.catch_up().await?.subscriptions_version;
        if version <= progress.version {
            return Ok(());
        }
        let changed = db
            .expectant_subscriptions(progress.version, version)
            .await?;
        let is_start = std::mem::replace(&mut progress.version, version) == Id::default();
        tokio::task::block_in_place(|| {
            let (mut controller, now) = (self.writer.quality.controller(), self.writer.now());
            for record in changed {
                let Some(event_type) = record.event_type.filter(|_| record.deleted_at.is_none())
                else {
                    controller.handle_subscription_gone(record.id, now);
                    continue;
                };
                let subscriber = Subscriber {
                    event_type,
                    expectations: record.expectations,
                    pace: Pace {
                        gather: record.gather,
                        frequency: record.frequency.period(),
                    },
                    paused: record.is_paused,
                };
                let stored = record.standing.filter(|_| is_start);
                controller.handle_subscription(record.id, subscriber, stored, now);
            }
        });
        Ok(())
    }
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
