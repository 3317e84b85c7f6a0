//! Reading one JetStream subject of a `nats` source.
//!
//! The subject's place commits with each batch, and only if the stored place is still the one that
//! the batch began from. So the task may end at any moment, and begin again on any node.

mod messages;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::intake::Intake;
use crate::engine::health::{Health, Status};
use crate::engine::presence;
use crate::model::{Span, Time};
use crate::sources::{self, nats::Predecessor};
use crate::store::subjects::{Advance, SubjectRecord};
use crate::store::{self, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// The first delivery only shows that the subject can be read.
const FIRST_WAIT: Duration = Duration::from_millis(10);
/// How long a quiet subject goes without a look at its stream.
const LONGEST_WAIT: Span = Span::seconds(2);
/// How often a quiet subject stores that it has passed the messages of others.
const QUIET_PERIOD: Span = Span::seconds(10);

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Store(#[from] store::Error),
    /// It has not worked since it last connected.
    #[error(transparent)]
    Unreadable(#[from] sources::Error),
    /// It has worked, so a new connection may be all that it needs.
    #[error(transparent)]
    Interrupted(sources::Error),
}

pub(super) async fn run(intake: Intake, subject: String, stop: CancellationToken) {
    let reading = async {
        let (source, mut pause) = (intake.source.name(), FIRST_PAUSE);
        loop {
            let Err(halt) = intake.follow(&subject).await;
            let outcome = match halt {
                Halt::Store(error) => Err(error),
                Halt::Unreadable(error) => intake.report(&subject, &error.to_string()).await,
                Halt::Interrupted(error) => {
                    tracing::info!(source, subject, "connecting again: {error}");
                    pause = FIRST_PAUSE;
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                error.log_for(source);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    stop.run_until_cancelled(reading).await;
}

impl Intake {
    /// The time up to which all that was published to the source is stored. A thing whose message
    /// may be waiting in a backlog is not absent.
    pub async fn read_until(&self) -> Result<Time> {
        let now = self.writer.now();
        if self.source.subjects().is_empty() {
            return Ok(now);
        }
        let records = self.subject_records().await?;
        let times = records.iter().map(|record| record.read_until);
        Ok(times.min().unwrap_or_default().min(now))
    }

    async fn follow(&self, subject: &str) -> std::result::Result<Infallible, Halt> {
        let (mut record, predecessors) = self.enlist_subject(subject).await?;
        let installation = &self.writer.store.id_prefix().0;
        let following = self
            .source
            .follow(installation, subject, &record.place, predecessors);
        let (mut reader, loss) = following.await?;
        if *reader.place() != record.place {
            let before = record.clone();
            record.place = reader.place().clone();
            if let Some(loss) = loss {
                self.warn_of_loss(subject, &loss);
                (record.loss, record.loss_at) = (loss, Some(self.writer.now()));
            }
            let mut tx = self.writer.store.write().await?;
            tx.advance_subject(self.id, &Advance::new(before, record.clone()))
                .await?;
            tx.commit().await?;
        }

        let grain = presence::grain(self.source.expire());
        let mut delivery = reader.next(FIRST_WAIT).await?;
        self.report(subject, "").await?;
        record.problem.clear();
        loop {
            let unwritten_for = self.writer.now() - record.read_until;
            let is_worth_storing = !delivery.messages.is_empty()
                || delivery.dropped > 0
                || delivery.backlog != record.backlog
                || unwritten_for >= grain
                || unwritten_for >= QUIET_PERIOD && *reader.place() != record.place;
            if is_worth_storing {
                record = self.take_delivery(record, delivery, reader.place()).await?;
            }
            let next = reader.next(grain.min(LONGEST_WAIT).duration());
            delivery = next.await.map_err(Halt::Interrupted)?;
        }
    }

    /// Its record, after making the source's records agree with its settings.
    async fn enlist_subject(&self, subject: &str) -> Result<(SubjectRecord, Vec<Predecessor>)> {
        let subjects = self.source.subjects();
        let mut records = self.writer.store.read().await?.subjects_of(self.id).await?;
        let listed = records.iter().filter(|record| record.is_listed());
        let listed: BTreeSet<&String> = listed.map(|record| &record.subject).collect();
        if listed != subjects.iter().collect() {
            let mut tx = self.writer.store.write().await?;
            tx.enlist_subjects(self.id, subjects).await?;
            records = tx.subjects_of(self.id).await?;
            tx.commit().await?;
        }
        let own = records.iter().find(|record| record.subject == subject);
        let own = own.ok_or(store::Error::SubjectMoved)?;
        Ok((own.clone(), own.predecessors(&records)))
    }

    async fn subject_records(&self) -> Result<Vec<SubjectRecord>> {
        let mut records = self.writer.store.read().await?.subjects_of(self.id).await?;
        records.retain(SubjectRecord::is_listed);
        Ok(records)
    }

    /// Stores why a subject can't be read, or with an empty `problem` that it can.
    async fn report(&self, subject: &str, problem: &str) -> Result<()> {
        let (records, health) = (self.subject_records().await?, self.record().await?.health);
        let is_known =
            |record: &SubjectRecord| record.subject == subject && record.problem == problem;
        if records.iter().any(is_known) && self.health(&health, &records, health.since) == health {
            return Ok(());
        }
        let mut batch = self.writer.begin().await?;
        batch
            .tx
            .set_subject_problem(self.id, subject, problem)
            .await?;
        let records = batch.tx.subjects_of(self.id).await?;
        let mut source = batch.tx.source(self.id).await?;
        let health = self.health(&source.health, &records, batch.now);
        let before = std::mem::replace(&mut source.health, health);
        if source.health != before {
            batch.publish_health(&source).await?;
            batch.tx.update_source(&source).await?;
        }
        batch.commit().await?;
        let status_changed = source.health.status != before.status;
        if status_changed {
            self.announce_status(&source);
        }
        self.reconsider_if(status_changed).await
    }

    /// A source fails while any of its subjects does, since some things are then out of sight.
    fn health(&self, before: &Health, subjects: &[SubjectRecord], now: Time) -> Health {
        let mut health = before.clone();
        let mut listed = subjects.iter().filter(|record| record.is_listed());
        match listed.find(|record| !record.problem.is_empty()) {
            Some(record) => health.fail(format!("{}: {}", record.subject, record.problem), now),
            None if health.status == Status::Failing => {
                // As after a restart, `stale_after` counts from here.
                (health.status, health.error, health.since) = (Status::Ok, String::new(), now);
            }
            None => {}
        }
        health
    }

    fn warn_of_loss(&self, subject: &str, loss: &str) {
        tracing::warn!(source = self.source.name(), subject, "{loss}");
    }
}
