//! What decides whether an event of a stream is news, besides its key being new.

use crate::model::{Id, Span, Time};

/// Caches and clocks make an entry appear later than its date says.
const BASELINE_MARGIN: Span = Span::hours(1);

/// What a source has read from one event of a stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StreamFacts {
    /// If false, its arrival is told only to those who heard of the events that it follows.
    pub is_news: bool,
    /// It is an entry of a feed, so an edit is news only to those whom it newly matches.
    pub is_entry: bool,
    /// What other events call it. Set for each event that has `until`, or that may be superseded.
    pub name: Option<String>,
    /// The names of the events that it updates or cancels.
    pub supersedes: Vec<String>,
    /// When it was issued. It supersedes no later event.
    pub sent: Option<Time>,
    /// When it stops being current.
    pub until: Option<Time>,
}

impl StreamFacts {
    /// Whether it is told even where older events are not: in a baseline, and to a new subscription.
    pub fn is_current(&self, now: Time) -> bool {
        self.is_news && self.until > Some(now)
    }

    /// The records to store for the event with this key.
    pub fn names(&self, source: Id, key: &str) -> impl Iterator<Item = EventName> {
        let own = self.name.iter().map(|name| (name, false));
        let superseded = self.supersedes.iter().map(|name| (name, true));
        own.chain(superseded)
            .map(move |(name, supersedes)| EventName {
                source,
                key: key.to_owned(),
                name: name.clone(),
                own_name: self.name.clone().unwrap_or_default(),
                supersedes,
                sent: self.sent,
                until: self.until.filter(|_| !supersedes),
            })
    }
}

/// A name that a stored event has, or that it supersedes. These records link an update to its
/// original, whichever of them arrives first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EventName {
    pub source: Id,
    pub key: String,
    pub name: String,
    /// The name of the event with `key`. It is `name` unless the event supersedes that.
    pub own_name: String,
    pub supersedes: bool,
    pub sent: Option<Time>,
    pub until: Option<Time>,
}

impl EventName {
    /// Whether this record's event supersedes that of `other`, which has the same name.
    pub fn replaces(&self, other: &Self) -> bool {
        let is_older = self.sent.is_some() && self.sent < other.sent;
        self.supersedes && !other.supersedes && self.key != other.key && !is_older
    }
}

/// Whether a feed's entry with this date is from before the source's baseline.
pub(crate) fn predates_baseline(date: Time, baseline_at: Time) -> bool {
    let day = Span::days(1);
    // A date without a time of day is read as midnight in UTC, and lasts until the day ends in the
    // last zone.
    let is_whole_day = date.0 % day.0 == 0;
    date + if is_whole_day {
        Span::hours(36)
    } else {
        BASELINE_MARGIN
    } < baseline_at
}
