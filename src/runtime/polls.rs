//! Storing the outcome of a poll: its events, the things that it lacks, and its checkpoint.

use std::collections::HashSet;

use super::ingest::Ingest;
use super::own_source::remove_things;
use super::quality::ViewThings;
use crate::engine::{IngestOptions, SourceRecord, SourceUpdate, ThingUpdate, UpdateKind};
use crate::model::{Mode, Time};
use crate::sources::{Checkpoint, Poll, Sink, Submission, View};
use crate::store::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PollOutcome {
    Stored,
    /// Some things wait for further polls, to be gone or to count although their time went back.
    Unsettled,
    /// The source should be polled again at once.
    HasBacklog,
    Failed,
}

/// Stores a poll whose view is in memory whole.
pub(super) async fn store(
    ingest: &Ingest,
    outcome: std::result::Result<Poll, String>,
    began: Time,
) -> Result<()> {
    let mut poll = PollWriter::new(ingest, ingest.stored_record().await?, began);
    let follows_cursor = ingest.source.follows_cursor();
    // A cursor must get past unreadable rows, and often finds none at all.
    let outcome = outcome.and_then(|polled| match &polled {
        Poll::View(view, _) if !follows_cursor => poll.check(view).map(|()| polled),
        _ => Ok(polled),
    });
    let (view, checkpoint) = match &outcome {
        Ok(Poll::View(view, checkpoint)) => (Some(view), as_json(checkpoint)),
        Ok(Poll::Unchanged) => (None, None),
        Err(error) => return ingest.fail(error.clone(), began).await,
    };
    if view.is_some_and(|view| view.starts_over) {
        remove_things(&ingest.writer, &poll.options, &[]).await?;
    }
    if follows_cursor {
        // The checkpoint comes last, so that a view which a crash cuts short is read again.
        let after = view.map(|view| {
            let summary = SourceUpdate::ViewStored(view.summary());
            vec![summary, SourceUpdate::Checkpoint(checkpoint)]
        });
        poll.store_last(view, after.unwrap_or_default()).await?;
    } else {
        poll.store_last(view, Vec::new()).await?;
        let missed = missed_keys(ingest, &poll.record, view).await?;
        // Without a checkpoint the next poll reads a whole view, even if the source has not changed.
        let checkpoint = |has_remarks: bool| checkpoint.filter(|_| !has_remarks);
        poll.store_missed(view, &missed, checkpoint).await?;
    }
    poll.finish(view).await
}

/// The steps in which one successful poll is stored.
pub(super) struct PollWriter<'a> {
    ingest: &'a Ingest,
    /// The source's record from before the poll, with the poll's own updates so far.
    pub record: SourceRecord,
    pub options: IngestOptions,
    allow_empty: bool,
    began: Time,
    pub status_changed: bool,
}

/// What a poll has left for later polls to decide.
pub(super) struct Pending {
    pub has_missing: bool,
    pub has_outdated: bool,
}

impl<'a> PollWriter<'a> {
    pub fn new(ingest: &'a Ingest, record: SourceRecord, began: Time) -> Self {
        Self {
            options: IngestOptions {
                is_baseline: record.awaits_baseline(),
                follows_clock_changes: record.mode == Mode::State,
                ..ingest.options(Some(began))
            },
            allow_empty: ingest.source.allow_empty(),
            status_changed: false,
            ingest,
            record,
            began,
        }
    }

    /// Takes the poll at its word: what it lacks is gone at once, and an older event counts.
    pub fn trust_rows(&mut self) {
        (self.allow_empty, self.options.accepts_older) = (true, true);
        if self.record.mode == Mode::State {
            self.options.gone_after = 1;
        }
    }

    /// Fails for a view that would wrongly make every thing gone.
    pub fn check(&self, view: &View) -> std::result::Result<(), String> {
        (self.record).check_whole_view(&view.summary(), self.allow_empty)
    }

    /// Stores some of the poll's events, before the last.
    pub async fn store_part(&mut self, view: &View) -> Result<()> {
        self.commit(self.events_of(Some(view))).await
    }

