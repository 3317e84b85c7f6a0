//! A map from IDs that is cheap to clear between events.

use std::hash::Hash;

use foldhash::HashMap;

use super::slab::SlabId;

/// IDs below this index are kept in an array. An array for millions would make each lookup a cache
/// miss.
const MAX_DIRECT: usize = 1024;

/// A map for the few IDs, out of very many, that one event touches. Clearing costs only what was
/// inserted.
#[derive(Clone)]
pub(crate) struct SparseMap<I, T> {
    direct: Vec<Option<T>>,
    hashed: HashMap<I, T>,
    filled: Vec<I>,
}

impl<I, T> Default for SparseMap<I, T> {
    fn default() -> Self {
        Self {
            direct: Vec::new(),
            hashed: HashMap::default(),
            filled: Vec::new(),
        }
    }
}

impl<I: SlabId + Hash, T: Copy> SparseMap<I, T> {
    #[inline(always)]
    pub fn get(&self, id: I) -> Option<T> {
        match self.direct.get(id.index()) {
            Some(value) => *value,
            None => self.get_hashed(id),
        }
    }

    #[cold]
    fn get_hashed(&self, id: I) -> Option<T> {
        self.hashed.get(&id).copied()
    }

    /// The ID must not be in the map yet.
    #[inline]
    pub fn insert(&mut self, id: I, value: T) {
        self.filled.push(id);
        if let Some(slot) = self.direct.get_mut(id.index()) {
            *slot = Some(value);
        } else if id.index() < MAX_DIRECT {
            self.direct.resize(MAX_DIRECT, None);
            self.direct[id.index()] = Some(value);
        } else {
            self.hashed.insert(id, value);
        }
    }

    pub fn filled(&self) -> &[I] {
        &self.filled
    }

    pub fn clear(&mut self) {
        for id in self.filled.drain(..) {
            if let Some(slot) = self.direct.get_mut(id.index()) {
                *slot = None;
            }
        }
        if let used @ 1.. = self.hashed.len() {
            self.hashed.clear();
            // Clearing a hash map takes time in proportion to its capacity.
            self.hashed.shrink_to(8 * used + 256);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::collections::id;

    id! { TestId }

    #[test]
    fn stores_and_clears_ids_in_the_array_and_in_the_hash_map() {
        let ids = [MAX_DIRECT, 0, MAX_DIRECT - 1, 1_000_000].map(TestId::new);
        let mut map = SparseMap::default();
        for round in 0..2 {
            assert!(ids.iter().all(|id| map.get(*id).is_none()));
            ids.iter()
                .for_each(|id| map.insert(*id, id.index() + round));
            assert!(
                ids.iter()
                    .all(|id| map.get(*id) == Some(id.index() + round))
            );
            assert_eq!((map.filled(), map.hashed.len()), (&ids[..], 2));
            map.clear();
        }
    }
}
