//! The engine's input: what sources report, and what background jobs ask to have checked again.

use std::borrow::Cow;

use sha2::{Digest as _, Sha256};

use super::source::SourceUpdate;
use super::stream::StreamFacts;
use crate::model::{Id, Span, Time};
use crate::xml::read::ParsedElement;

/// A thing's event type and key.
pub(crate) type ThingId<'a> = (&'a str, &'a str);

/// A hash of an event's XML. Events with equal digests are taken to be equal.
pub(crate) type Digest = i64;

/// Digests are stored, so this function must give the same result in every release.
pub(crate) fn digest(text: &str) -> Digest {
    let hash = Sha256::digest(text);
    i64::from_le_bytes(std::array::from_fn(|position| hash[position]))
}

/// An event's XML with its digest.
#[derive(Clone, Debug)]
pub(crate) struct EventText<'a> {
    pub xml: Cow<'a, str>,
    pub digest: Digest,
}

impl<'a> EventText<'a> {
    pub fn new(xml: impl Into<Cow<'a, str>>) -> Self {
        let xml = xml.into();
        Self {
            digest: digest(&xml),
            xml,
        }
    }

    pub fn borrowed(&self) -> EventText<'_> {
        EventText {
            xml: Cow::Borrowed(&self.xml),
            digest: self.digest,
        }
    }

    pub fn to_static(&self) -> EventText<'static> {
        EventText {
            xml: Cow::Owned(self.xml.to_string()),
            digest: self.digest,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Update<'a> {
    /// News about a source itself, such as a failed poll.
    Source(&'a IngestOptions, &'a SourceUpdate),
    /// What a source says about one thing.
    Thing(&'a IngestOptions, &'a ThingUpdate<'a>),
    /// A stored thing is checked again, though no source has said anything new about it.
    Recheck(&'a StoredThing, Recheck),
}

impl<'a> Update<'a> {
    pub fn rechecks(things: &'a [StoredThing], reason: Recheck) -> Vec<Self> {
        things
            .iter()
            .map(|one| Self::Recheck(one, reason))
            .collect()
    }
}

#[derive(Clone)]
pub(crate) struct ThingUpdate<'a> {
    pub key: &'a str,
    pub kind: UpdateKind<'a>,
}

#[derive(Clone)]
pub(crate) enum UpdateKind<'a> {
    Event {
        text: EventText<'a>,
        /// The nodes of the event's only payload, if they are known from its view.
        payload_nodes: Option<&'a ParsedElement>,
        time: Option<Time>,
        /// The event's own time was unreadable or in the future, so `time` is when it was read.
        time_is_assumed: bool,
        /// `None` for an event that is news if its key is.
        stream: Option<&'a StreamFacts>,
    },
    /// The view listed the thing, but its payload was rejected. The thing still exists.
    Rejected,
    /// A successful poll did not list the thing.
    Missed,
    /// The thing is removed, unless the source has reported it since this time.
    Expired(Time),
    /// The source has deleted the thing, or has itself been deleted.
    Removed,
    /// The source's health has changed, so another source may have to lead the thing.
    Failover,
}

impl<'a> ThingUpdate<'a> {
    /// An event that has no time of its own.
    pub fn event(key: &'a str, xml: impl Into<Cow<'a, str>>) -> Self {
        let kind = UpdateKind::Event {
            text: EventText::new(xml),
            payload_nodes: None,
            time: None,
            time_is_assumed: false,
            stream: None,
        };
        Self { key, kind }
    }

    pub fn stream_facts(&self) -> Option<&'a StreamFacts> {
        match self.kind {
            UpdateKind::Event { stream, .. } => stream,
            _ => None,
        }
    }

    pub fn for_each_key(keys: &'a [String], kind: UpdateKind<'a>) -> Vec<Self> {
        let update = |key: &'a String| Self {
            key,
            kind: kind.clone(),
        };
        keys.iter().map(update).collect()
    }
}

/// Which source a run of updates comes from, and its settings for them.
#[derive(Clone)]
pub(crate) struct IngestOptions {
    pub source: Id,
    pub event_type: String,
    /// How many missed polls in a row remove a thing.
    pub gone_after: i64,
    /// How far an unchanged thing's `seen_at` may lag, which saves writing it at every poll.
    pub last_seen_resolution: Span,
    pub stale_after: Option<Span>,
    /// The events are a poll's, so a thing that keeps coming with older times had its clock set back.
    pub follows_clock_changes: bool,
    /// The events were read because a database's log named them, so even one with an older time counts.
    pub accepts_older: bool,
    /// A lost column is back, so subscriptions that ignored its things must see unchanged ones too.
    pub rechecks_unchanged: bool,
    /// The first view of a polled stream is stored without notifying anyone.
    pub is_baseline: bool,
    /// When the poll or push began. The latency of an event without a time counts from here.
    pub began: Option<Time>,
}

impl IngestOptions {
    pub fn new(source: Id, event_type: &str) -> Self {
        Self {
            source,
            event_type: event_type.to_owned(),
            gone_after: i64::MAX,
            last_seen_resolution: super::replica::last_seen_resolution(None),
            stale_after: None,
            follows_clock_changes: false,
            accepts_older: false,
            rechecks_unchanged: false,
            is_baseline: false,
            began: None,
        }
    }
}

/// A thing with its current event, read before the write lock was taken.
pub(crate) struct StoredThing {
    /// The ID of its leading replica; 0 if the thing is gone.
    pub id: Id,
    pub event_type: String,
    pub key: String,
    /// `None` if the thing is gone, and only an incident remains.
    pub event: Option<EventText<'static>>,
}

/// Why a stored thing is checked again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recheck {
    /// Subscriptions up to this version are new or edited, and have not been matched against it.
    CatchUp(Id),
    /// Time has passed, which can change the result of subscriptions that use `now()` or `ago()`.
    Clock,
    /// A timer of one of its incidents is due.
    Timer,
}