    /// Stores the poll's last events, with the news that the source has answered.
    pub async fn store_last(
        &mut self,
        view: Option<&View>,
        after: Vec<SourceUpdate>,
    ) -> Result<()> {
        let mut events = self.events_of(view);
        events.before.extend([
            SourceUpdate::Polled {
                at: self.began,
                took: Some(self.ingest.now() - self.began),
            },
            SourceUpdate::View(view.and_then(View::newest_time)),
        ]);
        self.commit(Submission { after, ..events }).await
    }

    /// Finishes a poll that lists all things, after its events are stored. `checkpoint` is told whether
    /// something is pending that the source's page remarks on.
    pub async fn store_missed(
        &mut self,
        view: Option<&View>,
        missed: &[String],
        checkpoint: impl FnOnce(bool) -> Option<String>,
    ) -> Result<Pending> {
        let (record, now) = (&self.record, self.ingest.now());
        let summary = view.map(View::summary);
        let listed = match &summary {
            Some(summary) => summary.events + summary.rejected,
            None => record.view_events.unwrap_or(0) as usize,
        };
        let is_mass_loss = !self.allow_empty && record.is_mass_loss(listed, missed.len());
        let mut remarks = Vec::new();
        if is_mass_loss && now < record.mass_loss_ends(now) {
            self.options.gone_after = i64::MAX;
            remarks.push(format!(
                "{} of {} things are missing; they count as gone if they are not back by {}",
                missed.len(),
                listed + missed.len(),
                record.mass_loss_ends(now).timestamp().strftime("%F %T UTC")
            ));
        }
        // Only an event with a time can be outdated.
        let outdated = match view.and_then(View::newest_time) {
            Some(_) => self.ingest.stored_record().await?.outdated_events - record.outdated_events,
            None => 0,
        };
        let is_state = record.mode == Mode::State;
        let pending = Pending {
            has_missing: is_state && !missed.is_empty() && self.options.gone_after > 1,
            has_outdated: is_state && outdated > 0,
        };
        if pending.has_outdated {
            remarks.push(format!(
                "{outdated} events are older than the stored ones; they count if that lasts three polls"
            ));
        }
        let checkpoint = SourceUpdate::Checkpoint(checkpoint(!remarks.is_empty()));
        let mut after = vec![SourceUpdate::Compared { is_mass_loss }];
        if let Some(mut summary) = summary {
            remarks.extend(summary.remarks.lines().map(str::to_owned));
            summary.remarks = remarks.join("\n");
            after.extend([SourceUpdate::ViewStored(summary), checkpoint]);
        }
        let submission = Submission {
            things: ThingUpdate::for_each_key(missed, UpdateKind::Missed),
            after,
            ..Submission::default()
        };
        self.commit(submission).await.map(|()| pending)
    }

    /// Counts and measures the poll, and lets redundant sources follow a change of its status.
    pub async fn finish(self, view: Option<&View>) -> Result<()> {
        let (ingest, record) = (self.ingest, &self.record);
        let things = view.map_or(record.view_events.unwrap_or(0) as usize, View::event_count);
        ingest.measure(
            ViewThings::Count(things),
            record.health.newest_time,
            self.began,
        );
        match view {
            Some(view) => ingest.count(view),
            None => (ingest.writer.metrics.views).add(ingest.source.name(), "unchanged", 1),
        }
        match self.status_changed {
            true => ingest.fail_over().await,
            false => Ok(()),
        }
    }

    fn events_of<'v>(&self, view: Option<&'v View>) -> Submission<'v> {
        view.map_or_else(Submission::default, |view| Submission {
            before: view.source_updates().collect(),
            things: self.ingest.updates(view),
            ..Submission::default()
        })
    }

    async fn commit(&mut self, submission: Submission<'_>) -> Result<()> {
        let (source, now) = (self.ingest.source.name(), self.ingest.now());
        for update in &submission.before {
            if let SourceUpdate::Columns(columns) = update {
                for column in self.record.columns_missing_from(columns) {
                    let column = column.name;
                    tracing::warn!(source, column, "the result has lost a column");
                }
                self.options.rechecks_unchanged |= self.record.regains_column(columns);
            }
            self.record.apply(update, self.options.stale_after, now);
        }
        self.status_changed |= self.ingest.commit(submission, &self.options, None).await?;
        Ok(())
    }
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

fn as_json(checkpoint: &Checkpoint) -> Option<String> {
    serde_json::to_string(checkpoint).ok()
}
