//! The value index of one field: finds the literals that a value equals, starts with or contains.
//!
//! Equality is one hash lookup. For the other two, a literal is also filed under its *head*, its
//! first eight bytes, with its length. A search slides over the value, asks a small Bloom filter
//! whether a head starts there, and only then looks up the stretches of the lengths filed under it.
//! Unlike an Aho-Corasick automaton, this takes a new literal in constant time, and touches no
//! memory but the filter where nothing matches.

use foldhash::HashMap;
use memchr::memmem;
use smallvec::SmallVec;

use super::outline::bits;
use super::slab::{Interned, Interner, id};

id! {
    /// Counts within one field.
    LiteralId
}

/// Most literals fit inline, which saves a cache miss at each lookup.
type Literal = SmallVec<[u8; 24]>;

impl Interned for Literal {
    type Key<'a> = &'a [u8];

    fn key(&self) -> &[u8] {
        self
    }

    fn has_key(&self, key: &[u8]) -> bool {
        self.as_slice() == key
    }
}

const HEAD: usize = 8;
const HEADS_PER_FILTER_WORD: usize = 4;

#[derive(Default)]
pub(super) struct Literals {
    all: Interner<LiteralId, Literal>,
    /// By head: each length of literal, and how many have it.
    lengths: HashMap<u64, SmallVec<[(u32, u32); 2]>>,
    /// A bit for each width of head. Bits of this and of `filter` outlive their literals until
    /// both are rebuilt.
    widths: u64,
    filter: Vec<u64>,
    /// How many more heads `filter` takes before it is rebuilt.
    room: usize,
}

impl Literals {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// A literal that is to be found within values, `is_part`, is never empty.
    pub fn acquire(&mut self, literal: &[u8], is_part: bool) -> LiteralId {
        let id = self.all.acquire(literal, || Literal::from_slice(literal));
        if is_part && self.all.uses(id) == 1 {
            let lengths = self.lengths.entry(head_of(literal)).or_default();
            match lengths
                .iter_mut()
                .find(|(length, _)| *length as usize == literal.len())
            {
                Some((_, count)) => *count += 1,
                None => {
                    lengths.push((literal.len() as u32, 1));
                    self.announce(head_of(literal));
                }
            }
        }
        id
    }

    pub fn release(&mut self, id: LiteralId) {
        let Some(literal) = self.all.release(id) else {
            return;
        };
        if let Some(lengths) = self.lengths.get_mut(&head_of(&literal)) {
            lengths.retain(|(length, count)| {
                *count -= u32::from(*length as usize == literal.len());
                *count > 0
            });
            if lengths.is_empty() {
                self.lengths.remove(&head_of(&literal));
            }
        }
    }

    fn announce(&mut self, head: u64) {
        if self.room > 0 {
            self.room -= 1;
            return mark(&mut self.filter, &mut self.widths, head);
        }
        let words = (2 * self.lengths.len() / HEADS_PER_FILTER_WORD)
            .max(8)
            .next_power_of_two();
        (self.filter, self.widths) = (vec![0; words], 0);
        self.room = words * HEADS_PER_FILTER_WORD - self.lengths.len();
        for head in self.lengths.keys() {
            mark(&mut self.filter, &mut self.widths, *head);
        }
    }

    pub fn equal_to(&self, value: &[u8]) -> Option<LiteralId> {
        self.all.find(value)
    }

    pub fn prefixes_of(&self, value: &[u8], mut give: impl FnMut(LiteralId)) {
        self.starting_at(value, &mut give);
    }

    /// May give a literal more than once.
    pub fn parts_of(&self, value: &[u8], mut give: impl FnMut(LiteralId)) {
        // Repetitive text under long literals would take quadratic time; then each is searched alone.
        let mut allowance = value.len().saturating_mul(self.len() + HEAD);
        for start in 0..value.len() {
            let compared = self.starting_at(&value[start..], &mut give);
            let Some(left) = allowance.checked_sub(compared) else {
                let found = self
                    .all
                    .iter()
                    .filter(|(_, literal)| memmem::find(value, literal).is_some());
                return found.for_each(|(id, _)| give(id));
            };
            allowance = left;
        }
    }

    /// Gives the literals that `text` starts with, and returns how many bytes that took to compare.
    #[inline]
    fn starting_at(&self, text: &[u8], give: &mut impl FnMut(LiteralId)) -> usize {
        let (window, mut compared) = (head_of(text), 0);
        for width in bits(self.widths) {
            let head = window & (u64::MAX >> (64 - 8 * width));
            let (word, marks) = place_in(&self.filter, head);
            if self.filter[word] & marks != marks {
                continue;
            }
            for (length, _) in self.lengths.get(&head).into_iter().flatten() {
                compared += *length as usize;
                if let Some(id) = text
                    .get(..*length as usize)
                    .and_then(|start| self.all.find(start))
                {
                    give(id);
                }
            }
        }
        compared
    }
}

/// The first bytes as a number, padded with zeros.
#[inline]
fn head_of(text: &[u8]) -> u64 {
    match text.first_chunk::<HEAD>() {
        Some(head) => u64::from_le_bytes(*head),
        None => text
            .iter()
            .rfold(0, |head, byte| head << 8 | u64::from(*byte)),
    }
}

fn mark(filter: &mut [u64], widths: &mut u64, head: u64) {
    let (word, marks) = place_in(filter, head);
    filter[word] |= marks;
    *widths |= 1 << (HEAD - head.leading_zeros() as usize / 8).max(1);
}

/// A word of a Bloom filter whose length is a power of two, and two bits in it.
#[inline]
fn place_in(filter: &[u64], head: u64) -> (usize, u64) {
    let product = u128::from(head) * 0x9E37_79B9_7F4A_7C15;
    let hash = (product >> 64) as u64 ^ product as u64;
    let word = (hash >> 32) as usize & (filter.len() - 1);
    (word, 1 << (hash >> 58) | 1 << (hash >> 26 & 63))
}
