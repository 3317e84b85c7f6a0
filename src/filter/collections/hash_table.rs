//! A hash table for data far larger than the CPU caches. A lookup reads one address, which the hash
//! determines and so can be prefetched. A Swiss table reads two, one after the other.

use prefetch_index::prefetch_index;

const CACHE_LINE: usize = 64;
const SHARDS: usize = 64;
/// A larger table is sharded. One of this size doubles in about a millisecond.
const MAX_UNSHARDED: usize = 10_000;

/// Prefetches up to `lines` cache lines from the start of `items`.
#[inline]
pub(crate) fn prefetch<T>(items: &[T], lines: usize) {
    let stride = (CACHE_LINE / size_of::<T>()).max(1);
    let (mut index, end) = (0, items.len().min(lines * stride));
    while index < end {
        prefetch_index(items, index);
        index += stride;
    }
}

/// As [`prefetch`], for slices whose length varies too much for the CPU to predict the loop's end. A
/// short slice has its last item prefetched several times.
#[inline(always)]
pub(crate) fn prefetch_branchless<T>(items: &[T], lines: usize) {
    let stride = (CACHE_LINE / size_of::<T>()).max(1);
    for line in 0..lines {
        prefetch_index(items, (line * stride).min(items.len().saturating_sub(1)));
    }
}

/// A fast hash for sequential IDs. It does not resist chosen collisions.
#[inline]
pub(crate) fn mix(id: u64) -> u32 {
    let product = u128::from(id) * 0x9E37_79B9_7F4A_7C15;
    ((product >> 64) as u32) ^ (product >> 32) as u32
}

pub(crate) trait Hashed {
    /// A table of up to this many slots is kept at most a quarter full. A lookup then seldom needs
    /// a second probe, which would be a mispredicted branch.
    const MAX_SPARSE_SLOTS: usize = 0;

    fn hash(&self) -> u32;
}

/// Several values may have one hash.
pub(crate) enum HashTable<T> {
    Single(Shard<T>),
    /// Each shard doubles separately, so that no single insertion is slow.
    Sharded {
        shards: Box<[Shard<T>; SHARDS]>,
        len: u32,
    },
}

impl<T> Default for HashTable<T> {
    fn default() -> Self {
        Self::Single(Shard::default())
    }
}

/// Uses the hash's highest bits, because a shard's slots use the lowest.
#[inline]
fn shard_index(hash: u32) -> usize {
    (hash >> (u32::BITS - SHARDS.ilog2())) as usize
}

