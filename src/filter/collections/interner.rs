//! Deduplicates values, and counts their references.

use std::hash::{BuildHasher, Hash};
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;

use super::hash_table::{HashTable, Hashed};
use super::slab::{Slab, SlabId};

/// A value that an [`Interner`] finds by a key borrowed from it.
pub(crate) trait Interned {
    type Key<'a>: Hash + Copy
    where
        Self: 'a;

    fn key(&self) -> Self::Key<'_>;
    fn has_key(&self, key: Self::Key<'_>) -> bool;
}

/// Keeps one reference-counted copy of equal values.
pub(crate) struct Interner<I, T> {
    /// Each with its reference count.
    values: Slab<I, (T, u32)>,
    /// Each with its key's hash, so that growing the table need not read the values.
    ids: HashTable<(I, u32)>,
    hasher: RandomState,
}

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Self {
            values: Slab::default(),
            ids: HashTable::default(),
            hasher: RandomState::default(),
        }
    }
}

impl<I: SlabId, T: Interned> Interner<I, T> {
    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn uses(&self, id: I) -> u32 {
        self.values[id].1
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.values.get(id).map(|(value, _)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.values.iter().map(|(id, (value, _))| (id, value))
    }

    /// Prefetches for [`Self::acquire`].
    pub fn prefetch(&self, key: T::Key<'_>) {
        self.ids.prefetch(self.hash(key));
    }

    #[inline]
    fn hash(&self, key: T::Key<'_>) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn find_hashed(&self, key: T::Key<'_>, hash: u32) -> Option<I> {
        let is_match = |(id, other): &(I, u32)| *other == hash && self[*id].has_key(key);
        self.ids.find(hash, is_match).map(|(id, _)| *id)
    }

    /// Adds a reference to the value with this key, calling `make` if there is none yet.
    pub fn acquire(&mut self, key: T::Key<'_>, make: impl FnOnce() -> T) -> I {
        let hash = self.hash(key);
        if let Some(id) = self.find_hashed(key, hash) {
            self.count_use(id);
            return id;
        }
        let id = self.values.insert((make(), 1));
        self.ids.insert((id, hash));
        id
    }

    pub fn count_use(&mut self, id: I) {
        self.values[id].1 += 1;
    }

    /// Drops a reference, and returns the value if that was the last.
    pub fn release(&mut self, id: I) -> Option<T> {
        self.values[id].1 -= 1;
        if self.uses(id) > 0 {
            return None;
        }
        let (value, _) = self.values.remove(id);
        let hash = self.hash(value.key());
        self.ids.remove(hash, |(other, _)| *other == id);
        Some(value)
    }
}

impl<I: SlabId> Hashed for (I, u32) {
    fn hash(&self) -> u32 {
        self.1
    }
}

impl<I: SlabId, T> Index<I> for Interner<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.values[id].0
    }
}

/// The caller must not change the value's key.
impl<I: SlabId, T> IndexMut<I> for Interner<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.values[id].0
    }
}
