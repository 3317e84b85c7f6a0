//! Which subscriptions each query stands for. Most queries have one, which is stored in a compact
//! array, as listing an event's matches reads nothing else.

use foldhash::HashMap;

use super::collections::{HashTable, Hashed, SlabId, mix};
use super::program::QueryId;

/// In [`Subscribers::sole`], marks a query whose subscriptions are in `several`.
const SEVERAL: u64 = u64::MAX;

/// Where a subscription's ID is stored.
#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    query: QueryId,
    /// The subscription's index among those of the query.
    index: u32,
}

impl Hashed for Slot {
    fn hash(&self) -> u32 {
        self.hash
    }
}

#[derive(Default)]
pub(super) struct Subscribers {
    /// Indexed by query.
    sole: Vec<u64>,
    several: HashMap<QueryId, Vec<u64>>,
    slots: HashTable<Slot>,
}

impl Subscribers {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// The array that [`Self::list`] reads, for prefetching.
    pub fn by_query(&self) -> &[u64] {
        &self.sole
    }

    pub fn of(&self, query: QueryId) -> &[u64] {
        match self.sole.get(query.index()) {
            Some(&SEVERAL) | None => self.several.get(&query).map_or(&[], Vec::as_slice),
            Some(only) => std::slice::from_ref(only),
        }
    }

    /// Replaces `ids` by the subscriptions of these queries.
    pub fn list<'a>(&self, queries: impl Iterator<Item = &'a QueryId> + Clone, ids: &mut Vec<u64>) {
        ids.clear();
        // Usually every query has one subscription, and this branch-free loop is enough.
        ids.extend(queries.clone().map(|query| self.sole[query.index()]));
        if ids.contains(&SEVERAL) {
            ids.clear();
            queries.for_each(|query| ids.extend_from_slice(self.of(*query)));
        }
    }

    pub fn prefetch(&self, id: u64) {
        self.slots.prefetch(mix(id));
    }

    fn slot(&self, id: u64) -> Option<Slot> {
        let is_it =
            |slot: &Slot| slot.hash == mix(id) && self.of(slot.query)[slot.index as usize] == id;
        self.slots.find(mix(id), is_it).copied()
    }

    /// Adds a subscription that is not there yet. Returns whether it is the query's first.
    pub fn insert(&mut self, id: u64, query: QueryId) -> bool {
        let (hash, index) = (mix(id), self.of(query).len() as u32);
        self.slots.insert(Slot { hash, query, index });
        self.sole
            .resize(self.sole.len().max(query.index() + 1), SEVERAL);
        let sole = &mut self.sole[query.index()];
        if index == 0 && id != SEVERAL {
            *sole = id;
        } else {
            let earlier = Some(std::mem::replace(sole, SEVERAL)).filter(|id| *id != SEVERAL);
            let ids = self.several.entry(query).or_default();
            ids.extend(earlier.into_iter().chain([id]));
        }
        index == 0
    }

    /// Removes a subscription, and returns its query.
    pub fn remove(&mut self, id: u64) -> Option<QueryId> {
        let Slot { hash, query, index } = self.slot(id)?;
        let is_at = |index| move |slot: &Slot| (slot.query, slot.index) == (query, index);
        self.slots.remove(hash, is_at(index));
        self.sole[query.index()] = SEVERAL;
        if let Some(ids) = self.several.get_mut(&query) {
            ids.swap_remove(index as usize);
            if let Some(moved) = ids.get(index as usize)
                && let Some(slot) = self.slots.find_mut(mix(*moved), is_at(ids.len() as u32))
            {
                slot.index = index;
            }
            if ids.is_empty() {
                self.several.remove(&query);
            }
        }
        Some(query)
    }

    #[cfg(test)]
    pub fn query_of(&self, id: u64) -> Option<QueryId> {
        self.slot(id).map(|slot| slot.query)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_query_has_the_subscriptions_that_a_map_gives_it() {
        let (mut subscribers, mut map) = (Subscribers::default(), BTreeMap::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (id, query) = (u64::MAX - rng.u64(..12), QueryId::new(rng.usize(..5)));
            assert_eq!(subscribers.remove(id), map.remove(&id));
            if rng.bool() {
                let is_first = !map.values().any(|other| *other == query);
                assert_eq!(subscribers.insert(id, query), is_first);
                map.insert(id, query);
            }
            let mut ids = subscribers.of(query).to_vec();
            ids.sort_unstable();
            let wanted = map.iter().filter(|(_, other)| **other == query);
            assert_eq!(ids, Vec::from_iter(wanted.map(|(id, _)| *id)));
        }
    }
}
