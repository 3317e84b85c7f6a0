//! Loads the engine's snapshot, and writes its changeset.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};

use crate::engine::{Changeset, EventText, Rule, Snapshot, StoredEvent, Wanted};
use crate::model::{Id, Time};
use crate::store::{Db, Result, Tx};

impl Tx {
    /// Adds the wanted records to a snapshot. Loaded incidents bring their rules, and rules bring
    /// their owners' mutes.
    pub async fn load_snapshot(
        &mut self,
        snapshot: &mut Snapshot,
        mut wanted: Wanted,
        now: Time,
    ) -> Result<()> {
        snapshot.catch_up_target = self.catch_up_target();
        for (event_type, keys) in &mut wanted.types {
            if !snapshot.types.contains_key(event_type) {
                let sources = self.first_sources_of_type(event_type).await?;
                snapshot.types.entry_ref(event_type).or_default().sources = sources;
            }
            let loaded = snapshot.types.entry_ref(event_type).or_default();
            let replicas =
                (self.replicas_of_type(&loaded.sources, &sorted(&keys.replicas))).await?;
            let mut sources = std::mem::take(&mut keys.sources);
            sources.extend(replicas.iter().map(|replica| replica.source));
            for known in &loaded.sources {
                sources.remove(&known.id);
            }
            (loaded.sources).extend(self.sources_by_id(&Vec::from_iter(sources)).await?);
            let keys_of_replicas = std::mem::take(&mut keys.replicas);
            add_by_key(&mut loaded.replicas, keys_of_replicas, replicas, |one| {
                &one.key
            });

            let incidents = self
                .live_incidents(event_type, &sorted(&keys.incidents))
                .await?;
            (wanted.rules).extend(incidents.iter().map(|incident| incident.subscription));
            add_by_key(
                &mut loaded.incidents,
                keys.incidents.clone(),
                incidents,
                |one| &one.key,
            );
        }
        self.load_rules(snapshot, wanted.rules, now).await?;

        let needs_flap_states = snapshot
            .rules
            .values()
            .flatten()
            .any(Rule::needs_flap_state);
        for (event_type, mut keys) in wanted.types {
            let loaded = &mut snapshot
                .types
                .entry_ref(&event_type)
                .or_default()
                .flap_states;
            if needs_flap_states {
                keys.flap_states.extend(keys.incidents);
            }
            keys.flap_states.retain(|key| !loaded.contains_key(key));
            let rows = self
                .flap_states(&event_type, &sorted(&keys.flap_states))
                .await?;
            loaded.extend(keys.flap_states.into_iter().map(|key| (key, Vec::new())));
            for row in rows {
                let of_thing = loaded.entry(row.key).or_default();
                of_thing.push((row.id, row.subscription, row.state));
            }
        }
        let channels = Vec::from_iter(wanted.channels);
        let receivers = self.receivers(&channels).await?;
        (snapshot.receivers).extend(channels.iter().map(|id| (*id, receivers.get(id).copied())));
        self.load_events(snapshot, wanted.events).await
    }

    /// Writes all of a changeset but its sources and its pauses.
    pub async fn write_changeset(&mut self, changeset: &Changeset<'_>, now: Time) -> Result<()> {
        self.add_event_copies(changeset, now).await?;
        self.put_incidents(&Vec::from_iter(&changeset.incidents))
            .await?;
        self.delete_incidents(&changeset.discarded_incidents)
            .await?;
        self.put_flap_states(&changeset.flap_states).await?;
        self.add_notices(&changeset.notices, now).await?;
        for (source, count) in &changeset.change_counts {
            self.count_changes(*source, *count).await?;
        }
        self.write_replicas(changeset).await
    }
}

impl Db {
    async fn load_rules(
        &mut self,
        snapshot: &mut Snapshot,
        ids: HashSet<Id>,
        now: Time,
    ) -> Result<()> {
        let ids = Vec::from_iter(
            ids.into_iter()
                .filter(|id| !snapshot.rules.contains_key(id)),
        );
        let rules = self.rules(&ids).await?;
        let owners = rules.iter().map(|rule| rule.owner);
        let owners = BTreeSet::from_iter(owners.filter(|id| !snapshot.mutes.contains_key(id)));
        snapshot.rules.extend(ids.into_iter().map(|id| (id, None)));
        (snapshot.rules).extend(rules.into_iter().map(|rule| (rule.id, Some(rule))));
        (snapshot.mutes).extend(owners.iter().map(|owner| (*owner, Vec::new())));
        for (owner, mute) in self.mutes_in_force(&Vec::from_iter(owners), now).await? {
            snapshot.mutes.entry(owner).or_default().push(mute);
        }
        Ok(())
    }

    /// An event that is no longer stored is loaded as empty, and matches nothing.
    async fn load_events(
        &mut self,
        snapshot: &mut Snapshot,
        events: HashSet<StoredEvent>,
    ) -> Result<()> {
        let (mut replicas, mut copies) = (Vec::new(), Vec::new());
        for event in events {
            snapshot.events.insert(event, EventText::new(""));
            match event {
                StoredEvent::Replica(id) => replicas.push(id),
                StoredEvent::Copy(id) => copies.push(id),
            }
        }
        for (table, ids, location) in [
            (
                "things",
                replicas,
                StoredEvent::Replica as fn(Id) -> StoredEvent,
            ),
            ("events", copies, StoredEvent::Copy),
        ] {
            let sql = format!("SELECT id, xml FROM {table} WHERE id IN (…)");
            for (id, xml) in self.all_in::<(Id, String)>(&sql, &[], &ids).await? {
                snapshot.events.insert(location(id), EventText::new(xml));
            }
        }
        Ok(())
    }
}

/// An index is read fastest in the order of its keys.
fn sorted(keys: &HashSet<String>) -> Vec<&str> {
    let mut keys = Vec::from_iter(keys.iter().map(String::as_str));
    keys.sort_unstable();
    keys
}

/// Gives each of the keys an entry, which is empty if no record has that key.
fn add_by_key<T>(
    map: &mut HashMap<String, Vec<T>>,
    keys: HashSet<String>,
    records: Vec<T>,
    key_of: fn(&T) -> &String,
) {
    map.extend(keys.into_iter().map(|key| (key, Vec::new())));
    for record in records {
        if let Some(of_key) = map.get_mut(key_of(&record)) {
            of_key.push(record);
        }
    }
}
