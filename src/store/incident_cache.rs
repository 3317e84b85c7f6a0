//! The writer's copy of the live incidents that it has read. With it, a change of a thing whose
//! incident stays open needs no read.
//!
//! A changeset takes the incidents that it changes out of the cache. After any other write of
//! incidents, their stored version is another one, and the cache starts again.

use hashbrown::{HashMap, HashSet};

use crate::engine::{Changeset, IncidentRecord};
use crate::model::Id;

/// After adding about this much, the cache starts again.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(in crate::store) struct IncidentCache {
    version: i64,
    /// By event type and key.
    incidents: HashMap<String, HashMap<String, Vec<IncidentRecord>>>,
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

    pub fn of_thing(&self, event_type: &str, key: &str) -> Option<&Vec<IncidentRecord>> {
        self.incidents.get(event_type)?.get(key)
    }

    /// Takes all live incidents of some things that were not cached.
    pub fn add(&mut self, incidents: &[IncidentRecord]) {
        for incident in incidents {
            self.added_bytes += size_of::<IncidentRecord>()
                + 2 * incident.key.len()
                + size_of_val(&incident.state.channels[..]);
            let of_type = self.incidents.entry_ref(&incident.event_type).or_default();
            (of_type.entry_ref(&incident.key).or_default()).push(incident.clone());
        }
    }

    /// Forgets the things whose incidents the changeset changes.
    pub fn remove_changed(&mut self, changeset: &Changeset) {
        for incident in &changeset.incidents {
            if let Some(of_type) = self.incidents.get_mut(&incident.event_type) {
                of_type.remove(&incident.key);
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
