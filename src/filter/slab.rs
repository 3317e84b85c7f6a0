//! Flat tables with small typed IDs, of which the rest of the filter is built.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::pages::Pages;
use super::table::{Hashed, Table};

pub(super) trait Id: Copy + Eq {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// An ID is never zero inside, so that an empty slot of a table takes no room of its own.
macro_rules! id {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(super) struct $name(std::num::NonZeroU32);

        impl $crate::filter::slab::Id for $name {
            fn new(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            fn index(self) -> usize {
                self.0.get() as usize - 1 }
        }
    };
}

pub(super) use id;

const LIVE: &str = "an ID is not used after its removal";

/// Values under IDs that are used again after a removal.
pub(super) struct Slab<I, T> {
    slots: Pages<Option<T>>,
    free: Vec<I>,
}

impl<I, T> Default for Slab<I, T> {
    fn default() -> Self {
        Self {
            slots: Pages::default(),
            free: Vec::new(),
        }
    }
}

impl<I: Id, T> Slab<I, T> {
    /// The ID that the next value will get.
    pub fn next_id(&self) -> I {
        self.free
            .last()
            .copied()
            .unwrap_or(I::new(self.slots.len()))
    }

    pub fn insert(&mut self, value: T) -> I {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            I::new(self.slots.len() - 1)
        });
        self.slots[id.index()] = Some(value);
        id
    }

    pub fn remove(&mut self, id: I) -> T {
        self.free.push(id);
        self.slots[id.index()].take().expect(LIVE)
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.slots.get(id.index())?.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(index, slot)| Some((I::new(index), slot.as_ref()?)))
    }
}

impl<I: Id, T> Index<I> for Slab<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        self.slots[id.index()].as_ref().expect(LIVE)
    }
}

impl<I: Id, T> IndexMut<I> for Slab<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        self.slots[id.index()].as_mut().expect(LIVE)
    }
}

/// A value that is stored once, and is found by a key that borrows from it.
pub(super) trait Interned {
    type Key<'a>: Hash + Copy
    where
        Self: 'a;

    fn key(&self) -> Self::Key<'_>;
    fn has_key(&self, key: Self::Key<'_>) -> bool;
}

/// Keeps one copy of equal values for as long as any is in use.
pub(super) struct Interner<I, T> {
    /// Each with the number of its uses.
    values: Slab<I, (T, u32)>,
    /// With a hash of the key, so that growing the table need not fetch the values.
    ids: Table<(I, u32)>,
    hasher: RandomState,
}

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Self {
            values: Slab::default(),
            ids: Table::default(),
            hasher: RandomState::default(),
        }
    }
}

impl<I: Id, T: Interned> Interner<I, T> {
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

    /// Makes a later [`Self::acquire`] quick.
    pub fn prefetch(&self, key: T::Key<'_>) {
        self.ids.prefetch(self.hash(key));
    }

    #[inline]
    fn hash(&self, key: T::Key<'_>) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn find_hashed(&self, key: T::Key<'_>, hash: u32) -> Option<I> {
        let is_it = |(id, other): &(I, u32)| *other == hash && self[*id].has_key(key);
        self.ids.find(hash, is_it).map(|(id, _)| *id)
    }

    /// Counts one more use of the value with this key, which `make` gives if there is none yet.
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

    /// Counts one use less, and gives the value back after its last.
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

impl<I: Id> Hashed for (I, u32) {
    fn hash(&self) -> u32 {
        self.1
    }
}

impl<I: Id, T> Index<I> for Interner<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.values[id].0
    }
}

/// The caller must leave the value's key as it is.
impl<I: Id, T> IndexMut<I> for Interner<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.values[id].0
    }
}

/// IDs below this index are looked up directly. An array for millions would make each a cache miss.
const MAX_DIRECT: usize = if cfg!(test) { 20 } else { 1024 };

/// What one event tells about a few of very many IDs. Clearing costs only what was put in.
pub(super) struct Sparse<I, T> {
    direct: Vec<Option<T>>,
    hashed: HashMap<I, T>,
    filled: Vec<I>,
}

impl<I, T> Default for Sparse<I, T> {
    fn default() -> Self {
        Self {
            direct: Vec::new(),
            hashed: HashMap::default(),
            filled: Vec::new(),
        }
    }
}

impl<I: Id + Hash, T: Copy> Sparse<I, T> {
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

    /// The ID must not be filled yet.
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
            // Clearing a map takes as long as it has ever been large.
            self.hashed.shrink_to(8 * used + 256);
        }
    }
}

/// A stretch of some flat vector. An optional one is no larger, and so stays in a register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    start: u32,
    /// One more than the end.
    beyond: NonZeroU32,
}

impl Stretch {
    pub const EMPTY: Self = Self::new(0, 0);

    pub const fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            beyond: NonZeroU32::MIN.saturating_add(end as u32),
        }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.beyond.get() as usize - 1
    }
}
