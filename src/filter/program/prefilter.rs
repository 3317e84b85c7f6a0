//! Finds the substrings of a value that may be literals, from their prefixes of up to six bytes.
//!
//! Each offset of the value must pass three stages:
//!
//! 1. A shift-or scan drops it if one of the next bytes is at a position where no literal has that byte.
//! 2. The Bloom filter `starts` says whether a literal may start with those bytes.
//! 3. The Bloom filter `lengths` says how long such a literal may be.
//!
//! Unlike an Aho-Corasick automaton, these take a new literal in constant time, and they fit a core's own
//! cache. A removed literal stays in them until they are rebuilt.

use prefetch_index::prefetch_index;
use smallvec::SmallVec;

use crate::filter::collections::bits;

/// The width of the hashed prefix, by literal length. Each width in use costs one pass over the
/// value.
const WIDTHS: [usize; 7] = [0, 1, 2, 3, 4, 4, 6];
/// The maximum load, at which `starts` has about 1% false positives.
const LITERALS_PER_WORD: usize = 4;
/// The length of a literal at least this long is keyed by this many bytes, not only by its prefix.
const WORD: usize = 8;
/// The number of offsets that one shift-or scan covers. The scan's `u64` needs a bit for each of them,
/// and for the rest of the prefix that starts at the last.
const STRIDE: usize = 56;
const _: () = assert!(STRIDE + WIDTHS[WIDTHS.len() - 1] - 1 < u64::BITS as usize);
const LONG_STRIDE: usize = 8 * STRIDE;
const MIN_WORDS: usize = 16;
/// All lengths from this one on share a bit.
const LONG: usize = 63;

/// Pseudo-random words with three bits set: the patterns that a prefix sets in `starts`.
const PATTERNS: [u64; 512] = {
    let (mut patterns, mut index, mut random) = ([0; 512], 0, 1_u64);
    while index < patterns.len() {
        random = random.wrapping_mul(MULTIPLIER).wrapping_add(1);
        patterns[index] = 1 << (random >> 58) | 1 << (random >> 52 & 63) | 1 << (random >> 46 & 63);
        index += 1;
    }
    patterns
};
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

/// An offset in a value that has passed the `starts` filter.
#[derive(Clone, Copy)]
struct Candidate {
    start: usize,
    width: usize,
    /// The eight bytes at that offset.
    word: u64,
    /// A bit for each length that is worth a lookup. Filled in by the second stage.
    lengths: u64,
}

type PassedOffsets = SmallVec<[Candidate; 96]>;

/// For one prefix width and each byte, the positions in a prefix at which no literal has that byte. Bit 0 is the
/// last position.
struct AbsentBytes([u8; 256]);

impl AbsentBytes {
    fn all(width: usize) -> Self {
        Self([(1 << width) - 1; 256])
    }

    fn allow(&mut self, prefix: &[u8]) {
        for (position, byte) in prefix.iter().rev().enumerate() {
            self.0[usize::from(*byte)] &= !(1 << position);
        }
    }

    /// A bit for each of the first [`STRIDE`] offsets of `text` at which a prefix may start.
    #[inline(always)]
    fn possible_starts(&self, text: &[u8], width: usize) -> u64 {
        let text = &text[..text.len().min(STRIDE + width - 1)];
        // Bit i of `rejected` says that no prefix ends at byte i.
        let shift_or =
            |rejected: u64, byte: &u8| rejected << 1 | u64::from(self.0[usize::from(*byte)]);
        // Groups of eight bytes are folded independently, so that the CPU can compute them in parallel.
        let (groups, rest) = text.as_chunks::<8>();
        let rejected = groups
            .iter()
            .rfold(rest.iter().rfold(0, shift_or), |rejected, group| {
                rejected << 8 | group.iter().rfold(0, shift_or)
            });
        (!rejected & ((1 << text.len()) - 1)) >> (width - 1)
    }
}

#[derive(Default)]
pub(crate) struct Prefilter {
    /// Each prefix width in use, with its table for the shift-or scan.
    widths: Vec<(usize, AbsentBytes)>,
    /// Has as many words as `lengths`.
    starts: Box<[u64]>,
    /// A prefix selects a word and three offsets. A literal sets the bit at its length beyond each
    /// offset.
    lengths: Box<[u64]>,
    /// For each width, a bit for each length in use.
    lengths_of_width: [u64; WIDTHS.len()],
    /// The lengths from [`LONG`] on, ascending.
    long_lengths: Vec<usize>,
    /// How many more literals fit before a rebuild.
    capacity_left: usize,
}

impl Prefilter {
    pub fn with_capacity(capacity: usize) -> Self {
        let words = capacity.div_ceil(LITERALS_PER_WORD).max(MIN_WORDS);
        Self {
            starts: vec![0; words].into(),
            lengths: vec![0; words].into(),
            capacity_left: words * LITERALS_PER_WORD,
            ..Self::default()
        }
    }

    pub fn has_capacity(&self) -> bool {
        self.capacity_left > 0
    }

    pub fn add(&mut self, literal: &[u8]) {
        let width = WIDTHS[literal.len().min(WIDTHS.len() - 1)];
        let (prefix, length) = (hash(first_word(literal), width), literal.len().min(LONG));
        let word = self.word_of(prefix);
        self.starts[word] |= pattern(prefix);
        let length_key = if length < WORD {
            prefix
        } else {
            hash(first_word(literal), WORD)
        };
        for offset in offsets(length_key) {
            self.lengths[word] |= (1_u64 << length).rotate_left(offset);
        }
        let known = self.widths.iter().position(|(other, _)| *other == width);
        let index = known.unwrap_or_else(|| {
            self.widths.push((width, AbsentBytes::all(width)));
            self.widths.len() - 1
        });
        self.widths[index].1.allow(&literal[..width]);
        self.lengths_of_width[width] |= 1 << length;
        if length == LONG
            && let Err(at) = self.long_lengths.binary_search(&literal.len())
        {
            self.long_lengths.insert(at, literal.len());
        }
        self.capacity_left -= 1;
    }

