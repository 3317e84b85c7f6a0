//! Caches the NFA's hits by event shape. Most sources send a few shapes with changing values, so
//! this skips most runs of the NFA, as a lazy DFA would, in bounded memory.

use std::ops::Index;

use foldhash::{HashMap, HashSet};

use super::skeleton::ShapeNode;
use super::state_hits::StateHits;
use super::states::Nfa;

const MAX_ENTRIES: usize = 256;
/// A result with more nodes and hits than this is not kept.
const MAX_ENTRY_SIZE: usize = 4096;
const MAX_SEEN_HASHES: usize = 1024;

#[derive(Default)]
pub(crate) struct ShapeCache {
    /// Each with the hash of its shape.
    entries: Vec<(u64, StateHits)>,
    /// Indexes into `entries`.
    by_hash: HashMap<u64, usize>,
    /// The entry that the next new shape replaces.
    oldest: usize,
    /// The hashes of recent shapes that were not cached. Only one that comes again is kept, because storing
    /// every new shape would push the NFA out of the CPU's caches.
    seen_hashes: HashSet<u64>,
}

impl ShapeCache {
    /// The index of the hits for a shape, which is valid until the next insertion.
    pub fn find(&self, nfa: &Nfa, shape: &[ShapeNode], hash: u64) -> Option<usize> {
        let index = *self.by_hash.get(&hash)?;
        self[index].fits_shape(nfa, shape).then_some(index)
    }

    /// For the hits of a shape that was not found. `state_hits` is left as a buffer to reuse.
    pub fn insert_if_seen_before(&mut self, hash: u64, state_hits: &mut StateHits) {
        if state_hits.size() > MAX_ENTRY_SIZE {
            *state_hits = StateHits::default();
            return;
        }
        if self.seen_hashes.len() == MAX_SEEN_HASHES {
            self.seen_hashes.clear();
        }
        if !self.seen_hashes.insert(hash) {
            let index = self.index_for(hash);
            std::mem::swap(&mut self.entries[index].1, state_hits);
        }
    }

    fn index_for(&mut self, hash: u64) -> usize {
        self.by_hash.get(&hash).copied().unwrap_or_else(|| {
            let index = self.oldest;
            self.oldest = (index + 1) % MAX_ENTRIES;
            match self.entries.get_mut(index) {
                Some((replaced, _)) => _ = self.by_hash.remove(&std::mem::replace(replaced, hash)),
                None => self.entries.push((hash, StateHits::default())),
            }
            self.by_hash.insert(hash, index);
            index
        })
    }
}

impl Index<usize> for ShapeCache {
    type Output = StateHits;

    fn index(&self, index: usize) -> &StateHits {
        &self.entries[index].1
    }
}
