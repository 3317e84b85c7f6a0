//! The writer's copy of the things that it has read or written, which spares a change of a thing
//! every read.
//!
//! Each transaction that writes things stores a new random *version*. The cache takes its changes at
//! once, under that version. So after a rollback, a restore or another node's commit, the stored
//! version is another one, and the cache starts again.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::engine::{Changeset, Digest, Key, Phase, Replica};
use crate::model::Id;
use crate::store::incident_cache::IncidentCache;

/// About 45 MB.
const MAX_THINGS: usize = 200_000;
/// A full cache takes no more things, since replacing them would make every read miss where more
/// than fit are read in turn. After this many refusals it starts again, as its things may be stale.
const MAX_REFUSALS: usize = 20 * MAX_THINGS;

#[derive(Default)]
pub(in crate::store) struct ThingCache {
    version: i64,
    /// By event type and key.
    things: HashMap<String, HashMap<Key, CachedThing>>,
    types_of_sources: HashMap<Id, String>,
    len: usize,
    refusals: usize,
    /// It is emptied with the things, since another node's batch may have changed incidents too.
    pub incidents: IncidentCache,
}

pub(super) struct CachedThing {
    /// In all sources of the type. Their keys are left empty.
    replicas: SmallVec<[Replica; 1]>,
    /// Only changesets begin incidents, so this can be wrong only by being true.
    pub may_have_incidents: bool,
}

impl CachedThing {
    pub fn replicas(&self, key: &Key) -> SmallVec<[Replica; 1]> {
        let with_key = |one| with_key(one, key.clone());
        self.replicas.iter().map(with_key).collect()
    }
}

fn with_key(replica: &Replica, key: Key) -> Replica {
    Replica { key, ..*replica }
}

impl ThingCache {
    /// Empties the cache unless it is of this version.
    pub fn validate(&mut self, version: i64) {
        if self.version != version || self.refusals > MAX_REFUSALS {
            *self = Self {
                version,
                ..Self::default()
            };
        }
    }

    pub fn of_type(&self, event_type: &str) -> Option<&HashMap<Key, CachedThing>> {
        self.things.get(event_type)
    }

    /// What is cached of a source's thing, whatever the version: `Some(None)` if it has no such thing.
    pub fn digest(&self, source: Id, key: &str) -> Option<Option<Digest>> {
        let thing = self
            .of_type(self.types_of_sources.get(&source)?)?
            .get(key)?;
        let own = thing.replicas.iter().find(|one| one.source == source);
        Some(own.map(|replica| replica.digest))
    }

    pub fn add_source(&mut self, source: Id, event_type: &str) {
        (self.types_of_sources.entry(source)).or_insert_with(|| event_type.to_owned());
    }

    /// Adds a thing that was not cached, as it was read from the database.
    pub fn insert(&mut self, event_type: &str, key: &str, replicas: &[Replica]) {
        if self.len >= MAX_THINGS {
            self.refusals += 1;
            return;
        }
        let thing = CachedThing {
            replicas: replicas
                .iter()
                .map(|one| with_key(one, Key::default()))
                .collect(),
            may_have_incidents: true,
        };
        let things = self.things.entry_ref(event_type).or_default();
        self.len += usize::from(things.insert(key.into(), thing).is_none());
    }

    pub fn set_may_have_incidents(&mut self, event_type: &str, key: &str, may_have: bool) {
        if let Some(thing) = (self.things.get_mut(event_type)).and_then(|all| all.get_mut(key)) {
            thing.may_have_incidents = may_have;
        }
    }

    /// Takes a changeset that is being written. `removed` has the source and the key of each of its
    /// removed replicas.
    pub fn apply(&mut self, changeset: &Changeset, removed: &[(Id, String)], version: i64) {
        self.version = version;
        self.incidents.remove_changed(changeset);
        let written = changeset.written_replicas.iter().map(|(one, _)| one);
        for replica in written.chain(&changeset.touched_replicas) {
            let things = self.things_of(replica.source);
            if let Some(thing) = things.and_then(|all| all.get_mut(replica.key.as_str())) {
                thing.replicas.retain(|one| one.id != replica.id);
                thing.replicas.push(with_key(replica, Key::default()));
            }
        }
        for (source, key) in removed {
            let removed = self
                .things_of(*source)
                .and_then(|all| all.remove(key.as_str()));
            self.len -= usize::from(removed.is_some());
        }
        for incident in &changeset.incidents {
            if incident.state.phase != Phase::Closed {
                self.set_may_have_incidents(&incident.event_type, &incident.key, true);
            }
        }
    }

    /// The things of the source's type. If that is not known, no cached thing can be trusted.
    fn things_of(&mut self, source: Id) -> Option<&mut HashMap<Key, CachedThing>> {
        let Some(event_type) = self.types_of_sources.get(&source) else {
            (self.things, self.len) = Default::default();
            return None;
        };
        self.things.get_mut(event_type)
    }
}