impl<T: Hashed> HashTable<T> {
    #[inline]
    pub fn len(&self) -> usize {
        let (Self::Single(Shard { len, .. }) | Self::Sharded { len, .. }) = self;
        *len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn shards(&self) -> &[Shard<T>] {
        match self {
            Self::Single(single) => std::slice::from_ref(single),
            Self::Sharded { shards, .. } => &shards[..],
        }
    }

    #[inline]
    fn shard(&self, hash: u32) -> &Shard<T> {
        match self {
            Self::Single(single) => single,
            Self::Sharded { shards, .. } => {
                // Without this hint, every lookup in a small table would compute a shard too.
                std::hint::cold_path();
                &shards[shard_index(hash)]
            }
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.shards().iter().flat_map(Shard::iter)
    }

    #[inline]
    pub fn prefetch(&self, hash: u32) {
        self.shard(hash).prefetch(hash);
    }

    /// Prefetches an unsharded table, up to `lines` cache lines.
    #[inline]
    pub fn prefetch_all(&self, lines: usize) {
        if let Self::Single(single) = self {
            prefetch(&single.slots, lines);
        }
    }

    /// Every value with this hash, and possibly others.
    #[inline]
    pub fn probe(&self, hash: u32) -> impl Iterator<Item = &T> {
        self.shard(hash).probe(hash).map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn find(&self, hash: u32, is_match: impl Fn(&T) -> bool) -> Option<&T> {
        let shard = self.shard(hash);
        let mut index = hash as usize;
        loop {
            let value = shard.slots.get(shard.wrapped(index))?.as_ref()?;
            if is_match(value) {
                return Some(value);
            }
            index += 1;
        }
    }

    /// As [`find`](Self::find), for a value that is most likely there. It chooses between the first two
    /// slots without a branch, which the CPU would often mispredict.
    #[inline(always)]
    pub fn find_likely(&self, hash: u32, is_match: impl Fn(&T) -> bool) -> Option<&T> {
        let shard = self.shard(hash);
        let slot = |index: usize| shard.slots.get(shard.wrapped(index));
        let (first, second) = (slot(hash as usize)?, slot(hash as usize + 1)?);
        let is_first = is_match(first.as_ref()?);
        match std::hint::select_unpredictable(is_first, first, second).as_ref()? {
            value if is_match(value) => Some(value),
            _ => self.find(hash, is_match),
        }
    }

    #[inline]
    pub fn find_mut(&mut self, hash: u32, is_match: impl Fn(&T) -> bool) -> Option<&mut T> {
        match self {
            Self::Single(single) => single,
            Self::Sharded { shards, .. } => &mut shards[shard_index(hash)],
        }
        .find_mut(hash, is_match)
    }

    pub fn insert(&mut self, value: T) -> &mut T {
        if let Self::Single(single) = self
            && single.len() == MAX_UNSHARDED
        {
            let slots = std::mem::take(&mut single.slots);
            *self = Self::Sharded {
                shards: Box::new(std::array::from_fn(|_| Shard::default())),
                len: 0,
            };
            slots
                .into_iter()
                .flatten()
                .for_each(|value| _ = self.insert(value));
        }
        match self {
            Self::Single(single) => single.insert(value),
            Self::Sharded { shards, len } => {
                *len += 1;
                shards[shard_index(value.hash())].insert(value)
            }
        }
    }

    pub fn remove(&mut self, hash: u32, is_match: impl Fn(&T) -> bool) -> Option<T> {
        match self {
            Self::Single(single) => single.remove(hash, is_match),
            Self::Sharded { shards, len } => {
                let removed = shards[shard_index(hash)].remove(hash, is_match)?;
                *len -= 1;
                Some(removed)
            }
        }
    }
}

/// Open addressing with linear probing.
pub(crate) struct Shard<T> {
    /// Empty, or a power of two long. At most five eighths are filled, or of up to eight all but one.
    slots: Box<[Option<T>]>,
    len: u32,
}

impl<T> Default for Shard<T> {
    fn default() -> Self {
        Self {
            slots: Box::default(),
            len: 0,
        }
    }
}

impl<T: Hashed> Shard<T> {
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

    /// Every value with this hash and possibly others, each with its slot.
    #[inline]
    fn probe(&self, hash: u32) -> impl Iterator<Item = (usize, &T)> {
        (hash as usize..).map_while(|index| {
            let index = self.wrapped(index);
            Some((index, self.slots.get(index)?.as_ref()?))
        })
    }

    #[inline]
    fn find_mut(&mut self, hash: u32, is_match: impl Fn(&T) -> bool) -> Option<&mut T> {
        let (index, _) = self.probe(hash).find(|(_, value)| is_match(value))?;
        self.slots[index].as_mut()
    }

    fn insert(&mut self, value: T) -> &mut T {
        self.len += 1;
        if self.slots.len() < Self::slots_for(self.len()) {
            self.resize(Self::slots_for(self.len()));
        }
        self.put_in_free_slot(value)
    }

    fn slots_for(len: usize) -> usize {
        let sparse = (4 * len).min(T::MAX_SPARSE_SLOTS);
        let dense = if len < 8 {
            len + len.min(1)
        } else {
            (8 * len).div_ceil(5)
        };
        dense.max(sparse).next_power_of_two()
    }

    fn put_in_free_slot(&mut self, value: T) -> &mut T {
        let free = self.wrapped(value.hash() as usize + self.probe(value.hash()).count());
        self.slots[free].insert(value)
    }

    fn resize(&mut self, size: usize) {
        let old = std::mem::replace(&mut self.slots, (0..size).map(|_| None).collect());
        old.into_iter()
            .flatten()
            .for_each(|value| _ = self.put_in_free_slot(value));
    }

    fn remove(&mut self, hash: u32, is_match: impl Fn(&T) -> bool) -> Option<T> {
        let (mut gap, _) = self.probe(hash).find(|(_, value)| is_match(value))?;
        let removed = self.slots[gap].take();
        // Backward-shift deletion: a later value moves into the gap, unless that is before its home
        // slot.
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

    /// Few hashes, near the end of the table, so that probes collide and wrap around.
    impl Hashed for u8 {
        fn hash(&self) -> u32 {
            u32::MAX - u32::from(self % 7)
        }
    }

    #[test]
    fn holds_what_a_set_would_and_shrinks_again() {
        let (mut table, mut set) = (
            HashTable::<u8>::default(),
            std::collections::BTreeSet::new(),
        );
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
        assert!(table.is_empty() && table.shards().iter().all(|shard| shard.slots.len() <= 8));
    }

    impl Hashed for u64 {
        fn hash(&self) -> u32 {
            mix(*self)
        }
    }

    #[test]
    fn a_large_table_is_sharded_and_keeps_its_values() {
        let (mut table, count) = (HashTable::<u64>::default(), 2 * MAX_UNSHARDED as u64);
        (0..count).for_each(|value| _ = table.insert(value));
        assert_eq!((table.shards().len(), table.len() as u64), (SHARDS, count));
        assert_eq!(table.iter().sum::<u64>(), (0..count).sum::<u64>());
        for value in 0..count {
            let (hash, is_match) = (mix(value), |other: &u64| *other == value);
            assert!(table.probe(hash).any(is_match));
            assert_eq!(table.find(hash, is_match), Some(&value));
            assert_eq!(table.find_mut(hash, is_match).copied(), Some(value));
            assert_eq!(table.remove(hash, is_match), Some(value));
            assert_eq!(table.find(hash, is_match), None);
        }
        assert!(table.is_empty());
    }
}
