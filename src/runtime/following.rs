//! When a source that follows a database's log reads changed rows, and when it polls.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::ingest::Ingest;
use super::polls::PollOutcome;
use super::quality::{QualityObservation, ViewThings};
use super::table_polls::{ReadOutcome, TablePoller};
use crate::engine::SourceUpdate;
use crate::model::{Span, Time, lock};
use crate::qoi::FOLLOW_FALLBACK;
use crate::sources::{FollowState, FollowStatus, Follower, PollCause, Sink, Submission};
use crate::store::Result;

/// The first poll waits this long for the log, since one that comes before it must be repeated.
const CONNECTION_WAIT: Duration = Duration::from_secs(2);
const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_VALUES_PER_READ: usize = 5000;
/// How often the source's record is compared with what the source takes to be stored.
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);

/// The connection to the log, which the source's page also asks for its state.
pub(super) struct Log {
    follower: Follower,
    /// Why the last changes could not be read by their keys.
    read_error: Mutex<Option<String>>,
}

impl Log {
    pub fn new(follower: Follower) -> Self {
        Self {
            follower,
            read_error: Mutex::default(),
        }
    }

    pub async fn news(&self) {
        self.follower.news().await
    }

    pub fn state(&self) -> FollowState {
        let mut state = self.follower.state();
        let error = lock(&self.read_error).clone();
        (state.warnings)
            .extend(error.map(|error| format!("the last change took a full poll: {error}")));
        state
    }
}

pub(super) struct Following<'a> {
    log: &'a Log,
    /// False for a source that can only poll when the log shows a change, such as one with a cursor.
    reads_by_key: bool,
    /// The last poll succeeded, and no change has failed to be read since.
    is_synced: bool,
    /// Some things wait for further polls, for example to be gone.
    is_unsettled: bool,
    /// A poll that the source itself has found to be needed, and when it is due.
    owed_poll: Option<(PollCause, Instant)>,
    /// No extra poll begins earlier, so that polls take at most half the time.
    rested_at: Instant,
    retry_delay: Duration,
    /// The longest read of changed rows since the last heartbeat.
    longest_read: Span,
    /// The source's number of things and its newest time, as last reviewed.
    things: usize,
    newest_time: Option<Time>,
    review_at: Instant,
    view_renewed_at: Time,
}

impl<'a> Following<'a> {
    pub fn new(log: &'a Log, reads_by_key: bool) -> Self {
        Self {
            log,
            reads_by_key,
            is_synced: false,
            is_unsettled: false,
            owed_poll: None,
            rested_at: Instant::now(),
            retry_delay: MIN_RETRY_DELAY,
            longest_read: Span::ZERO,
            things: 0,
            newest_time: None,
            review_at: Instant::now(),
            view_renewed_at: Time::default(),
        }
    }

