//! A string interner tuned for short words, because every name of every event is looked up in it.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::FixedState;

use super::hash_table::{HashTable, Hashed, mix};
use super::slab::{Slab, id};

id! {
    /// Unique within one dictionary.
    WordId
}

/// A word's length and its first and last bytes. It identifies a short word, and compares fast.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint(usize, u64, u64);

impl Fingerprint {
    const MAX_EXACT_LENGTH: usize = 16;

    #[inline(always)]
    fn of(word: &[u8]) -> Self {
        let byte_at = |index: usize| word.get(index).map_or(0, |byte| u64::from(*byte));
        let (first, last) =
            if let (Some(first), Some(last)) = (word.first_chunk(), word.last_chunk()) {
                (u64::from_le_bytes(*first), u64::from_le_bytes(*last))
            } else if let (Some(first), Some(last)) = (word.first_chunk(), word.last_chunk()) {
                (
                    u32::from_le_bytes(*first).into(),
                    u32::from_le_bytes(*last).into(),
                )
            } else {
                (byte_at(0) << 8 | byte_at(1), byte_at(2))
            };
        Self(word.len(), first, last)
    }

    #[inline(always)]
    fn hash(self) -> u32 {
        mix(self.1 ^ self.2.rotate_left(29))
    }
}

struct WordEntry {
    fingerprint: Fingerprint,
    hash: u32,
    id: WordId,
}

impl Hashed for WordEntry {
    const MAX_SPARSE_SLOTS: usize = 1024;

    fn hash(&self) -> u32 {
        self.hash
    }
}

fn hash_of(word: &[u8]) -> u32 {
    match word.len() <= Fingerprint::MAX_EXACT_LENGTH {
        true => Fingerprint::of(word).hash(),
        false => FixedState::default().hash_one(word) as u32,
    }
}

/// A map from words to values of `T`, in which each word also has an ID.
#[derive(Default)]
pub(crate) struct Dictionary<T> {
    entries: HashTable<WordEntry>,
    words: Slab<WordId, (Box<str>, T)>,
}

impl<T: Default> Dictionary<T> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline(always)]
    pub fn find(&self, word: &[u8]) -> Option<WordId> {
        if word.len() > Fingerprint::MAX_EXACT_LENGTH {
            return self.find_long(word);
        }
        let fingerprint = Fingerprint::of(word);
        let entry = self
            .entries
            .find(fingerprint.hash(), |entry| entry.fingerprint == fingerprint)?;
        Some(entry.id)
    }

    #[inline(never)]
    fn find_long(&self, word: &[u8]) -> Option<WordId> {
        let hash = hash_of(word);
        let is_match =
            |entry: &WordEntry| entry.hash == hash && self.words[entry.id].0.as_bytes() == word;
        Some(self.entries.find(hash, is_match)?.id)
    }

    pub fn find_or_add(&mut self, word: &str) -> WordId {
        let bytes = word.as_bytes();
        self.find(bytes).unwrap_or_else(|| {
            let id = self.words.insert((word.into(), T::default()));
            let (fingerprint, hash) = (Fingerprint::of(bytes), hash_of(bytes));
            self.entries.insert(WordEntry {
                fingerprint,
                hash,
                id,
            });
            id
        })
    }

    pub fn remove(&mut self, id: WordId) {
        let (word, _) = self.words.remove(id);
        self.entries
            .remove(hash_of(word.as_bytes()), |entry| entry.id == id);
    }

    pub fn word(&self, id: WordId) -> &str {
        &self.words[id].0
    }
}

impl<T> Index<WordId> for Dictionary<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: WordId) -> &T {
        &self.words[id].1
    }
}

impl<T> IndexMut<WordId> for Dictionary<T> {
    fn index_mut(&mut self, id: WordId) -> &mut T {
        &mut self.words[id].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_words_that_differ_in_any_one_byte() {
        let mut dictionary = Dictionary::<()>::default();
        let words: Vec<String> = (0..40)
            .flat_map(|length| {
                let spelled =
                    move |odd| (0..length).map(move |at| if at == odd { 'b' } else { 'a' });
                (0..=length).map(move |odd| spelled(odd).collect())
            })
            .collect();
        for word in &words {
            assert_eq!(dictionary.find(word.as_bytes()), None);
            dictionary.find_or_add(word);
        }
        for word in &words {
            let id = dictionary.find(word.as_bytes()).unwrap();
            assert_eq!(dictionary.word(id), word);
            dictionary.remove(id);
        }
        assert!(dictionary.is_empty());
    }
}
