//! Storing the polls of a SQL source that streams its rows, and the changes that it follows.
//!
//! The source's reader skips the things whose rows have not changed. That is safe only while nobody
//! else has written those things, and the engine need not see them again. So each commit stores a
//! random checkpoint, and the reader forgets its rows if the stored [`Stamp`] is not the one it knows.

use futures_util::future::join;

use super::ingest::Ingest;
use super::polls::{PollOutcome, PollWriter};
use crate::engine::{
    IngestOptions, SourceRecord, SourceUpdate, ThingUpdate, UpdateKind, ViewSummary,
};
use crate::model::{Mode, Span, Time};
use crate::sources::{Error, Scan, SharedProgress, Sink, Submission, TableReader, View};
use crate::store::Result;

const KEYS_PER_LOOKUP: usize = 5000;

pub(super) struct TablePoller {
    reader: TableReader,
    /// What the reader's index is valid for.
    stamp: Option<Stamp>,
    /// Whether the reader has been given the keys that were stored before it started.
    knows_stored_keys: bool,
}

#[derive(PartialEq)]
struct Stamp {
    /// It differs after another node's poll, and after a restore of the database.
    checkpoint: Option<String>,
    retire_at: Option<Time>,
    election: Option<Election>,
}

/// What decides which of several sources leads a thing. The engine elects a thing's leader only when
/// the thing is reported, so after a change all must be.
#[derive(PartialEq)]
struct Election {
    others: String,
    precedence: i64,
    healthy_since: Time,
}

pub(super) enum ReadOutcome {
    Stored {
        /// How many things the source has now.
        things: usize,
        newest_time: Option<Time>,
        has_remarks: bool,
    },
    /// With the reason.
    NeedsPoll(String),
}

impl Stamp {
    async fn read(ingest: &Ingest, record: &SourceRecord) -> Result<Self> {
        let others = match record.mode {
            Mode::State => {
                ingest
                    .writer
                    .store
                    .read()
                    .await?
                    .summary_of_other_sources(record)
                    .await?
            }
            Mode::Stream => None,
        };
        Ok(Self {
            checkpoint: record.checkpoint.clone(),
            retire_at: record.retire_at,
            election: others.map(|others| Election {
                others,
                precedence: record.precedence(),
                healthy_since: record.health.since,
            }),
        })
    }

    fn new_checkpoint() -> Option<String> {
        Some(serde_json::json!({"stamp": fastrand::u64(..)}).to_string())
    }
}

impl TablePoller {
    pub fn new(reader: TableReader) -> Self {
        Self {
            reader,
            stamp: None,
            knows_stored_keys: false,
        }
    }

    /// Whether the things that the reader leaves out need no update.
    pub async fn matches_store(&self, ingest: &Ingest, record: &SourceRecord) -> Result<bool> {
        Ok(self.stamp == Some(Stamp::read(ingest, record).await?))
    }

    /// Reads all rows. `is_logged` means that a change in the replication log has caused this poll, so
    /// missing rows count as deleted on purpose.
    pub async fn poll(
        &mut self,
        ingest: &Ingest,
        is_logged: bool,
        progress: SharedProgress,
    ) -> Result<PollOutcome> {
        let (writer, began) = (&ingest.writer, ingest.now());
        let record = ingest.stored_record().await?;
        let stamp = Some(Stamp::read(ingest, &record).await?);
        if self.stamp != stamp {
            self.reader.forget_rows().await;
            (self.stamp, self.knows_stored_keys) = (stamp, false);
        }
        let mut poll = PollWriter::new(ingest, record, began);
        self.adjust(&mut poll.options);
        if is_logged {
            poll.trust_rows();
        }
        let scan = writer
            .store
            .while_member(self.reader.scan_all(progress))
            .await;
        (writer.metrics.poll_seconds).observe((ingest.now() - began).duration().as_secs_f64());
        let stored = match scan {
            Ok(mut scan) => store_views(&mut scan, &mut poll)
                .await?
                .map(|last| (scan, last)),
            Err(error) => Err(error),
        };
        let checked = (stored.map_err(|error| error.to_string()))
            .and_then(|(scan, last)| poll.check(&last).map(|()| (scan, last)));
        match checked {
            Ok((scan, last)) => self.finish(ingest, scan, &last, poll).await,
            Err(error) => (ingest.fail(error, began).await).map(|()| PollOutcome::Failed),
        }
    }

    /// Stores the last view, and then what the poll lacks.
    async fn finish(
        &mut self,
        ingest: &Ingest,
        mut scan: Scan,
        last: &View,
        mut poll: PollWriter<'_>,
    ) -> Result<PollOutcome> {
        poll.store_last(Some(last), Vec::new()).await?;
        let missed = self
            .missed_keys(ingest, &mut scan, &poll.record, last.event_count())
            .await?;
        let checkpoint = Stamp::new_checkpoint();
        let pending = (poll.store_missed(Some(last), &missed, |_| checkpoint.clone())).await?;
        if let Some(stamp) = &mut self.stamp {
            stamp.checkpoint = checkpoint;
        }
        // An outdated event was dropped, and must come again until it counts.
        if !pending.has_outdated {
            scan.confirm().await;
        }
        let may_lead_again = poll.status_changed && self.has_other_sources();
        poll.finish(Some(last)).await?;
        Ok(match may_lead_again {
            true => PollOutcome::HasBacklog,
            false if pending.has_outdated || pending.has_missing => PollOutcome::Unsettled,
            false => PollOutcome::Stored,
        })
    }

