//! Loads the engine's snapshot, and writes its changeset.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use crate::engine::{
    Changeset, EventText, IncidentRecord, Key, Rule, Snapshot, StoredEvent, TypeSnapshot, Wanted,
    WantedKeys,
};
use crate::model::{Id, Time, lock};
use crate::store::thing_cache::CachedThing;
use crate::store::{Db, Result, Tx};

/// With this many incidents and as many things, the incidents go to disk while the things are written.
const MIN_ROWS_TO_SYNC_EARLY: usize = 200;

impl Tx {
    /// Adds the wanted records to a snapshot. Loaded incidents bring their rules, and rules bring
    /// their owners' mutes.
    ///
    /// It must come before the transaction's writes of rules and incidents, since the caches learn of
    /// those only at the commit.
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
            self.load_replicas(event_type, keys, loaded).await?;
            self.load_event_names(event_type, keys, loaded).await?;
            for (key, incidents) in self.load_incidents(event_type, keys, loaded).await? {
                (wanted.rules).extend(incidents.iter().map(|incident| incident.subscription));
                // A recovery is checked against the thing's event before.
                let matched = keys.matched.get(&key).map_or(&[][..], |ids| ids);
                let may_recover =
                    |one: &IncidentRecord| matched.binary_search(&one.subscription).is_err();
                if keys.has_updates && incidents.iter().any(may_recover) {
                    let replicas = loaded.replicas.get(&key).into_iter().flatten();
                    let leader = replicas.filter(|one| one.leads);
                    (wanted.events).extend(leader.map(|one| StoredEvent::Replica(one.id)));
                }
                loaded.incidents.insert(key, incidents);
            }
        }
        self.load_rules(snapshot, wanted.rules, now).await?;

        let needs_flap_states = snapshot
            .rules
            .values()
            .flatten()
            .any(|rule| rule.needs_flap_state());
        for (event_type, mut keys) in wanted.types {
            let of_type = snapshot.types.entry_ref(&event_type).or_default();
            if needs_flap_states {
                keys.flap_states.extend(of_type.incidents.keys().cloned());
            }
            let loaded = &mut of_type.flap_states;
            keys.flap_states.retain(|key| !loaded.contains_key(key));
            let rows = self
                .flap_states(&event_type, &sorted(&keys.flap_states))
                .await?;
            loaded.extend(keys.flap_states.into_iter().map(|key| (key, Vec::new())));
            for row in rows {
                let of_thing = loaded.entry(row.key.into()).or_default();
                of_thing.push((row.id, row.subscription, row.state));
            }
        }
        (self.load_earlier_events(&mut snapshot.earlier_events, wanted.earlier_events, now))
            .await?;
        self.load_groups(&mut snapshot.groups, wanted.groups)
            .await?;
        self.load_causes(&mut snapshot.causes, wanted.causes, now)
            .await?;
        let channels = Vec::from_iter(wanted.channels);
        let receivers = self.receivers(&channels).await?;
        (snapshot.receivers).extend(channels.iter().map(|id| (*id, receivers.get(id).copied())));
        let ending = Vec::from_iter(wanted.withdrawals);
        (snapshot.withdrawals).extend(ending.iter().map(|id| (*id, None)));
        for (id, reason) in self.withdrawal_reasons(&ending).await? {
            (snapshot.withdrawals).insert(id, Some((reason, self.pace_of(id).await?)));
        }
        self.load_events(snapshot, wanted.events).await
    }

    /// Loads the wanted replicas with their sources.
    async fn load_replicas(
        &mut self,
        event_type: &str,
        keys: &mut WantedKeys,
        loaded: &mut TypeSnapshot,
    ) -> Result<()> {
        let (mut uncached, mut sources) = (Vec::new(), take(&mut keys.sources));
        loaded.replicas.reserve(keys.replicas.len());
        self.with_cached_things(event_type, take(&mut keys.replicas), |key, thing| {
            let Some(replicas) = thing.map(|thing| thing.replicas(&key)) else {
                return uncached.push(key);
            };
            (replicas.iter()).for_each(|replica| _ = sources.insert(replica.source));
            loaded.replicas.insert(key, replicas);
        });
        let read = (self.replicas_of_type(&loaded.sources, &sorted(&uncached))).await?;
        (loaded.replicas).extend(uncached.iter().map(|key| (key.clone(), Default::default())));
        for replica in read {
            sources.insert(replica.source);
            (loaded.replicas.entry(replica.key.clone()).or_default()).push(replica);
        }
        for known in &loaded.sources {
            sources.remove(&known.id);
        }
        (loaded.sources).extend(self.sources_by_id(&Vec::from_iter(sources)).await?);
        if let Some(mut cache) = self.thing_cache() {
            (loaded.sources.iter()).for_each(|source| cache.add_source(source.id, event_type));
            // A new thing may never change, and a recheck goes through all things once.
            for key in uncached.iter().filter(|_| keys.has_updates) {
                if !loaded.replicas[key].is_empty() {
                    cache.insert(event_type, key, &loaded.replicas[key]);
                }
            }
        }
        Ok(())
    }

    /// Gives each wanted thing an empty list of incidents, and returns the lists that are not empty.
    async fn load_incidents(
        &mut self,
        event_type: &str,
        keys: &mut WantedKeys,
        loaded: &mut TypeSnapshot,
    ) -> Result<Vec<(Key, Arc<[IncidentRecord]>)>> {
        let (mut to_read, none) = (Vec::new(), Arc::<[IncidentRecord]>::from([]));
        loaded.incidents.reserve(keys.incidents.len());
        self.with_cached_things(event_type, take(&mut keys.incidents), |key, thing| {
            if thing.is_none_or(|thing| thing.may_have_incidents) {
                to_read.push(key.clone());
            }
            loaded.incidents.insert(key, none.clone());
        });
        let mut by_thing = Vec::new();
        if let Some(cache) = self.thing_cache() {
            to_read.retain(|key| {
                let cached = cache.incidents.of_thing(event_type, key);
                by_thing.extend(cached.map(|incidents| (key.clone(), incidents.clone())));
                cached.is_none()
            });
        }
        let mut read = HashMap::<Key, Vec<IncidentRecord>>::new();
        for incident in self.live_incidents(event_type, &sorted(&to_read)).await? {
            (read.entry(Key::from(&incident.key)).or_default()).push(incident);
        }
        let mut cache = self.thing_cache();
        for key in to_read {
            let incidents = read.remove(&key).map(Arc::<[_]>::from);
            if let Some(cache) = &mut cache {
                cache.set_may_have_incidents(event_type, &key, incidents.is_some());
                if let Some(incidents) = incidents.as_ref().filter(|_| keys.has_updates) {
                    cache.incidents.add(event_type, &key, incidents);
                }
            }
            by_thing.extend(incidents.map(|incidents| (key, incidents)));
        }
        Ok(by_thing)
    }

    async fn cached_or_read_rules(&mut self, ids: &[Id]) -> Result<Vec<Arc<Rule>>> {
        let (version, mut rules, mut to_read) = (self.rules_version(), Vec::new(), Vec::new());
        {
            let mut cache = lock(&self.shared.rule_cache);
            let cached = cache.at(version);
            for id in ids {
                match cached.get(id) {
                    Some(rule) => rules.push(rule.clone()),
                    None => to_read.push(*id),
                }
            }
        }
        let read = self.rules_with_all_channels(&to_read).await?;
        let read = Vec::from_iter(read.into_iter().map(Arc::new));
        lock(&self.shared.rule_cache).add(version, read.iter().cloned());
        rules.extend(read);
        let inactive = self.inactive_channels(&rules).await?;
        let is_inactive = |channel: &Id| inactive.contains(channel);
        for rule in rules.iter_mut().filter(|_| !inactive.is_empty()) {
            if rule.channel_lists().flatten().any(is_inactive) {
                Arc::make_mut(rule).remove_channels(is_inactive);
            }
        }
        Ok(rules)
    }

    fn with_cached_things(
        &self,
        event_type: &str,
        keys: HashSet<Key>,
        mut visit: impl FnMut(Key, Option<&CachedThing>),
    ) {
        let cache = self.thing_cache();
        let things = cache.as_ref().and_then(|cache| cache.of_type(event_type));
        for key in keys {
            let thing = things.and_then(|things| things.get(key.as_str()));
            visit(key, thing);
        }
    }

    fn update_thing_cache(&mut self, changeset: &Changeset<'_>, removed: &[(Id, String)]) {
        let version = fastrand::i64(..);
        if let Some(mut cache) = self.thing_cache() {
            cache.apply(changeset, removed, version);
        }
        self.counters.things_version = version;
    }

    /// Writes all of a changeset but its sources and its pauses.
    ///
    /// Reads go first, because a read waits for the writes before it. Those can otherwise run while the
    /// next rows are being built.
    pub async fn write_changeset(&mut self, changeset: &Changeset<'_>, now: Time) -> Result<()> {
        let sql = "SELECT source, key FROM things WHERE id IN (…)";
        let removed = self.all_in(sql, &[], &changeset.removed_replicas).await?;
        self.write_groups(&changeset.groups).await?;
        self.add_notices(&changeset.notices, now).await?;
        self.add_history(&changeset.history, now).await?;
        self.add_event_copies(changeset, now).await?;
        // `update_thing_cache` drops these incidents, so the rest of the cache stays valid.
        let outdated = self.outdated;
        self.put_incidents(&Vec::from_iter(&changeset.incidents))
            .await?;
        self.delete_incidents(&changeset.discarded_incidents)
            .await?;
        self.outdated = outdated;
        self.put_flap_states(&changeset.flap_states).await?;
        self.add_inhibition_waits(&changeset.inhibition_waits, now)
            .await?;
        for (source, count) in &changeset.change_counts {
            self.count_changes(*source, *count).await?;
        }
        self.delete_event_names(&changeset.removed_replicas).await?;
        self.put_event_names(&changeset.event_names).await?;
        if changeset
            .incidents
            .len()
            .min(changeset.written_replicas.len())
            >= MIN_ROWS_TO_SYNC_EARLY
        {
            self.sync_early()?;
        }
        self.write_replicas(changeset).await?;
        self.update_thing_cache(changeset, &removed);
        Ok(())
    }

    async fn load_rules(
        &mut self,
        snapshot: &mut Snapshot,
        ids: HashSet<Id>,
        now: Time,
    ) -> Result<()> {
        let mut ids = Vec::from_iter(
            ids.into_iter()
                .filter(|id| !snapshot.rules.contains_key(id)),
        );
        ids.sort_unstable();
        let rules = self.cached_or_read_rules(&ids).await?;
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
}

impl Db {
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
fn sorted<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Vec<&'a str> {
    let mut keys = Vec::from_iter(keys.into_iter().map(Key::as_str));
    keys.sort_unstable();
    keys
}
