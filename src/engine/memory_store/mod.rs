//! What the database does for the engine, done in memory: for backtests, and for the engine's tests.

mod groups;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::changeset::{Changeset, Ids, NewNotice, Pause};
use super::decide::decide;
use super::evaluation::{Evaluations, Filters, evaluate_expressions};
use super::flap_state::FlapState;
use super::group::NameInType;
use super::incident::{Ending, IncidentRecord, Phase};
use super::inhibition::{CauseKey, Inhibition};
use super::language::Language;
use super::replica::Replica;
use super::rule::Rule;
use super::snapshot::{ActiveMute, Snapshot, StoredEvent, Wanted};
use super::source::SourceRecord;
use super::stream::EventName;
use super::update::{EventText, StoredThing, Update, digest};
use crate::model::{Id, Receiver, Span, Time};
use groups::Groups;

#[derive(Default)]
pub(crate) struct MemoryStore {
    pub catch_up_target: Id,
    pub caught_up_version: Id,
    pub sources: BTreeMap<Id, SourceRecord>,
    pub replicas: BTreeMap<Id, (Replica, String)>,
    pub incidents: BTreeMap<Id, IncidentRecord>,
    /// When each incident's `hold` ended.
    pub opened_at: BTreeMap<Id, Time>,
    pub rules: BTreeMap<Id, Rule>,
    /// Each window of a mute, after its start. There is one owner.
    pub mutes: Vec<(Time, ActiveMute)>,
    /// Any other channel counts as a program's.
    pub receivers: BTreeMap<Id, Receiver>,
    /// Type, key and XML.
    pub event_copies: BTreeMap<Id, [String; 3]>,
    pub notices: Vec<NewNotice>,
    pub pauses: BTreeMap<Id, Pause>,
    /// Each time at which an incident or a group was set to be due, with its type and key.
    pub timers: BTreeSet<(Time, String, String)>,
    event_names: Vec<EventName>,
    things: BTreeMap<NameInType, ThingRecords>,
    groups: Groups,
    /// Each with the time from which it counts.
    causes: BTreeMap<CauseKey, Vec<(Time, Inhibition)>>,
}

#[derive(Default)]
struct ThingRecords {
    replicas: BTreeSet<Id>,
    live_incidents: BTreeSet<Id>,
    /// By the row's ID, with the subscription.
    flap_states: BTreeMap<Id, (Id, FlapState)>,
    /// Oldest first.
    history: Vec<(Time, String)>,
}

impl MemoryStore {
    /// Decides and writes the updates as the runtime's writer does, starting with these results.
    pub fn apply(
        &mut self,
        mut updates: &[Update],
        mut evaluations: Evaluations,
        (filters, language): (&Filters, &Language),
        now: Time,
        ids: &mut Ids,
    ) {
        let mut snapshot = Snapshot::default();
        while !updates.is_empty() {
            let mut taken = *ids;
            let missing = match decide(&snapshot, &evaluations, updates, now, &mut taken) {
                Ok(changeset) => {
                    (updates, *ids) = (&updates[changeset.applied..], taken);
                    self.write(changeset, now);
                    snapshot = Snapshot::default();
                    continue;
                }
                Err(missing) => missing,
            };
            if !missing.records.is_empty() {
                self.load(&mut snapshot, missing.records, now);
                continue;
            }
            for request in &missing.matches {
                filters.evaluate(request, language, now, &mut evaluations);
            }
            evaluate_expressions(
                |_| true,
                &missing.expressions,
                &snapshot,
                language,
                &filters.budgets,
                now,
                &mut evaluations,
            );
        }
    }

