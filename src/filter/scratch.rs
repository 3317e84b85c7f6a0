//! The per-thread memory of matching.

use super::collections::{LargeSet, SmallSet};
use super::nfa::{EventHits, HitCaches};
use super::search::{SearchResults, Workspace};

/// How many events are best matched together. In a large filter, each is worked on while the others
/// wait for memory.
pub(crate) const EVENTS_AT_ONCE: usize = 4;

/// Buffers and caches for matching. Each thread keeps its own, and may use it with any automaton.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(super) hit_caches: HitCaches,
    /// This list and the next have an item for each of the events that are matched together.
    pub(super) hits: Vec<EventHits>,
    pub(super) searches: Vec<SearchScratch>,
}

#[derive(Default)]
pub(super) struct SearchScratch {
    pub small: Workspace<SmallSet>,
    pub large: Workspace<LargeSet>,
    pub results: SearchResults,
    pub matched: Vec<u64>,
    pub over_budget: Vec<u64>,
}

impl SearchScratch {
    pub fn matches(&self) -> Matches<'_> {
        Matches {
            matched: &self.matched,
            over_budget: &self.over_budget,
        }
    }
}

/// The result of matching one event. Each list has an ID at most once, in no particular order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matches<'a> {
    /// The subscriptions that the event matches.
    pub matched: &'a [u64],
    /// The subscriptions left undecided, because they ran out of steps on this event.
    pub over_budget: &'a [u64],
}
