//! The writer's copy of the live incidents that it has read. With it, a change of a thing whose
//! incident stays open needs no read.
//!
//! A changeset takes the incidents that it changes out of the cache. After any other write of
//! incidents, their stored version is another one, and the cache starts again.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use crate::engine::{Changeset, IncidentRecord, Key};
use crate::model::Id;

/// After adding about this much, the cache starts again.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(in crate::store) struct IncidentCache {
    version: i64,
    /// By event type and key.
    incidents: HashMap<String, HashMap<Key, Arc<[IncidentRecord]>>>,
    added_bytes: usize,
}

impl IncidentCache {
    /// Empties the cache unless it is of this version.
    pub fn validate(&mut self, version: i64) {
        if self.version != version || self.added_bytes > MAX_BYTES {
            *self = Self {
                version,
                ..Self::default()
            };
        }
    }

    pub fn of_thing(&self, event_type: &str, key: &str) -> Option<&Arc<[IncidentRecord]>> {
        self.incidents.get(event_type)?.get(key)
    }

    /// Takes all live incidents of a thing that was not cached.
    pub fn add(&mut self, event_type: &str, key: &str, incidents: &Arc<[IncidentRecord]>) {
        for incident in incidents.iter() {
            self.added_bytes += size_of::<IncidentRecord>()
                + 2 * key.len()
                + size_of_val(&incident.state.channels[..]);
        }
        let of_type = self.incidents.entry_ref(event_type).or_default();
        of_type.insert(key.into(), incidents.clone());
    }

    /// Forgets the things whose incidents the changeset changes.
    pub fn remove_changed(&mut self, changeset: &Changeset) {
        for incident in &changeset.incidents {
            if let Some(of_type) = self.incidents.get_mut(&incident.event_type) {
                of_type.remove(incident.key.as_str());
            }
        }
        let discarded: HashSet<Id> = changeset.discarded_incidents.iter().copied().collect();
        if !discarded.is_empty() {
            for of_type in self.incidents.values_mut() {
                of_type
                    .retain(|_, of_thing| !of_thing.iter().any(|one| discarded.contains(&one.id)));
            }
        }
    }
}
