//! The per-thread memory of matching.

use super::collections::{LargeSet, SmallSet};
use super::nfa::{HitCache, Skeleton};
use super::search::{SearchResults, Workspace};

/// Buffers and caches for matching. Each thread keeps its own, and may use it with any automaton.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(super) skeleton: Skeleton,
    pub(super) hit_cache: HitCache,
    pub(super) small: Workspace<SmallSet>,
    pub(super) large: Workspace<LargeSet>,
    pub(super) results: SearchResults,
    pub(super) matched: Vec<u64>,
    pub(super) over_budget: Vec<u64>,
}

/// The result of matching one event. Each list has an ID at most once, in no particular order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matches<'a> {
    /// The subscriptions that the event matches.
    pub matched: &'a [u64],
    /// The subscriptions left undecided, because they ran out of steps on this event.
    pub over_budget: &'a [u64],
}
