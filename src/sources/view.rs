//! The result of a poll or push.

use super::split::StreamView;
use crate::engine::{Digest, EventText, SourceUpdate, ThingUpdate, UpdateKind, ViewSummary};
use crate::model::{Mode, Time};
use crate::xml::Event;
use crate::xml::read::ParsedElement;

const MAX_REMARKS: usize = 10;

/// The events of one poll or push.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    /// One event for each key, in order of first appearance.
    pub events: Vec<ViewEvent>,
    pub refused: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// The source has a backlog, and should be polled again at once.
    pub has_backlog: bool,
    /// The cursor's column has started again, so the source's old keys may come back as new rows.
    /// Such a view has no events.
    pub starts_over: bool,
    /// For SQL and CSV, the [names and paths](crate::model::columns) of its columns and nests, whether or
    /// not any row has a value there. Empty for other kinds.
    pub columns: Vec<String>,
    pub stream: StreamView,
    /// Set if `events` and `refused` are only a part of the view, as from a table that is streamed.
    pub totals: Option<Totals>,
}

/// What a whole view holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub events: usize,
    /// Exceeds `events` if payloads share a key.
    pub payloads: usize,
    pub refused: usize,
    pub newest_time: Option<Time>,
}

impl View {
    /// What the view shows about its source, besides its events.
    pub fn source_updates(&self) -> impl Iterator<Item = SourceUpdate> {
        let is_untimed = !self.events.is_empty() && self.newest_time().is_none();
        let columns =
            (!self.columns.is_empty()).then(|| SourceUpdate::Columns(self.columns.clone()));
        columns
            .into_iter()
            .chain(is_untimed.then_some(SourceUpdate::Untimed))
    }

    pub fn updates(&self, mode: Mode) -> Vec<ThingUpdate<'_>> {
        let mut events: Vec<&ViewEvent> = self.events.iter().collect();
        if mode == Mode::Stream {
            // Feeds list the newest first, but a cancellation must come after what it cancels.
            events.sort_by_key(|published| published.time);
        }
        let events = events.into_iter().map(|published| ThingUpdate {
            key: &published.event.key,
            kind: UpdateKind::Event {
                text: EventText {
                    xml: published.event.xml.as_str().into(),
                    digest: published.digest,
                },
                payload_nodes: published.payload_nodes.as_ref(),
                time: published.time,
                time_is_assumed: published.time_is_assumed,
                stream: self.stream.facts.get(&published.event.key),
            },
        });
        let rejected = self.refused.iter().filter_map(|one| one.key.as_deref());
        let rejected = rejected.map(|key| ThingUpdate {
            key,
            kind: UpdateKind::Rejected,
        });
        events.chain(rejected).collect()
    }

    pub fn newest_time(&self) -> Option<Time> {
        let own = self.events.iter().filter_map(|one| one.time).max();
        own.max(self.totals.and_then(|totals| totals.newest_time))
    }

    /// About how many bytes the events take.
    pub fn size(&self) -> usize {
        let texts = self.events.iter().map(|one| one.event.xml.len());
        let payloads = self
            .events
            .iter()
            .filter_map(|one| one.payload_nodes.as_ref());
        texts.sum::<usize>() + ParsedElement::shared_size(payloads)
    }

    pub fn event_count(&self) -> usize {
        self.totals.map_or(self.events.len(), |all| all.events)
    }

    pub fn refused_count(&self) -> usize {
        self.totals.map_or(self.refused.len(), |all| all.refused)
    }

    pub fn summary(&self) -> ViewSummary {
        let mut reasons = self.refused.iter().map(|rejected| &rejected.reason);
        let remarks = self
            .warnings
            .iter()
            .chain(reasons.clone())
            .take(MAX_REMARKS);
        let has_keys = self.event_count() > 0 || self.refused.iter().any(|one| one.key.is_some());
        ViewSummary {
            events: self.event_count(),
            rejected: self.refused_count(),
            remarks: Vec::from_iter(remarks.map(String::as_str)).join("\n"),
            unreadable: reasons.next().filter(|_| !has_keys).cloned(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ViewEvent {
    pub event: Event,
    pub digest: Digest,
    /// The nodes of the event's payload, if it has only one and its document was kept.
    pub payload_nodes: Option<ParsedElement>,
    /// The newest `time` among the event's payloads, clamped to the present.
    pub time: Option<Time>,
    /// `time` is the present, because the payload's time was unreadable or in the future.
    pub time_is_assumed: bool,
}

/// Leaves out `payload_nodes`, which only repeats what the event's text says.
impl PartialEq for ViewEvent {
    fn eq(&self, other: &Self) -> bool {
        let rest = |one: &Self| (one.digest, one.time, one.time_is_assumed);
        self.event == other.event && rest(self) == rest(other)
    }
}

/// A payload or event that was left out of an otherwise good view.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub key: Option<String>,
    pub reason: String,
}
