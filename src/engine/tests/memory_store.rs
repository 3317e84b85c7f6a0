//! What the database does for the engine, done in memory.

use std::collections::BTreeMap;

use crate::engine::*;
use crate::model::{Id, Receiver, Time};

#[derive(Default)]
pub(super) struct MemoryStore {
    pub catch_up_target: Id,
    pub sources: BTreeMap<Id, SourceRecord>,
    pub replicas: BTreeMap<Id, (Replica, String)>,
    pub incidents: BTreeMap<Id, IncidentRecord>,
    pub rules: BTreeMap<Id, Rule>,
    /// ID, expression and end. There is one owner.
    pub mutes: Vec<(Id, String, Time)>,
    /// Type, key and XML.
    pub event_copies: BTreeMap<Id, [String; 3]>,
    pub notices: Vec<NewNotice>,
    pub pauses: BTreeMap<Id, Pause>,
    pub outages: BTreeMap<outages::Outage, Vec<outages::BlindChannel>>,
    pub event_names: Vec<EventName>,
    flap_states: BTreeMap<Id, ([String; 2], Id, FlapState)>,
}

impl MemoryStore {
    /// Loads only what is asked for, so that the engine has to ask for everything.
    pub fn load(&self, snapshot: &mut Snapshot, wanted: Wanted, now: Time) {
        snapshot.catch_up_target = self.catch_up_target;
        for (event_type, keys) in wanted.types {
            let loaded = snapshot.types.entry_ref(&event_type).or_default();
            let sources = self.sources.values();
            loaded.sources = sources
                .filter(|one| one.event_type == event_type)
                .cloned()
                .collect();
            for key in keys.replicas {
                let replicas = self
                    .replicas_of(&event_type, &key)
                    .map(|(one, _)| one.clone());
                let replicas = replicas.collect();
                loaded.replicas.insert(key, replicas);
            }
            for key in keys.incidents {
                let live = self.incidents.values().filter(|one| {
                    (&one.event_type, &one.key) == (&event_type, &key)
                        && one.state.phase != Phase::Closed
                });
                let live = live.cloned().collect();
                loaded.incidents.insert(key, live);
            }
            for name in keys.event_names {
                let named = self.event_names.iter().filter(|one| one.name == name);
                let named = named.cloned().collect();
                loaded.event_names.insert(name, named);
            }
            for key in keys.flap_states {
                let states = (self.flap_states.iter())
                    .filter(|(_, (thing, ..))| *thing == [&*event_type, &*key])
                    .map(|(id, (_, subscription, state))| (*id, *subscription, state.clone()));
                let states = states.collect();
                loaded.flap_states.insert(key, states);
            }
        }
        for id in wanted.rules {
            snapshot.rules.insert(id, self.rules.get(&id).cloned());
        }
        let mutes = self.mutes.iter().filter(|(.., ends_at)| *ends_at > now);
        let mutes = mutes.cloned().map(|(id, xpath, ends_at)| ActiveMute {
            id,
            xpath,
            ends_at,
            subscriptions: Vec::new(),
        });
        snapshot.mutes.insert(Id::default(), mutes.collect());
        let channels = wanted.channels.into_iter();
        (snapshot.receivers).extend(channels.map(|id| (id, Some(Receiver::Program))));
        for location in wanted.events {
            let xml = match location {
                StoredEvent::Replica(id) => &self.replicas[&id].1,
                StoredEvent::Copy(id) => &self.event_copies[&id][2],
            };
            snapshot
                .events
                .insert(location, EventText::new(xml.clone()));
        }
    }

    pub fn write(&mut self, changeset: Changeset) {
        (self.sources).extend(changeset.sources.into_iter().map(|(_, one)| (one.id, one)));
        self.replicas
            .retain(|id, _| !changeset.removed_replicas.contains(id));
        for (replica, xml) in changeset.written_replicas {
            self.replicas
                .insert(replica.id, (replica, xml.into_owned()));
        }
        for replica in changeset.touched_replicas {
            let id = replica.id;
            self.replicas.get_mut(&id).unwrap().0 = replica;
        }
        (self.incidents).extend(changeset.incidents.into_iter().map(|one| (one.id, one)));
        self.incidents
            .retain(|id, _| !changeset.discarded_incidents.contains(id));
        for record in changeset.flap_states {
            let thing = [record.thing.0, record.thing.1].map(str::to_owned);
            (self.flap_states).insert(record.id, (thing, record.subscription, record.state));
        }
        for (id, (event_type, key), xml) in changeset.event_copies {
            (self.event_copies).insert(id, [event_type, key, &xml].map(str::to_owned));
        }
        self.notices.extend(changeset.notices);
        (self.event_names).extend(changeset.event_names.into_iter().map(|(_, one)| one));
        self.pauses.extend(changeset.pauses);
    }

    pub fn replicas_of(
        &self,
        event_type: &str,
        key: &str,
    ) -> impl Iterator<Item = &(Replica, String)> {
        self.replicas.values().filter(move |(one, _)| {
            one.key == key && self.sources[&one.source].event_type == event_type
        })
    }

    /// Whether the source has things, and healthy sources report them all.
    pub fn is_covered(&self, source: &SourceRecord) -> bool {
        let own = self
            .replicas
            .values()
            .filter(|(one, _)| one.source == source.id);
        let is_reported = |(own, _): &(Replica, String)| {
            (self.replicas_of(&source.event_type, &own.key))
                .any(|(other, _)| self.sources[&other.source].is_healthy() && other.misses == 0)
        };
        own.clone().next().is_some() && own.clone().all(is_reported)
    }

    pub fn stored_thing(&self, event_type: &str, key: &str) -> StoredThing {
        let leader = self
            .replicas_of(event_type, key)
            .min_by_key(|(one, _)| (!one.leads, one.id));
        StoredThing {
            id: leader.map(|(one, _)| one.id).unwrap_or_default(),
            event_type: event_type.to_owned(),
            key: key.to_owned(),
            event: leader.map(|(_, xml)| EventText::new(xml.clone())),
        }
    }
}
