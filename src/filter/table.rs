//! A hash table for data that is far larger than the caches. A lookup reads one place in memory,
//! which is known beforehand and so can be prefetched; a general table reads two, one after the other.

use prefetch_index::prefetch_index;

const CACHE_LINE: usize = 64;
const PARTS: usize = 64;
/// A table of this many values doubles in about a millisecond. Tests get to divide small ones.
const MAX_IN_WHOLE: usize = if cfg!(test) { 30 } else { 10_000 };

/// Starts to bring the first few cache lines of some items in, without waiting for them.
#[inline]
pub(super) fn prefetch<T>(items: &[T], lines: usize) {
    let stride = (CACHE_LINE / size_of::<T>()).max(1);
    let (mut index, end) = (0, items.len().min(lines * stride));
    while index < end {
        prefetch_index(items, index);
        index += stride;
    }
}

/// Scatters IDs, which are given out in sequence and not chosen by anyone.
#[inline]
pub(super) fn scatter(id: u64) -> u32 {
    let product = u128::from(id) * 0x9E37_79B9_7F4A_7C15;
    ((product >> 64) as u32) ^ (product >> 32) as u32
}

pub(super) trait Hashed {
    /// Up to this many slots, at most a quarter of them is taken. A lookup then seldom needs a
    /// second try, which the processor could not foresee.
    const ROOMY_UP_TO: usize = 0;

    fn hash(&self) -> u32;
}

/// Several values may have one hash.
pub(super) enum Table<T> {
    Whole(Part<T>),
    /// Each part of a large table doubles on its own, so that no one change takes long.
    Divided {
        parts: Box<[Part<T>; PARTS]>,
        len: u32,
    },
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::Whole(Part::default())
    }
}

/// By the highest bits of a hash, as a part goes by the lowest.
#[inline]
fn part_index(hash: u32) -> usize {
    (hash >> (u32::BITS - PARTS.ilog2())) as usize
}

