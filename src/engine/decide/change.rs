//! A change of a thing, as subscribers can see it.

use crate::engine::snapshot::StoredEvent;
use crate::engine::update::{EventText, Recheck, ThingId};
use crate::model::Time;

pub(super) struct Change<'a> {
    pub thing: ThingId<'a>,
    pub cause: Cause,
    /// `None` if the thing is already gone, so that only its incidents still have an event.
    pub event: Option<EventRef<'a>>,
    /// The thing's event before this change, if the change replaces one.
    pub previous: Option<EventRef<'a>>,
    /// When a new event happened: its own time, or else the start of its poll or push.
    pub origin: Option<Time>,
    /// The columns that the event's source has lost.
    pub lost_columns: Vec<String>,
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
            origin: None,
            lost_columns: Vec::new(),
        }
    }
}