    /// Loads only what is asked for, so that the engine has to ask for everything.
    fn load(&self, snapshot: &mut Snapshot, wanted: Wanted, now: Time) {
        snapshot.catch_up_target = self.catch_up_target;
        for (event_type, keys) in wanted.types {
            let loaded = snapshot.types.entry_ref(&event_type).or_default();
            let sources = self
                .sources
                .values()
                .filter(|one| one.event_type == event_type);
            loaded.sources = sources.cloned().collect();
            for key in keys.replicas {
                let replicas = self
                    .replicas_of(&event_type, &key)
                    .map(|(one, _)| one.clone())
                    .collect();
                loaded.replicas.insert(key, replicas);
            }
            for key in keys.incidents {
                let ids = self
                    .thing(&event_type, &key)
                    .into_iter()
                    .flat_map(|one| &one.live_incidents);
                loaded
                    .incidents
                    .insert(key, ids.map(|id| self.incidents[id].clone()).collect());
            }
            for name in keys.event_names {
                let named = self.event_names.iter().filter(|one| one.name == name);
                let named = named.cloned().collect();
                loaded.event_names.insert(name, named);
            }
            for key in keys.flap_states {
                let states = self
                    .thing(&event_type, &key)
                    .into_iter()
                    .flat_map(|one| &one.flap_states);
                let states =
                    states.map(|(id, (subscription, state))| (*id, *subscription, state.clone()));
                loaded.flap_states.insert(key, states.collect());
            }
        }
        (snapshot.withdrawals).extend(wanted.withdrawals.into_iter().map(|id| (id, None)));
        for id in wanted.rules {
            snapshot
                .rules
                .insert(id, self.rules.get(&id).cloned().map(Arc::new));
        }
        let mutes = (self.mutes.iter()).filter(|(start, one)| (*start..one.ends_at).contains(&now));
        if let Some(rule) = self.rules.values().next() {
            (snapshot.mutes).insert(rule.owner, mutes.map(|(_, one)| one.clone()).collect());
        }
        for id in wanted.channels {
            let receiver = self.receivers.get(&id).copied().or(Some(Receiver::Program));
            snapshot.receivers.insert(id, receiver);
        }
        for location in wanted.events {
            let xml = match location {
                StoredEvent::Replica(id) => &self.replicas[&id].1,
                StoredEvent::Copy(id) => &self.event_copies[&id][2],
            };
            (snapshot.events).insert(location, EventText::new(xml.clone()));
        }
        for ((event, span), thing) in wanted.earlier_events {
            let history = self.things.get(&thing).map_or(&[][..], |one| &one.history);
            let then = history[..history.partition_point(|(at, _)| *at <= now - span)].last();
            let xml = then
                .map(|(_, xml)| xml.clone())
                .filter(|xml| !xml.is_empty());
            (snapshot.earlier_events).insert((event, span), xml.map(EventText::new));
        }
        for (owner, key) in wanted.causes {
            let all = self.causes.get(&key).into_iter().flatten();
            let active =
                all.filter(|(from, one)| *from <= now && one.until.is_none_or(|until| until > now));
            (snapshot.causes).insert(
                (owner, key),
                Inhibition::longest(active.map(|(_, one)| *one)),
            );
        }
        snapshot.groups.caught_up_version = self.caught_up_version;
        self.groups.load(&mut snapshot.groups, wanted.groups);
    }

    pub fn write(&mut self, changeset: Changeset, now: Time) {
        (self.sources).extend(changeset.sources.into_iter().map(|(_, one)| (one.id, one)));
        for id in changeset.removed_replicas {
            if let Some((replica, _)) = self.replicas.remove(&id) {
                self.thing_of_replica(&replica).replicas.remove(&id);
            }
        }
        for (replica, xml) in changeset.written_replicas {
            self.put_replica(replica, xml.into_owned());
        }
        for replica in changeset.touched_replicas {
            self.replicas
                .entry(replica.id)
                .and_modify(|stored| stored.0 = replica);
        }
        for record in changeset.incidents {
            self.put_incident(record, now);
        }
        for id in changeset.discarded_incidents {
            if let Some(record) = self.incidents.remove(&id) {
                self.thing_mut(&record.event_type, &record.key)
                    .live_incidents
                    .remove(&id);
            }
        }
        for record in changeset.flap_states {
            let states = &mut self.thing_mut(record.thing.0, record.thing.1).flap_states;
            states.insert(record.id, (record.subscription, record.state));
        }
        for (id, (event_type, key), xml) in changeset.event_copies {
            (self.event_copies).insert(id, [event_type, key, &xml].map(str::to_owned));
        }
        for entry in changeset.history {
            self.add_history(entry.thing, now, entry.xml.into_owned());
        }
        let due = changeset
            .groups
            .groups
            .iter()
            .filter_map(|one| Some((one.due_at?, &one.id)));
        (self.timers).extend(due.map(|(at, id)| (at, id.event_type.clone(), id.name.clone())));
        self.groups.write(changeset.groups);
        self.notices.extend(changeset.notices);
        (self.event_names).extend(changeset.event_names.into_iter().map(|(_, one)| one));
        self.pauses.extend(changeset.pauses);
    }

