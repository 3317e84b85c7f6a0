//! Reading one JetStream subject of a `nats` source.
//!
//! The subject's place commits with each batch, and only if the stored place is still the one that
//! the batch began from. So the task may end at any moment, and begin again on any node.

mod messages;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::ingest::{Ingest, Submission};
use super::writer::OnCommit;
use crate::engine::SourceUpdate;
use crate::engine::health::Status;
use crate::engine::replica::last_seen_resolution;
use crate::model::Span;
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

pub(super) async fn run(ingest: Ingest, subject: String, stop: CancellationToken) {
    let reading = async {
        let (source, mut pause) = (ingest.source.name(), FIRST_PAUSE);
        loop {
            let Err(halt) = follow(&ingest, &subject).await;
            let outcome = match halt {
                Halt::Store(error) => Err(error),
                Halt::Unreadable(error) => report(&ingest, &subject, &error.to_string()).await,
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

async fn follow(ingest: &Ingest, subject: &str) -> std::result::Result<Infallible, Halt> {
    let (mut record, predecessors) = enlist_subject(ingest, subject).await?;
    let installation = &ingest.writer.store.id_prefix().0;
    let following = ingest
        .source
        .follow(installation, subject, &record.place, predecessors);
    let (mut reader, loss) = following.await?;
    if *reader.place() != record.place {
        let before = record.clone();
        record.place = reader.place().clone();
        if let Some(loss) = loss {
            tracing::warn!(source = ingest.source.name(), subject, "{loss}");
            (record.loss, record.loss_at) = (loss, Some(ingest.writer.now()));
        }
        let mut tx = ingest.writer.store.write().await?;
        tx.advance_subject(ingest.id, &Advance::new(before, record.clone()))
            .await?;
        tx.commit().await?;
    }

    let resolution = last_seen_resolution(ingest.source.expire());
    let mut delivery = reader.next(FIRST_WAIT).await?;
    report(ingest, subject, "").await?;
    record.problem.clear();
    loop {
        let unwritten_for = ingest.writer.now() - record.read_until;
        let is_worth_storing = !delivery.messages.is_empty()
            || delivery.dropped > 0
            || delivery.backlog != record.backlog
            || unwritten_for >= resolution
            || unwritten_for >= QUIET_PERIOD && *reader.place() != record.place;
        if is_worth_storing {
            record = messages::store_delivery(ingest, record, delivery, reader.place()).await?;
        }
        let next = reader.next(resolution.min(LONGEST_WAIT).duration());
        delivery = next.await.map_err(Halt::Interrupted)?;
    }
}

/// Its record, after making the source's records agree with its settings.
async fn enlist_subject(
    ingest: &Ingest,
    subject: &str,
) -> Result<(SubjectRecord, Vec<Predecessor>)> {
    let subjects = ingest.source.subjects();
    let mut records = ingest
        .writer
        .store
        .read()
        .await?
        .subjects_of(ingest.id)
        .await?;
    let listed = records.iter().filter(|record| record.is_listed());
    let listed: BTreeSet<&String> = listed.map(|record| &record.subject).collect();
    if listed != subjects.iter().collect() {
        let mut tx = ingest.writer.store.write().await?;
        tx.enlist_subjects(ingest.id, subjects).await?;
        records = tx.subjects_of(ingest.id).await?;
        tx.commit().await?;
    }
    let own = records.iter().find(|record| record.subject == subject);
    let own = own.ok_or(store::Error::SubjectMoved)?;
    Ok((own.clone(), own.predecessors(&records)))
}

async fn subject_records(ingest: &Ingest) -> Result<Vec<SubjectRecord>> {
    let mut records = ingest
        .writer
        .store
        .read()
        .await?
        .subjects_of(ingest.id)
        .await?;
    records.retain(SubjectRecord::is_listed);
    Ok(records)
}

/// Stores why a subject can't be read, or with an empty `problem` that it can. The source fails
/// while any of its subjects does, since some of its things are then not updated.
async fn report(ingest: &Ingest, subject: &str, problem: &str) -> Result<()> {
    let records = subject_records(ingest).await?;
    let failure = first_problem(&records, subject, problem);
    let health = ingest.record().await?.health;
    let is_stored = |record: &SubjectRecord| record.subject == subject && record.problem == problem;
    let stored_failure = (health.status == Status::Failing).then_some(health.error);
    if records.iter().any(is_stored) && stored_failure == failure {
        return Ok(());
    }
    let update = (failure.clone()).map_or(SourceUpdate::PartitionsReadable, SourceUpdate::Failed);
    let store_problem: OnCommit = &|tx, _| {
        let (id, subject, problem) = (ingest.id, subject.to_owned(), problem.to_owned());
        let failure = failure.clone();
        Box::pin(async move {
            if first_problem(&tx.subjects_of(id).await?, &subject, &problem) != failure {
                return Err(store::Error::Conflict);
            }
            tx.set_subject_problem(id, &subject, &problem).await
        })
    };
    let submission = Submission {
        on_commit: Some(store_problem),
        ..Submission::of_source(update)
    };
    ingest.submit(submission).await
}

/// The source's error once `subject` has this `problem`.
fn first_problem(records: &[SubjectRecord], subject: &str, problem: &str) -> Option<String> {
    let mut listed = records.iter().filter(|record| record.is_listed());
    listed.find_map(|record| {
        let problem = if record.subject == subject {
            problem
        } else {
            &record.problem
        };
        (!problem.is_empty()).then(|| format!("{}: {problem}", record.subject))
    })
}
