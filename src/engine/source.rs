//! What is stored about a source between its views, and the rules for its polls.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::health::{Health, Status};
use super::replica::expired_before;
use crate::model::columns::{self, LostColumn};
use crate::model::{Id, Mode, Span, Time};
use crate::qoi;

/// The `retire_at` of a source that an admin has deleted. Its things go at once.
pub(crate) const DELETED: Time = Time(0);

/// How long the things of a source that has left the configuration are kept. A renamed source
/// takes them over in that time, so that they are not reported as gone.
pub(crate) const RETIREMENT_GRACE: Span = Span::minutes(5);

/// A poll that loses a third or more of its things, and at least this many, is suspect.
const MIN_MASS_LOSS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SourceRecord {
    pub id: Id,
    pub name: String,
    pub event_type: String,
    pub mode: Mode,
    /// Its place in the configuration; -1 for a source of Pathbell's own events.
    pub rank: i64,
    /// The store finds its things by their keys alone. False for the first source of each type.
    pub indexed_by_key: bool,
    /// The expectation controller has chosen it to lead its type.
    pub preferred: bool,
    pub quality: Option<qoi::SourceQualityState>,
    pub blind_after: Span,
    /// How long its things' earlier events are kept.
    pub history: Option<Span>,
    /// A hash of the settings that decide what its events look like.
    pub shape: i64,
    /// Set once the source is no longer configured. Its things are removed at that time.
    pub retire_at: Option<Time>,
    pub health: Health,
    /// Where the next poll resumes, as JSON.
    pub checkpoint: Option<String>,
    /// The number of events in the last view that was stored whole; `None` before the first.
    pub view_events: Option<i64>,
    /// When a stream took its baseline.
    pub baseline_at: Option<Time>,
    pub view_refused: i64,
    /// That view's warnings and the reasons for its rejected payloads, one per line.
    pub view_remarks: String,
    pub polled_at: Option<Time>,
    pub poll_took: Option<Span>,
    /// The [names and paths](columns) of the columns that a source has had.
    /// A lost one has the time when it was first missed.
    pub columns: BTreeMap<String, Option<Time>>,
    /// Since when every poll has lacked a large part of the stored things.
    pub mass_loss_since: Option<Time>,
    /// How many events were dropped in all, for being older than the stored ones.
    pub outdated_events: i64,
}

/// News about a source itself.
pub(crate) enum SourceUpdate {
    /// The source is in the configuration of a service that is starting.
    Registered {
        blind_after: Span,
    },
    /// A node begins to read the source, with settings that have this hash.
    Started {
        shape: i64,
        follows_cursor: bool,
    },
    Polled {
        at: Time,
        took: Option<Span>,
    },
    /// A good view has arrived, whose newest event has this time.
    View(Option<Time>),
    /// The same from one of several partitions. It does not end the failure of another.
    PartitionView(Option<Time>),
    Failed(String),
    /// Every partition can be read again.
    PartitionsReadable,
    /// Time has passed without a view.
    Idle,
    /// All events of a view are stored.
    ViewStored(ViewSummary),
    Checkpoint(Option<String>),
    /// The columns of a SQL source's result.
    Columns(Vec<String>),
    /// No subscription reads this lost column.
    ForgetColumn(String),
    /// The source's events have no times, for example because `time` was removed.
    Untimed,
    /// How a poll that lists all things compares with the stored ones.
    Compared {
        is_mass_loss: bool,
    },
}

#[derive(Clone, Default)]
pub(crate) struct ViewSummary {
    pub events: usize,
    pub rejected: usize,
    pub remarks: String,
    /// Why the first payload was rejected, if not even the key of any payload could be read.
    pub unreadable: Option<String>,
}

impl SourceRecord {
    /// Whether its events are Pathbell's own, such as the health of sources.
    pub fn is_builtin(&self) -> bool {
        self.rank < 0
    }

    /// Whether an admin has set the source up, and has not removed it since.
    pub fn is_configured(&self) -> bool {
        !self.is_builtin() && self.retire_at.is_none()
    }

    /// Among healthy sources, the lowest leads.
    pub fn precedence(&self) -> i64 {
        if self.preferred { i64::MIN } else { self.rank }
    }

    pub fn is_healthy(&self) -> bool {
        self.health.status == Status::Ok && self.retire_at.is_none()
    }

    /// Whether subscriptions that use `now()` are matched against its things as time passes. During
    /// an outage the things only seem to age, so their incidents stay as they are.
    pub fn rechecks_time_dependent(&self) -> bool {
        self.mode == Mode::State && self.is_healthy()
    }

    /// Whether its next view is a stream's baseline.
    pub fn awaits_baseline(&self) -> bool {
        self.mode == Mode::Stream && self.view_events.is_none()
    }

    fn tracked_columns(&self, is_lost: bool) -> impl Iterator<Item = &String> {
        (self.columns.iter())
            .filter_map(move |(text, lost_at)| (lost_at.is_some() == is_lost).then_some(text))
    }

    pub fn lost_columns(&self) -> Vec<LostColumn> {
        LostColumn::all(self.tracked_columns(true), self.tracked_columns(false))
    }

    /// When a column of this name was last found missing.
    pub fn column_lost_at(&self, name: &str) -> Option<Time> {
        let of_name = (self.columns.iter()).filter(|(text, _)| columns::name(text) == name);
        of_name.filter_map(|(_, lost_at)| *lost_at).max()
    }