impl<T: Hashed> Table<T> {
    #[inline]
    pub fn len(&self) -> usize {
        let (Self::Whole(Part { len, .. }) | Self::Divided { len, .. }) = self;
        *len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn parts(&self) -> &[Part<T>] {
        match self {
            Self::Whole(whole) => std::slice::from_ref(whole),
            Self::Divided { parts, .. } => &parts[..],
        }
    }

    #[inline]
    fn part(&self, hash: u32) -> &Part<T> {
        match self {
            Self::Whole(whole) => whole,
            Self::Divided { parts, .. } => &parts[part_index(hash)],
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.parts().iter().flat_map(Part::iter)
    }

    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.part(hash).prefetch(hash);
    }

    /// Fetches all of a small table.
    #[inline]
    pub fn prefetch_all(&self, lines: usize) {
        if let Self::Whole(whole) = self {
            prefetch(&whole.slots, lines);
        }
    }

    /// Every value with this hash, and maybe some others.
    #[inline]
    pub fn probe(&self, hash: u32) -> impl Iterator<Item = &T> {
        self.part(hash).probe(hash).map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn find(&self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<&T> {
        let part = self.part(hash);
        let mut index = hash as usize;
        loop {
            let value = part.slots.get(part.wrapped(index))?.as_ref()?;
            if is_it(value) {
                return Some(value);
            }
            index += 1;
        }
    }

    #[inline]
    pub fn find_mut(&mut self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<&mut T> {
        match self {
            Self::Whole(whole) => whole,
            Self::Divided { parts, .. } => &mut parts[part_index(hash)],
        }
        .find_mut(hash, is_it)
    }

    pub fn insert(&mut self, value: T) -> &mut T {
        if let Self::Whole(whole) = self
            && whole.len() == MAX_IN_WHOLE
        {
            let slots = std::mem::take(&mut whole.slots);
            *self = Self::Divided {
                parts: Box::new(std::array::from_fn(|_| Part::default())),
                len: 0,
            };
            slots
                .into_iter()
                .flatten()
                .for_each(|value| _ = self.insert(value));
        }
        match self {
            Self::Whole(whole) => whole.insert(value),
            Self::Divided { parts, len } => {
                *len += 1;
                parts[part_index(value.hash())].insert(value)
            }
        }
    }

    pub fn remove(&mut self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<T> {
        match self {
            Self::Whole(whole) => whole.remove(hash, is_it),
            Self::Divided { parts, len } => {
                let removed = parts[part_index(hash)].remove(hash, is_it)?;
                *len -= 1;
                Some(removed)
            }
        }
    }
}

/// Open addressing with linear probing.
pub(super) struct Part<T> {
    /// A power of two of them, or none. At most five eighths are taken.
    slots: Box<[Option<T>]>,
    len: u32,
}

impl<T> Default for Part<T> {
    fn default() -> Self {
        Self {
            slots: Box::default(),
            len: 0,
        }
    }
}

impl<T: Hashed> Part<T> {
    fn len(&self) -> usize {
        self.len as usize
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().flatten()
    }

    #[inline]
    fn wrapped(&self, index: usize) -> usize {
        index & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    fn prefetch(&self, hash: u32) {
        let home = self.wrapped(hash as usize);
        prefetch_index(&self.slots, home);
        prefetch_index(&self.slots, home + 1);
    }

    /// Every value with this hash and maybe some others, each with its index.
    #[inline]
    fn probe(&self, hash: u32) -> impl Iterator<Item = (usize, &T)> {
        (hash as usize..).map_while(|index| {
            let index = self.wrapped(index);
            Some((index, self.slots.get(index)?.as_ref()?))
        })
    }

    #[inline]
    fn find_mut(&mut self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<&mut T> {
        let (index, _) = self.probe(hash).find(|(_, value)| is_it(value))?;
        self.slots[index].as_mut()
    }

    fn insert(&mut self, value: T) -> &mut T {
        self.len += 1;
        if self.slots.len() < Self::slots_for(self.len()) {
            self.resize(Self::slots_for(self.len()));
        }
        self.place(value)
    }

    fn slots_for(len: usize) -> usize {
        let roomy = (4 * len).min(T::ROOMY_UP_TO);
        (8 * len).div_ceil(5).max(roomy).next_power_of_two()
    }

    fn place(&mut self, value: T) -> &mut T {
        let free = self.wrapped(value.hash() as usize + self.probe(value.hash()).count());
        self.slots[free].insert(value)
    }

    fn resize(&mut self, size: usize) {
        let old = std::mem::replace(&mut self.slots, (0..size).map(|_| None).collect());
        old.into_iter()
            .flatten()
            .for_each(|value| _ = self.place(value));
    }

    fn remove(&mut self, hash: u32, is_it: impl Fn(&T) -> bool) -> Option<T> {
        let (mut gap, _) = self.probe(hash).find(|(_, value)| is_it(value))?;
        let removed = self.slots[gap].take();
        // A later value moves into the gap unless that would put it before its own slot.
        let mut next = self.wrapped(gap + 1);
        while let Some(value) = &self.slots[next] {
            let behind = |index: usize| self.wrapped(next.wrapping_sub(index));
            if behind(value.hash() as usize) >= behind(gap) {
                self.slots.swap(gap, next);
                gap = next;
            }
            next = self.wrapped(next + 1);
        }
        self.len -= 1;
        if self.len() * 4 < self.slots.len() && Self::slots_for(self.len()) < self.slots.len() {
            self.resize(self.slots.len() / 2);
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Few hashes, near the end of the table, so that runs collide and wrap.
    impl Hashed for u8 {
        fn hash(&self) -> u32 {
            u32::MAX - u32::from(self % 7)
        }
    }

    #[test]
    fn holds_what_a_set_would_and_shrinks_again() {
        let (mut table, mut set) = (Table::<u8>::default(), std::collections::BTreeSet::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for value in std::iter::repeat_with(|| rng.u8(..60)).take(3000) {
            let removed = table.remove(value.hash(), |other| *other == value);
            assert_eq!(removed, set.take(&value));
            if removed.is_none() {
                set.insert(*table.insert(value));
            }
        }
        assert!(
            set.iter()
                .all(|value| table.remove(value.hash(), |other| other == value).is_some())
        );
        assert!(table.is_empty() && table.parts().iter().all(|part| part.slots.len() <= 8));
    }
}
