//! The value index of one field: finds the literals that a value equals, starts with or contains.
//!
//! Equality is one hash lookup. For the other two, a [`Prefilter`] selects the substrings to look
//! up.

use std::hash::{BuildHasher, Hasher};
use std::ops::Deref;

use foldhash::fast::RandomState;
use memchr::memmem;
use smallvec::SmallVec;

use super::prefilter::Prefilter;
use crate::filter::collections::{HashTable, Hashed, Slab, id};

id! {
    /// Unique within one field.
    LiteralId
}

const SHORT: usize = 22;

/// Sized to half a cache line.
struct Literal {
    bytes: Bytes,
    hash: u32,
    id: LiteralId,
}

const _: () = assert!(size_of::<Option<Literal>>() == 32);

/// Most literals are short and stored inline, which avoids a second cache miss.
enum Bytes {
    Short(u8, [u8; SHORT]),
    Long(Box<[u8]>),
}

impl Bytes {
    fn new(bytes: &[u8]) -> Self {
        let mut short = [0; SHORT];
        match short.get_mut(..bytes.len()) {
            Some(start) => {
                start.copy_from_slice(bytes);
                Self::Short(bytes.len() as u8, short)
            }
            None => Self::Long(bytes.into()),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(length, bytes) => &bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }
}

/// As `==`. For short texts, comparing their overlapping ends is faster than a call of `memcmp`.
#[inline(always)]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn have_equal_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        (one.first_chunk::<N>() == other.first_chunk())
            & (one.last_chunk::<N>() == other.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            4..=8 => have_equal_ends::<4>(one, other),
            9..=16 => have_equal_ends::<8>(one, other),
            17..=32 => have_equal_ends::<16>(one, other),
            _ => one == other,
        }
}

impl Hashed for Literal {
    const MAX_SPARSE_SLOTS: usize = 128;

    fn hash(&self) -> u32 {
        self.hash
    }
}

/// Substrings of a value with their hashes, whose table slots are being prefetched.
type Candidates<'a> = SmallVec<[(&'a [u8], u32); 64]>;

#[derive(Default)]
pub(crate) struct Literals {
    table: HashTable<Literal>,
    hasher: RandomState,
    /// Each literal's hash and reference count.
    uses: Slab<LiteralId, (u32, u32)>,
    /// Only for a field that is tested with `starts-with` or `contains`.
    prefilter: Option<Box<Prefilter>>,
}

impl Literals {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    fn hash(&self, bytes: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(bytes);
        hasher.finish() as u32
    }

    #[inline]
    fn find(&self, bytes: &[u8], hash: u32) -> Option<LiteralId> {
        let found = self.table.find(hash, |literal| {
            literal.hash == hash && are_equal(&literal.bytes, bytes)
        });
        found.map(|literal| literal.id)
    }

    /// Adds a reference to a literal. If `is_substring`, it is searched for within values and must
    /// not be empty.
    pub fn acquire(&mut self, bytes: &[u8], is_substring: bool) -> LiteralId {
        let hash = self.hash(bytes);
        if let Some(id) = self.find(bytes, hash) {
            self.uses[id].1 += 1;
            return id;
        }
        let id = self.uses.insert((hash, 1));
        self.table.insert(Literal {
            bytes: Bytes::new(bytes),
            hash,
            id,
        });
        match &mut self.prefilter {
            Some(prefilter) if prefilter.has_capacity() => prefilter.add(bytes),
            _ if is_substring => {
                let mut prefilter = Prefilter::with_capacity(self.len() * 3 / 2);
                self.table
                    .iter()
                    .for_each(|literal| prefilter.add(&literal.bytes));
                self.prefilter = Some(Box::new(prefilter));
            }
            _ => {}
        }
        id
    }

    pub fn release(&mut self, id: LiteralId) {
        self.uses[id].1 -= 1;
        if self.uses[id].1 == 0 {
            let (hash, _) = self.uses.remove(id);
            self.table.remove(hash, |literal| literal.id == id);
        }
    }

    /// Prefetches for [`Self::acquire`].
    pub fn prefetch_literal(&self, bytes: &[u8]) {
        self.table.prefetch(self.hash(bytes));
    }

