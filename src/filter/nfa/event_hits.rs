//! Finds the hits of several events: in a cache, or by runs of the NFA that take turns.

use super::outline_cache::OutlineCache;
use super::run::Runner;
use super::shape_cache::ShapeCache;
use super::skeleton::{NodeKey, Skeleton, hash_of};
use super::state_hits::StateHits;
use super::states::Nfa;
use crate::xml::Document;

/// In the order in which they are tried.
#[derive(Default)]
pub(crate) struct HitCaches {
    by_outline: OutlineCache,
    by_shape: ShapeCache,
}

/// Where an event's hits are. A cache's variant has the index in that cache.
#[derive(Clone, Copy, Default, PartialEq)]
enum Origin {
    OutlineCache(usize),
    ShapeCache(usize),
    #[default]
    Computed,
}

/// One event's nodes and hits, and the buffers for finding them.
#[derive(Default)]
pub(crate) struct EventHits {
    origin: Origin,
    /// Not read for an event that the outline cache has.
    skeleton: Skeleton,
    shape_hash: u64,
    computed: StateHits,
    runner: Runner,
}

impl EventHits {
    /// Reads an event. Unless its hits are cached, they are known after [`run_all`](Self::run_all).
    pub fn start(&mut self, document: &Document, nfa: &Nfa, caches: &mut HitCaches) {
        if let Some(index) = caches.by_outline.find(nfa, document) {
            self.origin = Origin::OutlineCache(index);
            return;
        }
        self.skeleton.read(document, &nfa.names);
        let shape = &self.skeleton.shape;
        self.shape_hash = hash_of(shape);
        let cached = caches.by_shape.find(nfa, shape, self.shape_hash);
        self.origin = cached.map_or(Origin::Computed, Origin::ShapeCache);
        if cached.is_none() {
            self.runner.start(nfa, shape);
        }
    }

    /// While one run follows its edges, those of the others arrive from memory.
    pub fn run_all(events: &mut [Self], nfa: &Nfa) {
        let is_uncached = |event: &&mut Self| event.origin == Origin::Computed;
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

    /// The event's nodes, indexed by [`NodeIndex`](super::NodeIndex), and its hits.
    pub fn nodes_and_hits<'a>(&'a self, caches: &'a HitCaches) -> (&'a [NodeKey], &'a StateHits) {
        match self.origin {
            Origin::OutlineCache(index) => {
                let slot = &caches.by_outline[index];
                (&slot.nodes, &slot.state_hits)
            }
            Origin::ShapeCache(index) => (&self.skeleton.nodes, &caches.by_shape[index]),
            Origin::Computed => (&self.skeleton.nodes, &self.computed),
        }
    }

    /// Offers the hits to the caches. That may evict an event's, so it comes after all searches.
    pub fn cache_all(events: &mut [Self], documents: &[Document], caches: &mut HitCaches) {
        // These hits are copied out of the shape cache, so they go before anything replaces them.
        for (event, document) in events.iter().zip(documents) {
            if let Origin::ShapeCache(index) = event.origin {
                let state_hits = &caches.by_shape[index];
                (caches.by_outline).offer(document, &event.skeleton.nodes, state_hits);
            }
        }
        for event in events
            .iter_mut()
            .filter(|one| one.origin == Origin::Computed)
        {
            (caches.by_shape).insert_if_seen_before(event.shape_hash, &mut event.computed);
        }
    }
}
