//! The task that reads one subject: it connects, stores what arrives, and reconnects after errors.

use std::convert::Infallible;
use std::time::Duration;

use super::client::Nats;
use super::{ingest, registration};
use crate::engine::SourceUpdate;
use crate::engine::health::Status;
use crate::engine::replica::last_seen_resolution;
use crate::model::Span;
use crate::sources::Error;
use crate::sources::checkpointed::{NewContext, OnCommit, Sink, Submission};
use crate::store::subjects::{Advance, SubjectRecord};
use crate::store::{self, Result};

const MIN_RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(3);
/// The first fetch returns quickly, because it only has to show that the subject can be read.
const FIRST_FETCH_WAIT: Duration = Duration::from_millis(10);
/// An idle subject checks its stream this often.
const MAX_FETCH_WAIT: Span = Span::seconds(2);
/// An idle subject stores this often that its position has passed other subjects' messages.
const IDLE_CHECKPOINT_INTERVAL: Span = Span::seconds(10);

#[derive(Debug, thiserror::Error)]
enum FollowError {
    #[error(transparent)]
    Store(#[from] store::Error),
    /// No fetch has succeeded on this connection.
    #[error(transparent)]
    Unreadable(#[from] Error),
    /// A fetch had succeeded, so reconnecting may be enough.
    #[error(transparent)]
    Interrupted(Error),
}

pub(super) async fn run(nats: &Nats, subject: &str, new_context: NewContext<'_>, sink: &dyn Sink) {
    let (source, mut pause) = (&nats.name, MIN_RETRY_PAUSE);
    loop {
        let Err(error) = follow(nats, subject, new_context, sink).await;
        let outcome = match error {
            FollowError::Store(error) => Err(error),
            FollowError::Unreadable(error) => {
                store_problem(sink, subject, &error.to_string()).await
            }
            FollowError::Interrupted(error) => {
                tracing::info!(source, subject, "connecting again: {error}");
                pause = MIN_RETRY_PAUSE;
                Ok(())
            }
        };
        if let Err(error) = outcome {
            error.log_for(source);
        }
        tokio::time::sleep(pause).await;
        pause = MAX_RETRY_PAUSE.min(pause * 2);
    }
}

async fn follow(
    nats: &Nats,
    subject: &str,
    new_context: NewContext<'_>,
    sink: &dyn Sink,
) -> std::result::Result<Infallible, FollowError> {
    let (store, id) = (sink.store(), sink.source_id());
    let (mut record, predecessors) = registration::load(store, id, &nats.subjects, subject).await?;
    let (context, installation) = (&new_context(), &store.id_prefix().0);
    let open = nats.open_subject(context, installation, subject, &record.place, predecessors);
    let (mut reader, loss) = context.run(Box::pin(open)).await?;
    if *reader.position() != record.place || loss.is_some() {
        let before = record.clone();
        record.place = reader.position().clone();
        if let Some(loss) = loss {
            tracing::warn!(source = nats.name, subject, "{loss}");
            (record.loss, record.loss_at) = (loss, Some(sink.now()));
        }
        let mut tx = store.write().await?;
        tx.advance_subject(id, &Advance::new(before, record.clone()))
            .await?;
        tx.commit().await?;
    }

    let mode = store.read().await?.source(id).await?.mode;
    let resolution = last_seen_resolution(nats.expire);
    let mut batch = reader.next(FIRST_FETCH_WAIT).await?;
    store_problem(sink, subject, "").await?;
    record.problem.clear();
    loop {
        let since_checkpoint = sink.now() - record.read_until;
        let is_worth_storing = !batch.messages.is_empty()
            || batch.dropped > 0
            || batch.backlog != record.backlog
            || since_checkpoint >= resolution
            || since_checkpoint >= IDLE_CHECKPOINT_INTERVAL && *reader.position() != record.place;
        if is_worth_storing {
            let (context, end) = (new_context(), reader.position());
            record =
                ingest::store_batch(&nats.name, mode, &context, sink, record, batch, end).await?;
        }
        let next = reader.next(resolution.min(MAX_FETCH_WAIT).duration());
        batch = next.await.map_err(FollowError::Interrupted)?;
    }
}

/// Stores why a subject can't be read, or with an empty `problem` that it can. The source fails
/// while any of its subjects does, since some of its things are then not updated.
async fn store_problem(sink: &dyn Sink, subject: &str, problem: &str) -> Result<()> {
    let (mut db, id) = (sink.store().read().await?, sink.source_id());
    let (records, health) = (db.subjects_of(id).await?, db.source(id).await?.health);
    drop(db);
    let failure = first_problem(&records, subject, problem);
    let is_stored = |record: &SubjectRecord| record.subject == subject && record.problem == problem;
    let stored_failure = (health.status == Status::Failing).then_some(health.error);
    if records.iter().any(is_stored) && stored_failure == failure {
        return Ok(());
    }
    let update = (failure.clone()).map_or(SourceUpdate::PartitionsReadable, SourceUpdate::Failed);
    let on_commit: OnCommit = &|tx, _| {
        let (subject, problem) = (subject.to_owned(), problem.to_owned());
        let failure = failure.clone();
        Box::pin(async move {
            if first_problem(&tx.subjects_of(id).await?, &subject, &problem) != failure {
                return Err(store::Error::Conflict);
            }
            tx.set_subject_problem(id, &subject, &problem).await
        })
    };
    let submission = Submission {
        on_commit: Some(on_commit),
        ..Submission::of_source(update)
    };
    sink.submit(submission).await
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
