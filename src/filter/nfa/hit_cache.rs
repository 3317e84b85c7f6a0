//! Caches the NFA's hits by event shape. Most sources send a few shapes with changing values, so
//! this skips most runs of the NFA, as a lazy DFA would, in bounded memory.

use foldhash::HashMap;

use super::run::Runner;
use super::skeleton::{ShapeNode, hash_of};
use super::state_hits::StateHits;
use super::states::Nfa;

const HIT_CACHE_SIZE: usize = 256;
/// A result with more nodes and hits than this is dropped at the next lookup.
const MAX_ENTRY_SIZE: usize = 4096;

#[derive(Default)]
struct CacheEntry {
    state_hits: StateHits,
    /// The entry's key in `by_hash`, once it has been used.
    hash: Option<u64>,
    nfa_version: u64,
}

#[derive(Default)]
pub(crate) struct HitCache {
    entries: Vec<CacheEntry>,
    /// Indexes into `entries`, by the hash of a shape.
    by_hash: HashMap<u64, usize>,
    /// The slot that the next new shape replaces.
    oldest: usize,
    newest: usize,
    run: Runner,
}

impl HitCache {
    /// Finds the hits for a shape, and runs the NFA if they are not cached.
    pub fn get_or_run(&mut self, nfa: &Nfa, shape: &[ShapeNode]) -> &StateHits {
        self.entries
            .resize_with(HIT_CACHE_SIZE, CacheEntry::default);
        let newest = &mut self.entries[self.newest];
        if newest.state_hits.size() > MAX_ENTRY_SIZE {
            newest.state_hits = StateHits::default();
        }
        let index = self.index_for(hash_of(shape));
        let entry = &mut self.entries[index];
        if entry.nfa_version != nfa.version() || !entry.state_hits.is_for(shape) {
            entry.state_hits.compute(nfa, shape, &mut self.run);
            (entry.nfa_version, self.newest) = (nfa.version(), index);
        }
        &entry.state_hits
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
}
