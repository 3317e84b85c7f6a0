//! Bloom filters over 64-bit keys. They are never sent to another node.

const PROBES: u64 = 4;

/// Hashes two words into one with the finalizer of SplitMix64. The result is the same on every
/// machine.
pub(super) fn mix(first: u64, second: u64) -> u64 {
    let mut word = first.wrapping_add(second.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// How a filter maps keys to cells. Filters with different salts have unrelated false positives.
#[derive(Clone, Copy)]
pub(super) struct BloomLayout {
    cells: usize,
    salt: u64,
}

impl BloomLayout {
    pub fn new(cells: usize, salt: u64) -> Self {
        Self {
            cells: cells.max(1),
            salt,
        }
    }

    pub fn resalted(self, salt: u64) -> Self {
        Self::new(self.cells, mix(self.salt, salt))
    }

    fn cells_of(self, key: u64) -> impl Iterator<Item = usize> {
        (0..PROBES).map(move |probe| {
            let hash = mix(key ^ self.salt, probe);
            ((u128::from(hash) * self.cells as u128) >> 64) as usize
        })
    }
}

/// A set with false positives, but no false negatives.
pub(super) struct BloomFilter {
    layout: BloomLayout,
    words: Box<[u64]>,
}

impl BloomFilter {
    pub fn new(layout: BloomLayout) -> Self {
        Self {
            layout,
            words: vec![0; layout.cells.div_ceil(64)].into(),
        }
    }

    pub fn insert(&mut self, key: u64) {
        for cell in self.layout.cells_of(key) {
            self.words[cell / 64] |= 1 << (cell % 64);
        }
    }

    pub fn contains(&self, key: u64) -> bool {
        let is_set = |cell: usize| self.words[cell / 64] & (1 << (cell % 64)) != 0;
        self.layout.cells_of(key).all(is_set)
    }
}

/// A Bloom filter that supports removal. It has no false negatives as long as only members are
/// removed.
pub(super) struct CountingBloomFilter {
    /// A counter that saturates is never decremented again.
    counters: Box<[u8]>,
    /// One bit for each counter above zero. Queries are by far the most frequent use, and read only
    /// these bits.
    occupied: BloomFilter,
}

impl CountingBloomFilter {
    pub fn new(layout: BloomLayout) -> Self {
        Self {
            counters: vec![0; layout.cells].into(),
            occupied: BloomFilter::new(layout),
        }
    }

    pub fn insert(&mut self, key: u64) {
        self.occupied.insert(key);
        for cell in self.occupied.layout.cells_of(key) {
            self.counters[cell] = self.counters[cell].saturating_add(1);
        }
    }

    pub fn remove(&mut self, key: u64) {
        for cell in self.occupied.layout.cells_of(key) {
            if self.counters[cell] != u8::MAX {
                self.counters[cell] = self.counters[cell].saturating_sub(1);
            }
            if self.counters[cell] == 0 {
                self.occupied.words[cell / 64] &= !(1 << (cell % 64));
            }
        }
    }

    pub fn contains(&self, key: u64) -> bool {
        self.occupied.contains(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn false_positives_are_as_rare_as_theory_says() {
        let mut filter = BloomFilter::new(BloomLayout::new(8192, 1));
        (0..1000).for_each(|key| filter.insert(key));
        assert!((0..1000).all(|key| filter.contains(key)));
        // (1 - e^(-4 × 1000 / 8192))^4 is 2.2%.
        let claimed = (1000..21_000).filter(|key| filter.contains(*key)).count();
        assert!((330..560).contains(&claimed), "{claimed}");
    }

    #[test]
    fn removal_never_loses_another_member_even_when_counters_overflow() {
        for cells in [2, 64, 65_536] {
            let mut filter = CountingBloomFilter::new(BloomLayout::new(cells, 1));
            (0..1000).for_each(|key| filter.insert(key));
            (10..1000).for_each(|key| filter.remove(key));
            assert!((0..10).all(|key| filter.contains(key)), "{cells}");
            assert!(cells < 65_536 || !(10..1000).any(|key| filter.contains(key)));
        }
    }
}
