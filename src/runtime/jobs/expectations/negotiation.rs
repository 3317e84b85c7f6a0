//! Bringing the controller up to date with the database, and committing what it decides.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::coverage::CoverageSchedule;
use super::effects::{carry_out, steer};
use crate::model::{Id, Span, lock};
use crate::qoi::{Effect, Pace, Subscriber};
use crate::runtime::quality::{CHECK_INTERVAL, RegisteredPublisher};
use crate::runtime::writer::Writer;
use crate::store::Result;
use crate::store::quality::SourceAdaptation;

const EFFECTS_PER_BATCH: usize = 2000;

/// Lasts for as long as this node has the job's lease.
pub(super) struct Negotiator<'a> {
    writer: &'a Writer,
    state: Mutex<SyncState>,
}

#[derive(Default)]
struct SyncState {
    /// The sources that the controller has.
    publishers: BTreeMap<String, RegisteredPublisher>,
    /// The controller has every subscription up to this version.
    version: Id,
    coverage: CoverageSchedule,
    /// Decided, and not yet committed.
    effects: Vec<Effect>,
}

impl<'a> Negotiator<'a> {
    pub fn new(writer: &'a Writer) -> Self {
        let state = Mutex::default();
        Self { writer, state }
    }

    pub async fn run(&self) {
        let (writer, quality) = (&self.writer, &self.writer.quality);
        loop {
            let pause = match self.negotiate().await {
                Ok(()) => quality
                    .controller()
                    .poll_deadline()
                    .map_or(CHECK_INTERVAL, |deadline| {
                        CHECK_INTERVAL.min(deadline - writer.now())
                    }),
                Err(error) => {
                    tracing::error!(%error, "the check of expectations failed");
                    CHECK_INTERVAL
                }
            };
            // However fast views arrive, a short pause lets several share one negotiation.
            tokio::time::sleep(Span(20).duration()).await;
            tokio::time::timeout(pause.duration(), quality.has_work.notified())
                .await
                .ok();
        }
    }

    /// Gives the controller the sources and subscriptions that have changed, and carries out all that is due.
    pub async fn negotiate(&self) -> Result<()> {
        let writer = &self.writer;
        let mut state = self.state.lock().await;
        self.sync_sources(&mut state).await?;
        self.sync_subscriptions(&mut state).await?;
        state.coverage.read_due(writer).await?;
        let decided =
            tokio::task::block_in_place(|| writer.quality.controller().poll_effects(writer.now()));
        state.effects.extend(decided);
        while !state.effects.is_empty() {
            // A change of state and its notice must commit together, so a batch ends only between subscriptions.
            let effects = &state.effects;
            let starts_another = |end: &usize| {
                subscription_of(&effects[*end]) != subscription_of(&effects[*end - 1])
            };
            let end = (EFFECTS_PER_BATCH..effects.len())
                .find(starts_another)
                .unwrap_or(effects.len());
            let mut transaction = writer.begin().await?;
            for effect in &effects[..end] {
                carry_out(&mut transaction, &writer.quality, effect).await?;
            }
            transaction.commit().await?;
            state.effects.drain(..end);
        }
        Ok(())
    }

    async fn sync_sources(&self, state: &mut SyncState) -> Result<()> {
        let (writer, quality) = (&self.writer, &self.writer.quality);
        let running = lock(&quality.publishers).clone();
        for (name, _) in state
            .publishers
            .extract_if(.., |name, _| !running.contains_key(name))
        {
            quality.controller().handle_source_gone(&name);
        }
        let is_known = |name: &String, one| {
            state
                .publishers
                .get(name)
                .is_some_and(|known| Arc::ptr_eq(known, one))
        };
        let started: Vec<_> = running
            .iter()
            .filter(|(name, one)| !is_known(name, one))
            .map(|(_, one)| one)
            .collect();
        // In a cluster, always reread the sources' health: an observation of it may have been lost.
        if started.is_empty() && writer.cluster.size() == 1 {
            return Ok(());
        }
        let records = writer.store.read().await?.sources().await?;
        if !started.is_empty() {
            // A source starts with its configured period. The controller then reapplies its adaptations.
            let mut transaction = writer.begin().await?;
            for one in &started {
                steer(&mut transaction.tx, quality, &one.1.name, |steering| {
                    *steering = SourceAdaptation::none(&one.1.name)
                })
                .await?;
            }
            transaction.commit().await?;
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
        state.publishers = running;
        Ok(())
    }

    async fn sync_subscriptions(&self, state: &mut SyncState) -> Result<()> {
        let mut db = self.writer.store.read().await?;
        let version = db.catch_up().await?.subscriptions_version;
        if version <= state.version {
            return Ok(());
        }
        let changed = db.subscription_expectations(state.version, version).await?;
        let is_start = std::mem::replace(&mut state.version, version) == Id::default();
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
                let stored = record.state.filter(|_| is_start);
                controller.handle_subscription(record.id, subscriber, stored, now);
            }
        });
        Ok(())
    }
}

fn subscription_of(effect: &Effect) -> Option<Id> {
    match effect {
        Effect::Notify { subscription, .. }
        | Effect::Degrade { subscription, .. }
        | Effect::StoreExpectations { subscription, .. } => Some(*subscription),
        Effect::Act(action) => action.subscription(),
        Effect::Log(entry) => entry.subscription,
        Effect::StoreSource { .. } | Effect::Sample(_) => None,
    }
}
