//! The value index of one field: finds the literals that a value equals, starts with or contains.
//!
//! Equality is one hash lookup. For the other two, a literal's length is also filed under its
//! *head*, which is up to eight of its first bytes. A search slides over the value, asks a small
//! Bloom filter whether a head starts there, and only then looks up the stretches of the lengths
//! filed under it. Unlike an Aho-Corasick automaton, this takes a new literal in constant time, and
//! reads no memory but the filter where nothing matches.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use memchr::memmem;
use smallvec::SmallVec;

use super::set::bits;
use super::slab::{Slab, id};
use super::table::{Hashed, Table, scatter};

id! {
    /// Counts within one field.
    LiteralId
}

const LONGEST_HEAD: usize = 8;
/// By a literal's length. Each width that is in use costs a search one pass over the value.
const HEAD_WIDTHS: [usize; LONGEST_HEAD + 1] = [0, 1, 2, 3, 4, 4, 6, 6, 8];
/// At most. It lets three in a hundred wrong heads pass, and keeps the filter in a core's own cache.
const HEADS_PER_FILTER_WORD: usize = 5;

struct Literal {
    /// Most fit inline, which saves a cache miss.
    bytes: SmallVec<[u8; 24]>,
    hash: u32,
    id: LiteralId,
}

impl Hashed for Literal {
    fn hash(&self) -> u32 {
        self.hash
    }
}

/// That some literals have this head and this length.
struct Stem {
    head: u64,
    length: u32,
    literals: u32,
}

impl Hashed for Stem {
    fn hash(&self) -> u32 {
        scatter(self.head)
    }
}

#[derive(Default)]
pub(super) struct Literals {
    table: Table<Literal>,
    hasher: RandomState,
    /// Each literal's hash, and the number of its uses.
    uses: Slab<LiteralId, (u32, u32)>,
    stems: Table<Stem>,
    heads: HeadFilter,
}

impl Literals {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    fn hash(&self, bytes: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(bytes);
        hasher.finish() as u32
    }

    #[inline]
    fn find(&self, bytes: &[u8], hash: u32) -> Option<LiteralId> {
        let found = self.table.find(hash, |literal| {
            literal.hash == hash && *literal.bytes == *bytes
        });
        found.map(|literal| literal.id)
    }

    /// A literal that is to be found within values, `is_part`, is never empty.
    pub fn acquire(&mut self, bytes: &[u8], is_part: bool) -> LiteralId {
        let hash = self.hash(bytes);
        if let Some(id) = self.find(bytes, hash) {
            self.uses[id].1 += 1;
            return id;
        }
        if is_part {
            self.add_stem(bytes);
        }
        let id = self.uses.insert((hash, 1));
        self.table
            .insert(Literal {
                bytes: SmallVec::from_slice(bytes),
                hash,
                id,
            })
            .id
    }

    fn add_stem(&mut self, bytes: &[u8]) {
        let (head, length) = (head_of(bytes), bytes.len() as u32);
        if let Some(stem) = self.stems.find_mut(scatter(head), |stem| {
            (stem.head, stem.length) == (head, length)
        }) {
            stem.literals += 1;
            return;
        }
        self.stems.insert(Stem {
            head,
            length,
            literals: 1,
        });
        if self.heads.room > 0 {
            return self.heads.add(head, bytes.len());
        }
        self.heads = HeadFilter::with_room(self.stems.len() * 3 / 2);
        self.stems
            .iter()
            .for_each(|stem| self.heads.add(stem.head, stem.length as usize));
    }

    pub fn release(&mut self, id: LiteralId) {
        self.uses[id].1 -= 1;
        if self.uses[id].1 > 0 {
            return;
        }
        let (hash, _) = self.uses.remove(id);
        let Some(Literal { bytes, .. }) = self.table.remove(hash, |literal| literal.id == id)
        else {
            return;
        };
        let head = head_of(&bytes);
        let is_its_own = |stem: &Stem| (stem.head, stem.length as usize) == (head, bytes.len());
        match self.stems.find_mut(scatter(head), is_its_own) {
            Some(stem) if stem.literals > 1 => stem.literals -= 1,
            _ => _ = self.stems.remove(scatter(head), is_its_own),
        }
    }

    /// Makes a later [`Self::equal_to`] or [`Self::prefixes_of`] quick.
    pub fn prefetch(&self, value: &[u8]) {
        match self.stems.is_empty() {
            true => self.table.prefetch(self.hash(value)),
            false => bits(self.heads.widths).for_each(|width| {
                self.stems
                    .prefetch(scatter(first_word(value) & mask(width)))
            }),
        }
    }