    /// Calls `emit` with each prefix of `value` that may be a literal.
    #[inline]
    pub fn prefixes<'a>(&self, value: &'a [u8], mut emit: impl FnMut(&'a [u8])) {
        let word = first_word(value);
        for (width, _) in &self.widths {
            self.emit_prefixes(value, self.lengths_at(word, *width), &mut emit);
        }
    }

    /// Calls `emit` with each substring of `value` that may be a literal. Stops and returns false
    /// as soon as `emit` does.
    #[inline]
    pub fn substrings<'a>(&self, value: &'a [u8], mut emit: impl FnMut(&'a [u8]) -> bool) -> bool {
        let (mut passed, mut is_wanted) = (PassedOffsets::new(), true);
        // Each stage covers a long part of the value, so that its cache misses overlap.
        for from in (0..value.len()).step_by(LONG_STRIDE) {
            for (width, absent) in &self.widths {
                for from in (from..value.len().min(from + LONG_STRIDE)).step_by(STRIDE) {
                    let possible = absent.possible_starts(&value[from..], *width);
                    self.collect_candidates(value, from, possible, *width, &mut passed);
                }
            }
            let (candidates, mut kept) = (passed.as_mut_slice(), 0);
            for index in 0..candidates.len() {
                let candidate = candidates[index];
                let lengths = self.lengths_at(candidate.word, candidate.width);
                candidates[kept] = Candidate {
                    lengths,
                    ..candidate
                };
                kept += usize::from(lengths != 0);
            }
            for candidate in &candidates[..kept] {
                let mut emit = |substring| is_wanted = is_wanted && emit(substring);
                self.emit_prefixes(&value[candidate.start..], candidate.lengths, &mut emit);
            }
            if !is_wanted {
                return false;
            }
            passed.clear();
        }
        true
    }

    /// Adds the offsets whose prefix of `width` bytes passes `starts`. Bit i of `possible` says to try
    /// the offset `from + i`.
    #[inline(always)]
    fn collect_candidates(
        &self,
        value: &[u8],
        from: usize,
        possible: u64,
        width: usize,
        passed: &mut PassedOffsets,
    ) {
        let word_at = |offset: usize| word_at(value, from + offset);
        let passing = bits(possible).fold(0, |passing, offset| {
            let hash = hash(word_at(offset), width);
            let missing = pattern(hash) & !self.starts[self.word_of(hash)];
            passing | u64::from(missing == 0) << offset
        });
        for offset in bits(passing) {
            let word = word_at(offset);
            prefetch_index(&self.lengths, self.word_of(hash(word, width)));
            passed.push(Candidate {
                start: from + offset,
                width,
                word,
                lengths: 0,
            });
        }
    }

    /// A bit for each possible length of a literal that has this prefix width and starts like
    /// `word`.
    #[inline(always)]
    fn lengths_at(&self, word: u64, width: usize) -> u64 {
        let prefix = hash(word, width);
        let length_bits = self.lengths[self.word_of(prefix)];
        let under = |hash| {
            offsets(hash)
                .map(|offset| length_bits.rotate_right(offset))
                .into_iter()
                .fold(u64::MAX, |all, one| all & one)
        };
        let short = (1 << WORD) - 1;
        (under(prefix) & short | under(hash(word, WORD)) & !short) & self.lengths_of_width[width]
    }

    #[inline(always)]
    fn emit_prefixes<'a>(&self, text: &'a [u8], lengths: u64, emit: &mut impl FnMut(&'a [u8])) {
        for substring in bits(lengths & !(1 << LONG)).map_while(|length| text.get(..length)) {
            emit(substring);
        }
        if lengths >> LONG == 1 {
            let long = self.long_lengths.iter();
            long.map_while(|length| text.get(..*length)).for_each(emit);
        }
    }

    /// Uses the hash's highest bits, because only they depend on the whole prefix.
    #[inline]
    fn word_of(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.starts.len() as u128) >> 64) as usize
    }
}

/// Hashes the first `width` bytes of a word. The shifted multiplier pushes the others out.
#[inline]
fn hash(word: u64, width: usize) -> u64 {
    word.wrapping_mul(MULTIPLIER << (64 - 8 * width))
}

#[inline]
fn pattern(hash: u64) -> u64 {
    PATTERNS[(hash >> 36) as usize % PATTERNS.len()]
}

#[inline]
fn offsets(hash: u64) -> [u32; 3] {
    let mixed = (hash >> 32).wrapping_mul(MULTIPLIER);
    [58, 52, 46].map(|shift| (mixed >> shift) as u32 % 64)
}

/// The eight bytes from an offset within `text` as a number, padded with zeros.
#[inline(always)]
fn word_at(text: &[u8], offset: usize) -> u64 {
    let Some(last) = text.len().checked_sub(WORD) else {
        return first_word(&text[offset..]);
    };
    let start = offset.min(last);
    first_word(&text[start..start + WORD]) >> (8 * (offset - start))
}

/// The first eight bytes as a number, padded with zeros.
#[inline]
fn first_word(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => text
            .iter()
            .rfold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}