    /// The stored things that the scan lacks. Its `events` are all stored.
    async fn missed_keys(
        &mut self,
        ingest: &Ingest,
        scan: &mut Scan,
        record: &SourceRecord,
        events: usize,
    ) -> Result<Vec<String>> {
        let Some(misses) = record.miss_counts_to_check(true) else {
            return Ok(Vec::new());
        };
        let (store, mut after) = (&ingest.writer.store, String::new());
        if !self.knows_stored_keys {
            let stored = store
                .read()
                .await?
                .count_things_of(record.id, false)
                .await?;
            self.knows_stored_keys = stored == events as i64;
        }
        while !self.knows_stored_keys {
            let keys =
                (store
                    .read()
                    .await?
                    .thing_keys_after(record.id, &misses, &after, KEYS_PER_LOOKUP))
                .await?;
            match keys.last() {
                Some(last) => after.clone_from(last),
                None => self.knows_stored_keys = true,
            }
            scan.note_stored(keys);
        }
        let (mut missing, mut missed) = (scan.missing_keys(), Vec::new());
        missing.sort_unstable();
        missing.dedup();
        for keys in missing.chunks(KEYS_PER_LOOKUP) {
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            let replicas = store.read().await?.replicas(record.id, &keys).await?;
            let counted = replicas
                .into_iter()
                .filter(|one| misses.contains(&one.misses));
            missed.extend(counted.map(|one| one.key.into_string()));
        }
        scan.set_missing_keys(missed.clone());
        Ok(missed)
    }

    /// Reads and stores the rows with these values in the followed column.
    pub async fn read_changes(
        &mut self,
        ingest: &Ingest,
        values: &[Option<String>],
    ) -> Result<ReadOutcome> {
        let began = ingest.now();
        let scanning = ingest
            .writer
            .store
            .while_member(self.reader.scan_values(values));
        let (scanned, record) = join(scanning, ingest.stored_record()).await;
        let record = record?;
        if (self.stamp.as_ref()).is_none_or(|stamp| stamp.checkpoint != record.checkpoint) {
            let reason = "Pathbell's database has changed beneath the source";
            return Ok(ReadOutcome::NeedsPoll(reason.to_owned()));
        }
        let (mut scan, gone) = match scanned {
            Ok(scanned) => scanned,
            Err(error) => return Ok(ReadOutcome::NeedsPoll(error.to_string())),
        };
        let mut options = IngestOptions {
            accepts_older: true,
            ..ingest.options(Some(began))
        };
        self.adjust(&mut options);
        let last = loop {
            let view = match scan.next_view().await {
                Ok(view) if view.totals.is_some() => break view,
                Ok(view) => view,
                Err(error) => return Ok(ReadOutcome::NeedsPoll(error.to_string())),
            };
            let submission = Submission {
                things: ingest.updates(&view),
                ..Submission::default()
            };
            ingest.commit(submission, &options, None).await?;
        };
        if !(last.events.is_empty() && last.refused.is_empty() && gone.is_empty()) {
            (self.store_changes(ingest, &record, &last, &gone, &options)).await?;
        }
        scan.confirm().await;
        Ok(ReadOutcome::Stored {
            things: last.event_count(),
            newest_time: last.newest_time(),
            has_remarks: !last.summary().remarks.is_empty(),
        })
    }

    async fn store_changes(
        &mut self,
        ingest: &Ingest,
        record: &SourceRecord,
        view: &View,
        gone: &[String],
        options: &IngestOptions,
    ) -> Result<()> {
        let mut things = ingest.updates(view);
        // A stream keeps a deleted key until it expires, so that it is not news if it comes back.
        let absence = match record.mode {
            Mode::State => UpdateKind::Removed,
            Mode::Stream => UpdateKind::Missed,
        };
        things.extend(ThingUpdate::for_each_key(gone, absence));
        let summary = ViewSummary {
            events: view.event_count(),
            rejected: record.view_refused as usize,
            remarks: record.view_remarks.clone(),
            unreadable: None,
        };
        let checkpoint = Stamp::new_checkpoint();
        let submission = Submission {
            before: vec![SourceUpdate::View(view.newest_time())],
            after: vec![
                SourceUpdate::ViewStored(summary),
                SourceUpdate::Checkpoint(checkpoint.clone()),
            ],
            things,
            ..Submission::default()
        };
        let status_changed = ingest.commit(submission, options, None).await?;
        if let Some(stamp) = &mut self.stamp {
            stamp.checkpoint = checkpoint;
        }
        let (metrics, name) = (&ingest.writer.metrics, ingest.source.name());
        metrics.views.add(name, "followed", 1);
        metrics.payloads.add(name, "accepted", view.events.len());
        match status_changed {
            true => ingest.fail_over().await,
            false => Ok(()),
        }
    }

    fn has_other_sources(&self) -> bool {
        (self.stamp.as_ref()).is_some_and(|stamp| stamp.election.is_some())
    }

    fn adjust(&self, options: &mut IngestOptions) {
        // An unchanged thing is reported only once, so the time by which it can lead must be exact.
        if self.has_other_sources() {
            options.last_seen_resolution = Span::ZERO;
        }
    }
}

/// Stores all of a scan's views but the last, which it returns. Each is made while the one before is
/// being stored.
async fn store_views(
    scan: &mut Scan,
    poll: &mut PollWriter<'_>,
) -> Result<std::result::Result<View, Error>> {
    let mut next = scan.next_view().await;
    loop {
        match next {
            Ok(view) if view.totals.is_none() => {
                let stored;
                (next, stored) = join(scan.next_view(), poll.store_part(&view)).await;
                stored?;
            }
            last => return Ok(last),
        }
    }
}
