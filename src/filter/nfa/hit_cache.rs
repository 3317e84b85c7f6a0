//! Caches the NFA's hits by event shape. Most sources send a few shapes with changing values, so
//! this skips most runs of the NFA, as a lazy DFA would, in bounded memory.

use std::hash::BuildHasher;

use foldhash::HashMap;

use super::run::Runner;
use super::skeleton::ShapeNode;
use super::state_hits::StateHits;
use super::states::Nfa;

pub(crate) const HIT_CACHE_SIZE: usize = 256;
/// A result with more nodes and hits than this is dropped at the next lookup.
const MAX_ENTRY_SIZE: usize = 4096;

#[derive(Default)]
struct CacheEntry {
    state_hits: StateHits,
    /// The entry's key in `by_hash`, once it has been used.
    hash: Option<u64>,
    nfa_version: u64,
    /// Distinguishes the entry from earlier ones in the same slot. 0 if it is empty.
    serial: u64,
}

/// Refers to a cache entry until that is replaced.
#[derive(Clone, Copy)]
pub(crate) struct CacheHandle {
    index: usize,
    serial: u64,
}

pub(crate) struct CacheLookup {
    pub handle: CacheHandle,
    /// False if the NFA had to run.
    pub was_cached: bool,
}

#[derive(Default)]
pub(crate) struct HitCache {
    entries: Vec<CacheEntry>,
    /// Indexes into `entries`, by the hash of a shape.
    by_hash: HashMap<u64, usize>,
    /// The slot that the next new shape replaces.
    oldest: usize,
    newest: usize,
    runs: u64,
    run: Runner,
}

impl HitCache {
    /// Finds the hits for a shape, and runs the NFA if they are not cached.
    pub fn get_or_run(&mut self, nfa: &Nfa, shape: &[ShapeNode]) -> CacheLookup {
        self.entries
            .resize_with(HIT_CACHE_SIZE, CacheEntry::default);
        let newest = &mut self.entries[self.newest];
        if newest.state_hits.size() > MAX_ENTRY_SIZE {
            (newest.state_hits, newest.serial) = Default::default();
        }
        let index = self.index_for(self.by_hash.hasher().hash_one(shape));
        let entry = &mut self.entries[index];
        let was_cached = entry.nfa_version == nfa.version() && entry.state_hits.is_for(shape);
        if !was_cached {
            entry.state_hits.compute(nfa, shape, &mut self.run);
            self.runs += 1;
            (entry.nfa_version, entry.serial, self.newest) = (nfa.version(), self.runs, index);
        }
        let serial = entry.serial;
        let handle = CacheHandle { index, serial };
        CacheLookup { handle, was_cached }
    }

    fn index_for(&mut self, hash: u64) -> usize {
        self.by_hash.get(&hash).copied().unwrap_or_else(|| {
            let index = self.oldest;
            self.oldest = (index + 1) % HIT_CACHE_SIZE;
            if let Some(replaced) = self.entries[index].hash.replace(hash) {
                self.by_hash.remove(&replaced);
            }
            self.by_hash.insert(hash, index);
            index
        })
    }

    /// Whether the entry is still cached, and was made by the current version of `nfa`.
    pub fn is_valid(&self, handle: CacheHandle, nfa: &Nfa) -> bool {
        let entry = &self.entries[handle.index];
        (entry.serial, entry.nfa_version) == (handle.serial, nfa.version())
    }

    /// The handle must be [valid](Self::is_valid).
    pub fn get(&self, handle: CacheHandle) -> &StateHits {
        &self.entries[handle.index].state_hits
    }
}
