//! Storing the outcome of a poll: its events, the things that it lacks, and its checkpoint.

use std::collections::HashSet;

use super::ingest::Ingest;
use super::own_source::remove_things;
use super::quality::ViewThings;
use crate::engine::{IngestOptions, SourceRecord, SourceUpdate, ThingUpdate, UpdateKind};
use crate::model::{Mode, Time};
use crate::sources::{Checkpoint, Poll, Sink, Submission, View};
use crate::store::Result;

pub(super) async fn store(
    ingest: &Ingest,
    outcome: std::result::Result<Poll, String>,
    began: Time,
) -> Result<()> {
    let (source, record) = (&ingest.source, ingest.stored_record().await?);
    // A cursor must get past unreadable rows, and often finds none at all.
    let outcome = outcome.and_then(|poll| match &poll {
        Poll::View(view, _) if !source.follows_cursor() => record
            .check_whole_view(&view.summary(), source.allow_empty())
            .map(|()| poll),
        _ => Ok(poll),
    });
    let (view, checkpoint) = match &outcome {
        Ok(Poll::View(view, checkpoint)) => (Some(view), Some(checkpoint)),
        Ok(Poll::Unchanged) => (None, None),
        Err(error) => return ingest.fail(error.clone(), began).await,
    };
    for column in view
        .into_iter()
        .flat_map(|view| record.loses_columns(&view.columns))
    {
        tracing::warn!(
            source = source.name(),
            column,
            "the result has lost a column"
        );
    }
    let options = IngestOptions {
        is_baseline: record.awaits_baseline(),
        follows_clock_changes: record.mode == Mode::State,
        rechecks_unchanged: view.is_some_and(|view| record.regains_column(&view.columns)),
        ..ingest.options(Some(began))
    };
    if view.is_some_and(|view| view.starts_over) {
        remove_things(&ingest.writer, &options, &[]).await?;
    }

    let polled = SourceUpdate::Polled {
        at: began,
        took: Some(ingest.now() - began),
    };
    let newest = view.and_then(View::newest_time);
    let mut events = Submission {
        before: vec![polled],
        ..Submission::default()
    };
    if let Some(view) = view {
        events.things = ingest.updates(view);
        events.before.extend(view.source_updates());
    }
    events.before.push(SourceUpdate::View(newest));
    // The checkpoint comes last, so that a view which a crash cuts short is read again.
    if let Some(view) = view.filter(|_| source.follows_cursor()) {
        events.after = vec![SourceUpdate::ViewStored(view.summary()), stored(checkpoint)];
    }
    let status_changed = ingest.commit(events, &options, None).await?;
    if !source.follows_cursor() {
        store_missed(ingest, &record, view, checkpoint, options).await?;
    }

    let things = view.map_or(record.view_events.unwrap_or(0) as usize, |v| v.events.len());
    let newest = newest.max(record.health.newest_time);
    ingest.measure(ViewThings::Count(things), newest, began);
    match view {
        Some(view) => ingest.count(view),
        None => (ingest.writer.metrics.views).add(source.name(), "unchanged", 1),
    }
    match status_changed {
        true => ingest.fail_over().await,
        false => Ok(()),
    }
}

/// Finishes a poll that lists all things, after its events are stored. `before` is the source's
/// record from before the poll.
async fn store_missed(
    ingest: &Ingest,
    before: &SourceRecord,
    view: Option<&View>,
    checkpoint: Option<&Checkpoint>,
    mut options: IngestOptions,
) -> Result<()> {
    let (record, now) = (ingest.stored_record().await?, ingest.now());
    let missed = missed_keys(ingest, &record, view).await?;
    let mut summary = view.map(View::summary);
    let listed = match &summary {
        Some(summary) => summary.events + summary.rejected,
        None => record.view_events.unwrap_or(0) as usize,
    };
    let is_mass_loss = !ingest.source.allow_empty() && record.is_mass_loss(listed, missed.len());
    let outdated = record.outdated_events - before.outdated_events;
    let mut remarks = Vec::new();
    if is_mass_loss && now < record.mass_loss_ends(now) {
        options.gone_after = i64::MAX;
        remarks.push(format!(
            "{} of {} things are missing; they count as gone if they are not back by {}",
            missed.len(),
            listed + missed.len(),
            record.mass_loss_ends(now).timestamp().strftime("%F %T UTC")
        ));
    }
    let had_outdated = outdated > 0 && record.mode == Mode::State;
    if had_outdated {
        remarks.push(format!(
            "{outdated} events are older than the stored ones; they count if that lasts three polls"
        ));
    }
    // Without a checkpoint the next poll reads a whole view, even if the source has not changed.
    let checkpoint = checkpoint.filter(|_| remarks.is_empty());
    let mut after = vec![SourceUpdate::Compared { is_mass_loss }];
    if let Some(mut summary) = summary.take() {
        remarks.extend(summary.remarks.lines().map(str::to_owned));
        summary.remarks = remarks.join("\n");
        after.extend([SourceUpdate::ViewStored(summary), stored(checkpoint)]);
    }
    let submission = Submission {
        things: ThingUpdate::for_each_key(&missed, UpdateKind::Missed),
        after,
        ..Submission::default()
    };
    ingest.commit(submission, &options, None).await.map(drop)
}

/// The keys of the stored things that a successful poll did not list.
async fn missed_keys(
    ingest: &Ingest,
    record: &SourceRecord,
    view: Option<&View>,
) -> Result<Vec<String>> {
    let Some(misses) = record.miss_counts_to_check(view.is_some()) else {
        return Ok(Vec::new());
    };
    let (events, rejected) = view.map_or((&[][..], &[][..]), |v| (&v.events, &v.refused));
    let mut db = ingest.writer.store.read().await?;
    if db.count_things(record.id, &misses).await? == events.len() as i64 {
        return Ok(Vec::new());
    }
    let listed = events.iter().map(|one| &one.event.key);
    let listed: HashSet<&String> = listed
        .chain(rejected.iter().flat_map(|one| &one.key))
        .collect();
    let mut keys = db.thing_keys(record.id, &misses, Time(i64::MAX)).await?;
    keys.retain(|key| !listed.contains(key));
    Ok(keys)
}

fn stored(checkpoint: Option<&Checkpoint>) -> SourceUpdate {
    SourceUpdate::Checkpoint(checkpoint.and_then(|one| serde_json::to_string(one).ok()))
}