    #[inline]
    pub fn equal_to(&self, value: &[u8]) -> Option<LiteralId> {
        self.find(value, self.hash(value))
    }

    pub fn prefixes_of(&self, value: &[u8], give: impl FnMut(LiteralId)) {
        let heads = bits(self.heads.widths).map(|width| (0, first_word(value) & mask(width)));
        let heads: SmallVec<[_; LONGEST_HEAD]> = heads
            .filter(|(_, head)| self.heads.may_have(*head))
            .collect();
        self.confirm(value, &heads, give);
    }

    /// May give a literal more than once.
    pub fn parts_of(&self, value: &[u8], give: impl FnMut(LiteralId)) {
        let mut heads: SmallVec<[(usize, u64); 32]> = SmallVec::new();
        let tail_start = value.len().saturating_sub(LONGEST_HEAD - 1);
        let tail = first_word(&value[tail_start..]);
        for width in bits(self.heads.widths) {
            let mut try_head = |start: usize, word: u64| {
                let head = word & mask(width);
                if self.heads.may_have(head) {
                    self.stems.prefetch(scatter(head));
                    heads.push((start, head));
                }
            };
            for (start, word) in value.array_windows().enumerate() {
                try_head(start, u64::from_le_bytes(*word));
            }
            for start in tail_start..(value.len() + 1).saturating_sub(width) {
                try_head(start, tail >> (8 * (start - tail_start)));
            }
        }
        self.confirm(value, &heads, give);
    }

    /// Gives the literals that really start where the filter has let a head pass.
    fn confirm(&self, value: &[u8], heads: &[(usize, u64)], mut give: impl FnMut(LiteralId)) {
        // Repetitive text under long literals would take quadratic time; then each is searched alone.
        let mut allowance = value.len().saturating_mul(self.len());
        let mut stretches: SmallVec<[(&[u8], u32); 16]> = SmallVec::new();
        for &(start, head) in heads {
            let stems = self
                .stems
                .probe(scatter(head))
                .filter(|(_, stem)| stem.head == head);
            for stretch in stems.filter_map(|(_, stem)| value[start..].get(..stem.length as usize))
            {
                allowance = allowance.saturating_sub(stretch.len());
                let hash = self.hash(stretch);
                self.table.prefetch(hash);
                stretches.push((stretch, hash));
            }
            if allowance == 0 && start > 0 {
                let found = self
                    .table
                    .iter()
                    .filter(|literal| memmem::find(value, &literal.bytes).is_some());
                return found.for_each(|literal| give(literal.id));
            }
        }
        stretches
            .iter()
            .filter_map(|(stretch, hash)| self.find(stretch, *hash))
            .for_each(give);
    }
}

/// A Bloom filter of heads, each two bits of one word. They stay in it until it is replaced.
#[derive(Default)]
struct HeadFilter {
    words: Box<[u64]>,
    /// A bit for each width of head.
    widths: u64,
    /// How many more heads it takes.
    room: usize,
}

impl HeadFilter {
    fn with_room(room: usize) -> Self {
        let words = vec![0; room.div_ceil(HEADS_PER_FILTER_WORD).max(16)].into();
        Self {
            words,
            widths: 0,
            room,
        }
    }

    fn add(&mut self, head: u64, length: usize) {
        let (word, marks) = self.place_of(head);
        self.words[word] |= marks;
        self.widths |= 1 << HEAD_WIDTHS[length.min(LONGEST_HEAD)];
        self.room -= 1;
    }

    #[inline]
    fn may_have(&self, head: u64) -> bool {
        let (word, marks) = self.place_of(head);
        self.words[word] & marks == marks
    }

    #[inline]
    fn place_of(&self, head: u64) -> (usize, u64) {
        let product = u128::from(head) * 0x9E37_79B9_7F4A_7C15;
        let (high, low) = ((product >> 64) as u64, product as u64);
        let word = ((low >> 32) * self.words.len() as u64) >> 32;
        let marks = high ^ low >> 20;
        (word as usize, 1 << (marks & 63) | 1 << (marks >> 6 & 63))
    }
}

fn head_of(literal: &[u8]) -> u64 {
    first_word(&literal[..HEAD_WIDTHS[literal.len().min(LONGEST_HEAD)]])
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

fn mask(width: usize) -> u64 {
    u64::MAX >> (8 * (LONGEST_HEAD - width))
}
