//! What is remembered of a table between polls: which thing each row belongs to, and a hash of the
//! rows from which each thing's stored event was made.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU64;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

/// A thing's position in [`RowIndex::things`].
pub(super) type Slot = u32;

/// A hash of a row's value in the column that `follow` names.
pub(super) type ValueHash = NonZeroU64;

/// The value of every row of a source without `follow`.
pub(super) const NO_VALUE: ValueHash = ValueHash::MAX;

#[derive(Default)]
pub(super) struct Thing {
    /// Empty in a free slot.
    pub key: Box<str>,
    /// The last scan that had a main row of the thing, and the number of its first row there.
    pub scan: u32,
    pub first_row: u32,
    /// A hash of its rows in that scan, in order. `None` if its event must be made again anyway.
    pub rows: Option<NonZeroU64>,
    /// The same for the event that is stored. `None` if that is not known.
    pub stored_rows: Option<NonZeroU64>,
    /// `None` while the thing has no row.
    pub value: Option<ValueHash>,
}

#[derive(Default)]
pub(super) struct RowIndex {
    hasher: RandomState,
    /// Part of each row's hash, so that raising it makes every row new.
    salt: u64,
    /// The schema's signature in the last full scan.
    pub signature: String,
    /// The number of the current scan.
    pub scan: u32,
    pub things: Vec<Thing>,
    free_slots: Vec<Slot>,
    by_key: HashTable<Slot>,
    /// By a row's hash: its thing, and the last scan that had the row.
    by_row: foldhash::HashMap<u64, (Slot, u32)>,
    by_value: BTreeSet<(ValueHash, Slot)>,
    /// How many things have a row.
    pub listed: usize,
    /// The key of a thing whose rows have several values, so that it can't be read by one of them.
    pub key_with_several_values: Option<String>,
    /// Keys that have no row, and may still be stored.
    pub missing: Vec<String>,
    /// With `follow`, by key: each `parent` that nested rows have had with whitespace around it. A
    /// nest that is filtered by the key alone would lack those rows.
    pub untrimmed_parents: foldhash::HashMap<String, BTreeSet<String>>,
}

impl RowIndex {
    pub fn hash(&self, value: impl Hash) -> NonZeroU64 {
        NonZeroU64::new(self.hasher.hash_one(value)).unwrap_or(NonZeroU64::MIN)
    }

    pub fn hash_row(&self, part: usize, row: &[u8]) -> u64 {
        self.hasher.hash_one((self.salt, part, row))
    }

    /// Makes every thing count as changed in the next scan.
    pub fn forget_rows(&mut self) {
        self.salt += 1;
        self.by_row.clear();
    }

    /// Makes room in an empty index, so that growing leaves no outgrown tables with the allocator.
    pub fn reserve(&mut self, things: usize, rows: usize) {
        if self.things.is_empty() {
            self.things.reserve(things);
            self.by_key = HashTable::with_capacity(things);
            self.by_row.reserve(rows);
        }
    }

    pub fn thing_of_row(&mut self, row: u64) -> Option<Slot> {
        let (slot, scan) = self.by_row.get_mut(&row)?;
        *scan = self.scan;
        Some(*slot)
    }

    pub fn remember_row(&mut self, row: u64, slot: Slot) {
        self.by_row.insert(row, (slot, self.scan));
    }

    pub fn forget_row(&mut self, row: u64) {
        self.by_row.remove(&row);
    }

    pub fn find(&self, key: &str) -> Option<Slot> {
        let has_key = |slot: &Slot| *self.things[*slot as usize].key == *key;
        self.by_key
            .find(self.hasher.hash_one(key), has_key)
            .copied()
    }

    /// Whether the thing with this key has a row.
    pub fn lists(&self, key: &str) -> bool {
        (self.find(key)).is_some_and(|slot| self.things[slot as usize].value.is_some())
    }

    pub fn find_or_add(&mut self, key: &str) -> Slot {
        if let Some(slot) = self.find(key) {
            return slot;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.things.push(Thing::default());
            self.things.len() as Slot - 1
        });
        self.things[slot as usize].key = key.into();
        let hash = |slot: &Slot| self.hasher.hash_one(&*self.things[*slot as usize].key);
        self.by_key.insert_unique(hash(&slot), slot, hash);
        slot
    }

    pub fn set_value(&mut self, slot: Slot, value: Option<ValueHash>) {
        let old = std::mem::replace(&mut self.things[slot as usize].value, value);
        if old == value {
            return;
        }
        if let Some(old) = old {
            self.listed -= 1;
            self.by_value.remove(&(old, slot));
        }
        if let Some(value) = value {
            self.listed += 1;
            (self.by_value).extend((value != NO_VALUE).then_some((value, slot)));
        }
    }

    pub fn things_with(&self, value: ValueHash) -> impl Iterator<Item = Slot> {
        let entries = self.by_value.range((value, 0)..=(value, Slot::MAX));
        entries.map(|(_, slot)| *slot)
    }

    /// After a full scan: drops the rows that it lacked, and moves such things to `missing`.
    pub fn drop_unscanned(&mut self) {
        let current = self.scan;
        self.by_row.retain(|_, (_, scan)| *scan == current);
        for slot in 0..self.things.len() as Slot {
            let thing = &self.things[slot as usize];
            if thing.scan == current || thing.key.is_empty() {
                continue;
            }
            let hash = self.hasher.hash_one(&*thing.key);
            if let Ok(entry) = self.by_key.find_entry(hash, |other| *other == slot) {
                entry.remove();
            }
            self.set_value(slot, None);
            let thing = std::mem::take(&mut self.things[slot as usize]);
            self.missing.push(thing.key.into());
            self.free_slots.push(slot);
        }
        let mut missing = std::mem::take(&mut self.missing);
        missing.retain(|key| !self.lists(key));
        self.missing = missing;
    }
}