    pub fn log(&self) -> &'a Log {
        self.log
    }

    pub fn first_poll_at(&self) -> Instant {
        Instant::now() + CONNECTION_WAIT
    }

    /// The time between regular polls. `adapted` is the one that expectations ask for.
    pub fn period(&self, every: Span, adapted: Option<Span>) -> Span {
        match self.log.follower.status() {
            FollowStatus::Following if self.is_unsettled => every.min(FOLLOW_FALLBACK),
            FollowStatus::Following => every,
            _ => adapted.unwrap_or(every).min(FOLLOW_FALLBACK),
        }
    }

    /// When a poll is due besides the regular ones, if one is.
    pub fn extra_poll_at(&self) -> Option<Instant> {
        let follower = &self.log.follower;
        let can_read = self.reads_by_key && self.is_synced;
        match follower.poll_cause().is_some() || !can_read && follower.has_values() {
            true => Some(self.rested_at),
            false => self.owed_poll.map(|(_, due)| due),
        }
    }

    pub fn has_changes_to_read(&self) -> bool {
        self.reads_by_key && self.is_synced && self.log.follower.has_values()
    }

    /// Returns why the poll that now begins is needed, unless it is only a cross-check.
    pub fn begin_poll(&mut self) -> Option<PollCause> {
        let cause = self.log.follower.take_all();
        lock(&self.log.read_error).take_if(|_| cause == Some(PollCause::Gap));
        cause.max(self.owed_poll.take().map(|(cause, _)| cause))
    }

    pub fn end_poll(&mut self, cause: Option<PollCause>, outcome: PollOutcome, took: Duration) {
        let now = Instant::now();
        self.is_synced = outcome != PollOutcome::Failed;
        self.is_unsettled = outcome == PollOutcome::Unsettled;
        self.review_at = now;
        if self.is_synced {
            (self.rested_at, self.retry_delay) = (now + took, MIN_RETRY_DELAY);
            return;
        }
        self.rested_at = now + took.max(MIN_RETRY_DELAY);
        let due = now + took.max(self.retry_delay);
        self.owed_poll = Some((cause.unwrap_or(PollCause::Gap), due));
        self.retry_delay = (self.retry_delay * 2).min(FOLLOW_FALLBACK.duration());
    }

    pub async fn read_changes(&mut self, ingest: &Ingest, table: &mut TablePoller) -> Result<()> {
        let (began, values) = (
            ingest.now(),
            self.log.follower.take_values(MAX_VALUES_PER_READ),
        );
        let outcome = table.read_changes(ingest, &values).await;
        self.longest_read = self.longest_read.max(ingest.now() - began);
        match &outcome {
            Ok(ReadOutcome::Stored {
                things,
                newest_time,
                has_remarks,
            }) => {
                (self.things, self.newest_time) = (*things, self.newest_time.max(*newest_time));
                // A poll puts the remarks on the source's page.
                self.is_unsettled |= has_remarks;
                *lock(&self.log.read_error) = None;
                return Ok(());
            }
            Ok(ReadOutcome::NeedsPoll(reason)) => {
                *lock(&self.log.read_error) = Some(reason.clone())
            }
            Err(_) => {}
        }
        self.is_synced = false;
        self.owed_poll = Some((PollCause::LoggedChange, self.rested_at));
        outcome.map(drop)
    }

    /// Tells expectations that the source is up to date, if it is.
    pub async fn heartbeat(&mut self, ingest: &Ingest, table: Option<&TablePoller>) -> Result<()> {
        if self.is_synced && self.review_at <= Instant::now() {
            self.review_at = Instant::now() + REVIEW_INTERVAL;
            let record = ingest.stored_record().await?;
            self.things = record.view_events.unwrap_or(0) as usize;
            self.newest_time = record.health.newest_time;
            if let Some(table) = table
                && !table.matches_store(ingest, &record).await?
            {
                (self.owed_poll).get_or_insert((PollCause::Gap, self.rested_at));
            }
        }
        ingest
            .writer
            .quality
            .observe(QualityObservation::Following {
                source: ingest.source.name().to_owned(),
                is_following: self.log.follower.status() == FollowStatus::Following,
            });
        let began = ingest.now() - std::mem::take(&mut self.longest_read);
        if self.is_up_to_date() {
            ingest.measure(ViewThings::Count(self.things), self.newest_time, began);
        }
        Ok(())
    }

    /// Keeps `stale_after` from taking a database without changes for a silent one.
    pub async fn renew_last_view(&mut self, ingest: &Ingest) -> Result<()> {
        let (now, limit) = (
            ingest.now(),
            ingest.source.stale_after().unwrap_or_default(),
        );
        if !self.is_up_to_date() || (now - self.view_renewed_at) * 3 < limit {
            return Ok(());
        }
        self.view_renewed_at = now;
        (ingest.submit(Submission::of_source(SourceUpdate::View(None)))).await
    }

    fn is_up_to_date(&self) -> bool {
        self.is_synced
            && self.log.follower.status() == FollowStatus::Following
            && self.extra_poll_at().is_none()
    }
}