    fn put_incident(&mut self, record: IncidentRecord, now: Time) {
        let (state, id) = (&record.state, record.id);
        let live = &mut self
            .thing_mut(&record.event_type, &record.key)
            .live_incidents;
        match state.phase {
            Phase::Closed => live.remove(&id),
            _ => live.insert(id),
        };
        if state.phase != Phase::Held {
            self.opened_at.entry(id).or_insert(now);
        }
        (self.timers).extend(
            state
                .due_at
                .map(|at| (at, record.event_type.clone(), record.key.clone())),
        );
        self.incidents.insert(id, record);
    }

    /// Stores a thing that no subscription has seen.
    pub fn add_thing(&mut self, id: Id, source: Id, key: &str, xml: String) {
        let replica = Replica {
            id,
            source,
            key: key.into(),
            leads: true,
            digest: digest(&xml),
            ..Replica::default()
        };
        self.put_replica(replica, xml);
    }

    fn put_replica(&mut self, replica: Replica, xml: String) {
        self.thing_of_replica(&replica).replicas.insert(replica.id);
        self.replicas.insert(replica.id, (replica, xml));
    }

    /// Takes a thing's entries in the order of their times.
    pub fn add_history(&mut self, (event_type, key): (&str, &str), at: Time, xml: String) {
        self.thing_mut(event_type, key).history.push((at, xml));
    }

    /// Makes these incidents the causes. Each counts from `gather` before it began until `gather`
    /// after it closed, which is what holding notices back comes to.
    pub fn set_causes(&mut self, incidents: &[IncidentRecord], gather: Span) {
        self.causes.clear();
        for IncidentRecord {
            id,
            subscription,
            key,
            state,
            ..
        } in incidents
        {
            if state.phase != Phase::Held && state.ending != Some(Ending::News) {
                let (cause, until) = (*id, state.closed_at.map(|at| at + gather));
                let causes = self.causes.entry((*subscription, key.clone())).or_default();
                causes.push((state.began_at - gather, Inhibition { cause, until }));
            }
        }
    }

    /// Records that the subscriptions up to this version have seen every thing, and makes their groups due.
    pub fn finish_catching_up(&mut self, version: Id, now: Time) {
        self.caught_up_version = version;
        for group in self.groups.records_mut() {
            group.due_at = Some(now);
            let id = &group.id;
            self.timers
                .insert((now, id.event_type.clone(), id.name.clone()));
        }
    }

    /// What must be rechecked for these timers. A group's own timer comes without an event.
    pub fn due_things(&self, timers: Vec<NameInType>) -> Vec<StoredThing> {
        let mut things = Vec::new();
        for (event_type, key) in timers {
            let thing = self.stored_thing(&event_type, &key);
            let may_be_group = thing.event.is_some() && !self.groups.is_empty();
            things.push(thing);
            things.extend(may_be_group.then(|| StoredThing {
                id: Id::default(),
                event_type,
                key,
                event: None,
            }));
        }
        things
    }

    pub fn replicas_of(
        &self,
        event_type: &str,
        key: &str,
    ) -> impl Iterator<Item = &(Replica, String)> {
        let ids = self
            .thing(event_type, key)
            .into_iter()
            .flat_map(|one| &one.replicas);
        ids.map(|id| &self.replicas[id])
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

    fn thing(&self, event_type: &str, key: &str) -> Option<&ThingRecords> {
        self.things.get(&(event_type.to_owned(), key.to_owned()))
    }

    fn thing_mut(&mut self, event_type: &str, key: &str) -> &mut ThingRecords {
        self.things
            .entry((event_type.to_owned(), key.to_owned()))
            .or_default()
    }

    fn thing_of_replica(&mut self, replica: &Replica) -> &mut ThingRecords {
        let event_type = self.sources[&replica.source].event_type.clone();
        self.thing_mut(&event_type, &replica.key)
    }
}
