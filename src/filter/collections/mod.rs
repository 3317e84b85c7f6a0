//! The containers that the filter is built from. They know nothing of XPath.
//!
//! With a million subscriptions, time goes to cache misses. So values live in flat vectors under
//! 32-bit IDs, a lookup can be prefetched, and nothing large is copied at once when it grows. A
//! caller first asks for all that it will need, and then reads it:
//!
//! ```text
//! for key in keys { table.prefetch(hash(key)); }   // the misses overlap
//! for key in keys { table.find(hash(key), ..); }
//! ```

mod dictionary;
mod hash_table;
mod hit_set;
mod interner;
mod paged_vec;
mod range32;
mod slab;
mod sparse_map;

pub(super) use dictionary::{Dictionary, WordId};
pub(super) use hash_table::{HashTable, Hashed, mix, prefetch, prefetch_branchless};
pub(super) use hit_set::{HitSet, LargeSet, SmallSet, bits};
pub(super) use interner::{Interned, Interner};
pub(super) use paged_vec::PagedVec;
pub(super) use range32::Range32;
pub(super) use slab::{Slab, SlabId, id};
pub(super) use sparse_map::SparseMap;

/// Grows a vector by a quarter rather than by doubling. The tree has about one short vector for each
/// subscription, so their spare capacity would be much of its memory.
pub(crate) fn reserve_tightly<T>(items: &mut Vec<T>, additional: usize) {
    if items.capacity() - items.len() < additional {
        items.reserve_exact(additional.max(items.len() / 4));
    }
}
