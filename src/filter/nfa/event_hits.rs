//! Finds the hits of several events: in the cache, or by runs of the NFA that take turns.

use super::hit_cache::HitCache;
use super::run::Runner;
use super::skeleton::{NodeKey, Skeleton, hash_of};
use super::state_hits::StateHits;
use super::states::Nfa;
use crate::xml::Document;

/// One event's nodes and hits, and the buffers for finding them.
#[derive(Default)]
pub(crate) struct EventHits {
    skeleton: Skeleton,
    shape_hash: u64,
    /// The index in the cache. Without one, the hits are in `computed`.
    cached: Option<usize>,
    computed: StateHits,
    runner: Runner,
}

impl EventHits {
    /// Reads an event. Unless its hits are cached, they are known after [`run_all`](Self::run_all).
    pub fn start(&mut self, document: &Document, nfa: &Nfa, cache: &HitCache) {
        self.skeleton.read(document, &nfa.names);
        let shape = &self.skeleton.shape;
        self.shape_hash = hash_of(shape);
        self.cached = cache.find(nfa, shape, self.shape_hash);
        if self.cached.is_none() {
            self.runner.start(nfa, shape);
        }
    }

    /// While one run follows its edges, those of the others arrive from memory.
    pub fn run_all(events: &mut [Self], nfa: &Nfa) {
        let is_uncached = |event: &&mut Self| event.cached.is_none();
        let mut has_edges = true;
        while has_edges {
            has_edges = false;
            for event in events.iter_mut().filter(is_uncached) {
                has_edges |= event.runner.advance(nfa, &event.skeleton.shape);
            }
        }
        for event in events.iter_mut().filter(is_uncached) {
            (event.computed).collect(nfa, &event.skeleton.shape, &mut event.runner);
        }
    }

    /// Indexed by [`NodeIndex`](super::NodeIndex).
    pub fn nodes(&self) -> &[NodeKey] {
        &self.skeleton.nodes
    }

    pub fn state_hits<'a>(&'a self, cache: &'a HitCache) -> &'a StateHits {
        self.cached.map_or(&self.computed, |index| &cache[index])
    }

    /// Offers the hits to the cache. That may evict another event's, so it comes after all searches.
    pub fn finish(&mut self, cache: &mut HitCache) {
        if self.cached.is_none() {
            cache.insert_if_seen_before(self.shape_hash, &mut self.computed);
        }
    }
}