    /// The columns that the last result had, and that one with the `new` names and paths lacks.
    pub fn columns_missing_from(&self, new: &[String]) -> Vec<LostColumn> {
        let kept = BTreeSet::from_iter(new);
        let is_missing = |text: &&String| !kept.is_empty() && !kept.contains(text);
        LostColumn::all(self.tracked_columns(false).filter(is_missing), new.iter())
    }

    pub fn regains_column(&self, new: &[String]) -> bool {
        self.tracked_columns(true).any(|text| new.contains(text))
    }

    /// Whether a poll has lost so many things that it may have read a half-loaded table.
    pub fn is_mass_loss(&self, listed: usize, missed: usize) -> bool {
        self.mode == Mode::State && missed >= MIN_MASS_LOSS && missed * 3 >= listed + missed
    }

    /// The time from which the things of a mass loss count as gone.
    pub fn mass_loss_ends(&self, now: Time) -> Time {
        self.mass_loss_since.unwrap_or(now) + self.blind_after
    }

    pub fn apply(&mut self, update: &SourceUpdate, stale_after: Option<Span>, now: Time) {
        let health = &mut self.health;
        match update {
            SourceUpdate::Registered { blind_after } => self.blind_after = *blind_after,
            SourceUpdate::Started {
                shape,
                follows_cursor,
            } => {
                // If `split` or `key` changed, take a new baseline; otherwise every old entry would
                // notify. A cursor already leaves old rows out.
                let has_changed = std::mem::replace(&mut self.shape, *shape) != *shape;
                health.newest_time.take_if(|_| has_changed);
                if has_changed && self.mode == Mode::Stream && !follows_cursor {
                    (self.view_events, self.baseline_at) = (None, None);
                }
                // A deletion stands, even if the starting node has not learned of it yet.
                self.retire_at.take_if(|at| *at != DELETED);
            }
            SourceUpdate::Polled { at, took } => {
                (self.polled_at, self.poll_took) = (Some(*at), *took)
            }
            SourceUpdate::PartitionView(newest) if health.status == Status::Failing => {
                health.record_view(*newest, now)
            }
            SourceUpdate::View(newest) | SourceUpdate::PartitionView(newest) => {
                health.record_view(*newest, now);
                health.check_view(stale_after, now);
            }
            SourceUpdate::Failed(error) => health.fail(error.clone(), now),
            SourceUpdate::PartitionsReadable => health.end_failure(now),
            SourceUpdate::Idle => health.check_idle(stale_after, now),
            SourceUpdate::ViewStored(view) => {
                if self.awaits_baseline() {
                    self.baseline_at = Some(now);
                }
                self.view_events = Some(view.events as i64);
                self.view_refused = view.rejected as i64;
                self.view_remarks.clone_from(&view.remarks);
            }
            SourceUpdate::Columns(names) => {
                for lost_at in self.columns.values_mut() {
                    lost_at.get_or_insert(now);
                }
                self.columns
                    .extend(names.iter().map(|name| (name.clone(), None)));
            }
            SourceUpdate::ForgetColumn(name) => self
                .columns
                .retain(|one, lost_at| lost_at.is_none() || columns::name(one) != name),
            SourceUpdate::Untimed => health.newest_time = None,
            SourceUpdate::Compared { is_mass_loss } => {
                self.mass_loss_since = is_mass_loss.then(|| self.mass_loss_since.unwrap_or(now));
            }
            SourceUpdate::Checkpoint(checkpoint) => self.checkpoint.clone_from(checkpoint),
        }
    }

    /// Fails for a polled view that would wrongly make every thing gone, such as that of a table
    /// which is being reloaded.
    pub fn check_whole_view(&self, view: &ViewSummary, allow_empty: bool) -> Result<(), String> {
        if let Some(reason) = &view.unreadable {
            return Err(format!("every record was refused: {reason}"));
        }
        let had_events = self.view_events.unwrap_or(0) > 0;
        if view.events + view.rejected == 0 && had_events && !allow_empty {
            let advice = "an admin can allow empty results in the source's settings (allow_empty)";
            return Err(format!(
                "the result is empty, and the last was not; {advice}"
            ));
        }
        Ok(())
    }

    /// Which stored things a successful poll can have missed, by their count of misses so far.
    /// Without a new view, the last view still holds.
    pub fn miss_counts_to_check(&self, has_view: bool) -> Option<Range<i64>> {
        match (self.mode, has_view) {
            _ if self.health.status != Status::Ok => None,
            (Mode::State, true) => Some(0..i64::MAX),
            (Mode::State, false) => Some(1..i64::MAX),
            // A key that has left a stream is marked once, and then left to expire.
            (Mode::Stream, true) => Some(0..1),
            (Mode::Stream, false) => None,
        }
    }

    /// Which things have outlived `lifetime`: those with a count of misses in the range that were
    /// last seen before the time. `read_until` is the time up to which all updates are stored.
    pub fn expired(
        &self,
        lifetime: Span,
        has_whole_views: bool,
        listening_since: Time,
        read_until: Time,
    ) -> Option<(Range<i64>, Time)> {
        let (absent_since, min_misses) = match self.mode {
            _ if self.health.status != Status::Ok => return None,
            Mode::State => (self.health.since.max(listening_since), 0),
            // Frequent restarts must not keep a stream's old keys for ever.
            Mode::Stream => (Time::default(), i64::from(has_whole_views)),
        };
        let before = expired_before(lifetime, absent_since, read_until)?;
        Some((min_misses..i64::MAX, before))
    }
}