    /// Prefetches for [`Self::equal_to`] or [`Self::prefixes_of`].
    pub fn prefetch(&self, value: &[u8]) {
        let prefetch = |substring| self.table.prefetch(self.hash(substring));
        match &self.prefilter {
            None => prefetch(value),
            Some(prefilter) => prefilter.prefixes(value, prefetch),
        }
    }

    #[inline]
    pub fn equal_to(&self, value: &[u8]) -> Option<LiteralId> {
        self.find(value, self.hash(value))
    }

    pub fn prefixes_of(&self, value: &[u8], mut emit: impl FnMut(LiteralId)) {
        let Some(prefilter) = &self.prefilter else {
            return;
        };
        prefilter.prefixes(value, |prefix| {
            self.equal_to(prefix).into_iter().for_each(&mut emit)
        });
    }

    /// Calls `emit` with each literal that `value` contains, possibly more than once.
    pub fn substrings_of(&self, value: &[u8], mut emit: impl FnMut(LiteralId)) {
        let Some(prefilter) = &self.prefilter else {
            return;
        };
        // Long literals in repetitive text would take quadratic time. Past this budget, search for
        // each literal separately.
        let mut budget = value.len().saturating_mul(self.len() + 1);
        let mut candidates = Candidates::new();
        let is_complete = prefilter.substrings(value, |substring| {
            if candidates.len() == candidates.inline_size() {
                self.confirm(&mut candidates, &mut emit);
            }
            let hash = self.hash(substring);
            self.table.prefetch(hash);
            candidates.push((substring, hash));
            budget = budget.saturating_sub(substring.len());
            budget > 0
        });
        if is_complete {
            return self.confirm(&mut candidates, &mut emit);
        }
        self.table
            .iter()
            .filter(|literal| memmem::find(value, &literal.bytes).is_some())
            .for_each(|literal| emit(literal.id));
    }

    fn confirm(&self, candidates: &mut Candidates, emit: &mut impl FnMut(LiteralId)) {
        candidates
            .iter()
            .filter_map(|(substring, hash)| self.find(substring, *hash))
            .for_each(emit);
        candidates.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn texts_that_differ_in_any_one_byte_are_unequal() {
        for length in 0..40 {
            let text = vec![b'a'; length];
            assert!(are_equal(&text, &text) && !are_equal(&text, &[b'a'; 40]));
            for odd in 0..length {
                let mut other = text.clone();
                other[odd] = b'b';
                assert!(!are_equal(&text, &other), "{odd} of {length}");
            }
        }
    }

    #[test]
    fn finds_what_a_search_for_each_literal_would() {
        // With few bytes the literals overlap, and with many the shift-or scan drops most offsets.
        compare_with_separate_searches(b"ab\0\xff");
        compare_with_separate_searches(&Vec::from_iter(0..=u8::MAX));
    }

    fn compare_with_separate_searches(alphabet: &[u8]) {
        let mut rng = fastrand::Rng::with_seed(1);
        let text = Vec::from_iter((0..1500).map(|_| alphabet[rng.usize(..alphabet.len())]));
        let mut substring = |max_length: usize| {
            let length = rng.usize(1..=max_length);
            &text[rng.usize(..=text.len() - length)..][..length]
        };
        let (mut literals, mut ids) = (Literals::default(), BTreeMap::new());
        for max_length in [150, 12, 30, 5] {
            for bytes in (0..150).map(|_| substring(max_length)) {
                match ids.remove(bytes) {
                    Some(id) => literals.release(id),
                    None => _ = ids.insert(bytes, literals.acquire(bytes, true)),
                }
            }
            for value in [9, 80, 1200]
                .repeat(6)
                .into_iter()
                .map(&mut substring)
                .chain([&[][..]])
            {
                let [mut substrings, mut prefixes] =
                    [(); 2].map(|()| std::collections::BTreeSet::new());
                literals.substrings_of(value, |id| _ = substrings.insert(id));
                literals.prefixes_of(value, |id| _ = prefixes.insert(id));
                for (bytes, id) in &ids {
                    assert_eq!(
                        substrings.contains(id),
                        memmem::find(value, bytes).is_some()
                    );
                    assert_eq!(prefixes.contains(id), value.starts_with(bytes));
                }
            }
        }
    }
}
