//! Things' earlier events: what is added to their history, and what `ago()` reads from it.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::source::SourceRecord;
use super::update::{Digest, EventText, ThingId};
use crate::model::{Id, Span, Time};
use crate::xpath::Moment;

/// The event that becomes a thing's current one. Empty XML says that it has none.
pub(crate) struct HistoryEntry<'a> {
    pub id: Id,
    pub source: Id,
    pub thing: ThingId<'a>,
    pub xml: Cow<'a, str>,
}

/// A stored [`HistoryEntry`], with the time at which its event became current.
#[derive(Clone, Debug)]
pub(crate) struct PastEvent {
    pub id: Id,
    pub at: Time,
    pub event_type: String,
    pub key: String,
    pub xml: String,
}

/// An entry's place in the order of a history.
pub(crate) type HistoryCursor = (Time, Id);

impl PastEvent {
    pub const NEWEST: HistoryCursor = (Time(i64::MAX), Id::LAST);

    pub fn cursor(&self) -> HistoryCursor {
        (self.at, self.id)
    }
}

/// By a present event and a duration: its thing's event that long ago, if there was one.
pub(crate) type EarlierEvents = HashMap<(Digest, Span), Option<EventText<'static>>>;

/// The same keys, each with the thing's type and key.
pub(crate) type WantedEarlierEvents = HashMap<(Digest, Span), (String, String)>;

/// Why a source's history does not reach back to these moments, if it does not.
pub(crate) fn missing_history(source: &SourceRecord, moments: &[Moment]) -> Option<String> {
    let needed = moments.iter().filter_map(|moment| moment.span()).max()?;
    let kept = match source.history {
        Some(history) if history >= needed => return None,
        Some(history) => format!("only {history} of history"),
        None => "no history".to_owned(),
    };
    Some(format!(
        "it looks back {needed}, but the source {} keeps {kept}",
        source.name
    ))
}
