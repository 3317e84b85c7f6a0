//! A change of a thing, as subscribers can see it.

use smallvec::SmallVec;

use crate::engine::rule::Rule;
use crate::engine::snapshot::StoredEvent;
use crate::engine::update::{Digest, EventText, Recheck, ThingId};
use crate::model::columns::LostColumn;
use crate::model::{Id, Time};

pub(super) struct Change<'a> {
    pub thing: ThingId<'a>,
    pub cause: Cause,
    /// `None` if the thing is already gone, so that only its incidents still have an event.
    pub event: Option<EventRef<'a>>,
    /// The thing's event before this change, if the change replaces one.
    pub previous: Option<EventRef<'a>>,
    pub previous_digest: Option<Digest>,
    /// When a new event happened: its own time, or else the start of its poll or push.
    pub origin: Option<Time>,
    /// The columns that the event's source has lost.
    pub lost_columns: Vec<LostColumn>,
    pub reporters: Reporters<'a>,
    pub stream: StreamChange<'a>,
}

/// The names of the sources that report a thing, for subscriptions that are limited to some.
#[derive(Clone, Default)]
pub(super) struct Reporters<'a> {
    /// Empty if the thing is gone.
    pub names: SmallVec<[&'a str; 2]>,
    /// Set if the change is another source's than this one, which leads the thing. It then concerns
    /// only the subscriptions that can't see the leader.
    pub unchanged_leader: Option<&'a str>,
}

impl Reporters<'_> {
    pub fn include_one_of(&self, rule: &Rule) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| rule.covers_source(name))
    }

    pub fn are_unchanged_for(&self, rule: &Rule) -> bool {
        self.unchanged_leader
            .is_some_and(|leader| rule.covers_source(leader))
    }
}

/// What else is known where the cause is [`Cause::Stream`].
#[derive(Default)]
pub(super) struct StreamChange<'a> {
    /// It is told only to those who heard of the events that it follows.
    pub is_stale: bool,
    /// It has an `until` that has not passed.
    pub is_current: bool,
    /// The keys of the stored events that it supersedes.
    pub follows: Vec<&'a str>,
    /// For a feed's entry that was edited: its event before.
    pub edited_from: Option<EventRef<'a>>,
    /// The event is a stored one, for the subscriptions up to this version that are catching up.
    pub catch_up: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The event is the thing's new state.
    State,
    /// The event is new in a stream.
    Stream,
    /// No source reports the thing any more. The event is its last.
    Gone,
    /// The event is a `<Gone>`. Each one notifies, even for a repeated key.
    GoneEvent,
    /// A stream's key has expired, so it will notify again if it comes back.
    KeyExpired,
    Recheck(Recheck),
}

/// An event whose XML is loaded only if a rule needs it.
#[derive(Clone)]
pub(super) enum EventRef<'a> {
    Text(EventText<'a>),
    Stored(StoredEvent),
}

impl<'a> From<EventText<'a>> for EventRef<'a> {
    fn from(text: EventText<'a>) -> Self {
        Self::Text(text)
    }
}

impl<'a> Change<'a> {
    pub fn new(thing: ThingId<'a>, cause: Cause, event: impl Into<EventRef<'a>>) -> Self {
        Self {
            thing,
            cause,
            event: Some(event.into()),
            previous: None,
            previous_digest: None,
            origin: None,
            lost_columns: Vec::new(),
            reporters: Reporters::default(),
            stream: StreamChange::default(),
        }
    }
}
