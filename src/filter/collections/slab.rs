//! Typed 32-bit IDs, and a vector of values that they index.

use std::ops::{Index, IndexMut};

use super::paged_vec::PagedVec;

pub(crate) trait SlabId: Copy + Eq {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Defines an ID type. It is non-zero inside, so that `Option` adds no size to a table slot.
macro_rules! id {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(std::num::NonZeroU32);

        impl $crate::filter::collections::SlabId for $name {
            fn new(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}

pub(crate) use id;

const LIVE: &str = "an ID is not used after its removal";

/// Stores values under IDs, and reuses an ID after its removal.
pub(crate) struct Slab<I, T> {
    slots: PagedVec<Option<T>>,
    free: Vec<I>,
}

impl<I, T> Default for Slab<I, T> {
    fn default() -> Self {
        Self {
            slots: PagedVec::default(),
            free: Vec::new(),
        }
    }
}

impl<I: SlabId, T> Slab<I, T> {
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

impl<I: SlabId, T> Index<I> for Slab<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        self.slots[id.index()].as_ref().expect(LIVE)
    }
}

impl<I: SlabId, T> IndexMut<I> for Slab<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        self.slots[id.index()].as_mut().expect(LIVE)
    }
}
