//! Working out what a file changes. Everything that parses or validates happens here, with no lock held.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::entry::{Entry, PlannedChannel};
use super::inventory::Inventory;
use super::names::{REFERENCES, retain_texts};
use super::outcome::{Applied, Kind};
use super::tables::{Place, RulesFile, Table, UNKNOWN};
use crate::model::wording::grouped;
use crate::model::{Id, Time, nearest};
use crate::services::audit::Audited;
use crate::services::channel_json::NewChannelJson;
use crate::services::mutes::MuteJson;
use crate::services::subscription_json::{DefaultChannels, SubscriptionJson};
use crate::services::subscriptions::{AllowedTargets, MAX_PER_REQUEST};
use crate::services::{Result, ServiceError, Services, channels, mutes, subscriptions};
use crate::store::{Managed, Mute, SubscriptionRecord, User};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Apply {
        prune: bool,
    },
    /// Skips or adapts what the user may not have, and marks nothing as managed.
    Import,
}

/// What is to be created or changed, in the form that it will have, and what is to be deleted.
pub(super) struct Plan {
    pub inventory: Inventory,
    pub channels: Vec<(Place, PlannedChannel)>,
    pub subscriptions: Vec<(Place, SubscriptionRecord)>,
    pub mutes: Vec<(Place, Mute)>,
    /// Each with its name.
    pub deleted: BTreeMap<Id, String>,
    pub managed: Vec<Managed>,
    /// Records that were made by hand and have left the file. They are kept, but no longer managed.
    pub released: Vec<Id>,
    pub applied: Applied,
    /// Whether an import has more changes than one transaction takes.
    pub has_more: bool,
}

struct Planner<'a> {
    services: &'a Services,
    user: &'a User,
    file: &'a RulesFile,
    mode: Mode,
    defaults: DefaultChannels,
    allowed: AllowedTargets,
    /// For an import, how many tables needed each adaptation.
    adapted: BTreeMap<&'static str, usize>,
    plan: Plan,
}

impl Plan {
    pub async fn new(
        services: &Services,
        user: &User,
        file: &RulesFile,
        mode: Mode,
        inventory: Inventory,
    ) -> Result<Self> {
        let mut planner = Planner {
            services,
            user,
            file,
            mode,
            defaults: channels::defaults(services, user).await?,
            allowed: AllowedTargets {
                owners: inventory.owners.clone(),
                channels: inventory
                    .channels
                    .values()
                    .map(|one| (one.owner, one.id))
                    .collect(),
            },
            adapted: BTreeMap::new(),
            plan: Self {
                inventory,
                channels: Vec::new(),
                subscriptions: Vec::new(),
                mutes: Vec::new(),
                deleted: BTreeMap::new(),
                managed: Vec::new(),
                released: Vec::new(),
                applied: Applied::default(),
                has_more: false,
            },
        };
        let mut entries = planner.identify()?;
        reserve_ids(services, &mut entries).await?;
        tokio::task::block_in_place(|| planner.plan_all(&entries))?;
        Ok(planner.plan)
    }
}

/// New records get their IDs now, so that the other tables can refer to them.
async fn reserve_ids(services: &Services, entries: &mut [Entry<'_>]) -> Result<()> {
    let new = Vec::from_iter(entries.iter_mut().filter(|entry| entry.id == Id::default()));
    if new.is_empty() {
        return Ok(());
    }
    let mut tx = services.store.write_metadata().await?;
    for entry in new {
        entry.id = tx.next_id();
    }
    Ok(tx.commit().await?)
}

impl<'a> Planner<'a> {
    /// Finds each table's owner, and the stored record with its name. A new record's ID stays at the default.
    fn identify(&mut self) -> Result<Vec<Entry<'a>>> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for table in &self.file.tables {
            let (Place(kind, _), name) = (table.place, &table.name);
            let owner = match &table.keys["team"] {
                Value::Null => self.user.id,
                team => {
                    match self.find(Kind::Team, self.user.id, team.as_str().unwrap_or_default()) {
                        Some(team) => team,
                        None if self.mode == Mode::Import => {
                            self.adapt(
                                "belonged to a team that you are not in, and will be your own",
                            );
                            self.user.id
                        }
                        None => {
                            return Err(self.file.invalid(
                                table.place,
                                format!("team: you are in no team named {team}"),
                            ));
                        }
                    }
                }
            };
            let id = self
                .plan
                .inventory
                .names
                .id(kind, owner, name)
                .unwrap_or_default();
            let needs_address_or_secret = table.keys.to_string().contains(UNKNOWN)
                || (id == Id::default() && kind == Kind::Channel && table.keys["kind"] == "email");
            if !seen.insert((kind, owner, name)) {
                if self.mode != Mode::Import {
                    return Err(self
                        .file
                        .invalid(table.place, format!("name: another {kind} has it too")));
                }
                self.skip(table, "another has the same name");
            } else if self.mode == Mode::Import && needs_address_or_secret {
                match id == Id::default() {
                    true => self.skip(
                        table,
                        "it needs an address or a secret that an import can't give",
                    ),
                    false => self.plan.applied.unchanged += 1,
                }
            } else {
                entries.push(Entry { table, id, owner });
            }
        }
        self.follow_moves(&mut entries);
        Ok(entries)
    }

    /// A subscription whose `team` was edited is handed over, and so keeps its incidents.
    fn follow_moves(&self, entries: &mut [Entry]) {
        let Inventory {
            managed,
            subscriptions,
            ..
        } = &self.plan.inventory;
        let named = HashSet::<Id>::from_iter(entries.iter().map(|entry| entry.id));
        let unnamed = subscriptions.keys().filter(|id| !named.contains(id));
        let own = unnamed
            .filter_map(|id| managed.get(id))
            .filter(|one| one.applied_by == self.user.id && one.file == self.file.name);
        let mut moved = HashMap::<&str, Id>::from_iter(own.map(|one| (one.name.as_str(), one.id)));
        for entry in entries {
            if entry.id == Id::default() && entry.table.place.0 == Kind::Subscription {
                entry.id = moved.remove(entry.table.name.as_str()).unwrap_or_default();
            }
        }
    }

    fn plan_all(&mut self, entries: &[Entry]) -> Result<()> {
        if self.mode == (Mode::Apply { prune: true }) {
            self.prune(entries);
        }
        for Entry { table, id, owner } in entries {
            (self.plan.inventory.names).add(table.place.0, *owner, &table.name, *id);
        }
        for entry in entries {
            let place = entry.table.place;
            let mut keys = self.with_ids(entry)?;
            let is_new = !self.exists(entry.id);
            let outcome = match place.0 {
                Kind::Channel => self.plan_channel(entry, self.file.read(place, keys)?),
                Kind::Subscription => self.plan_subscription(entry, self.file.read(place, keys)?),
                _ => {
                    let name = keys.as_object_mut().and_then(|keys| keys.remove("name"));
                    if keys["comment"].is_null() {
                        keys["comment"] = json!(name);
                    }
                    self.plan_mute(entry, self.file.read(place, keys)?)
                }
            };
            match outcome {
                Err(ServiceError::Forbidden(cause)) if self.mode == Mode::Import => {
                    self.skip(entry.table, &cause)
                }
                outcome => {
                    let is_changed = self.file.locate(place, outcome)?;
                    self.plan.applied.unchanged += usize::from(!is_changed);
                    if self.mode != Mode::Import && (is_changed || !is_new) {
                        self.mark_managed(entry, is_new);
                    }
                }
            }
        }
        let adapted = self
            .adapted
            .iter()
            .map(|(what, count)| format!("{} {what}.", grouped(*count)));
        self.plan.applied.remarks.splice(..0, adapted);
        Ok(())
    }

    fn prune(&mut self, entries: &[Entry]) {
        let named = HashSet::<Id>::from_iter(entries.iter().map(|entry| entry.id));
        let Plan {
            inventory,
            deleted,
            released,
            applied,
            ..
        } = &mut self.plan;
        for (id, managed) in BTreeMap::from_iter(&inventory.managed) {
            if named.contains(id) || managed.applied_by != self.user.id {
                continue;
            }
            if managed.is_created {
                deleted.insert(*id, managed.name.clone());
                inventory.names.remove(*id);
            } else {
                released.push(*id);
                let name = &managed.name;
                (applied.remarks).push(format!(
                    "“{name}” was made by hand, so it is kept, but no longer managed."
                ));
            }
        }
    }

    /// A table's keys as the API takes them.
    fn with_ids(&mut self, entry: &Entry) -> Result<Value> {
        let (prefix, mut keys) = (self.services.id_prefix(), entry.table.keys.clone());
        let team = Some(entry.owner).filter(|owner| *owner != self.user.id);
        keys["team"] = json!(team.map(|team| prefix.show(team)));
        for (path, kind) in REFERENCES {
            let mut unknown = None;
            retain_texts(&mut keys, path, &mut |text| {
                let id = self.find(kind, entry.owner, text);
                unknown = unknown.take().or(id.is_none().then(|| text.clone()));
                id.map(|id| *text = prefix.show(id)).is_some()
            });
            let Some(name) = unknown else { continue };
            if self.mode != Mode::Import || entry.table.place.0 == Kind::Mute {
                let known = self.plan.inventory.names.all(kind, entry.owner);
                let guess =
                    nearest(&name, known).map(|likely| format!("; did you mean {likely:?}?"));
                let whose = if team.is_some() {
                    "the team has"
                } else {
                    "you have"
                };
                let cause = format!(
                    "{path}: {whose} no {kind} named {name:?}{}",
                    guess.unwrap_or_default()
                );
                return Err(self.file.invalid(entry.table.place, cause));
            }
            match (path, &mut keys["channels"]) {
                ("channels", Value::Array(channels)) => {
                    channels.extend(
                        self.defaults[&team]
                            .iter()
                            .map(|id| json!(prefix.show(*id))),
                    );
                    self.adapt("named a channel that is not yours, and will tell your email address instead");
                }
                ("escalate.channels", _) => {
                    keys["escalate"].take();
                    self.adapt("escalated to a channel that is not yours, and will not escalate");
                }
                ("levels.channels", _) => {
                    self.adapt("had a level with a channel that is not yours, which is left out")
                }
                _ => self
                    .adapt("had a cause that is not one of your subscriptions, which is left out"),
            }
        }
        Ok(keys)
    }

    /// The three `plan_` functions return whether the table changes anything.
    fn plan_channel(&mut self, entry: &Entry, wanted: NewChannelJson) -> Result<bool> {
        let stored = self.plan.inventory.channels.get(&entry.id);
        let Some(planned) = entry.channel(self.services, self.user, wanted, stored)? else {
            return Ok(false);
        };
        self.allowed.channels.insert((entry.owner, entry.id));
        self.plan.channels.push((entry.table.place, planned));
        Ok(true)
    }

    fn plan_subscription(&mut self, entry: &Entry, wanted: SubscriptionJson) -> Result<bool> {
        let mut settings = wanted.into_subscription(self.services.id_prefix(), &self.defaults);
        let stored = self.plan.inventory.subscriptions.get(&entry.id);
        let mut record = match stored {
            Some(stored) => {
                settings.name = entry.name_to_store(&stored.settings.name);
                SubscriptionRecord {
                    settings,
                    ..stored.clone()
                }
            }
            None => SubscriptionRecord::new(entry.id, self.user.id, settings, Time::now()),
        };
        subscriptions::check(self.services, self.user, &self.allowed, &mut record)?;
        if stored.is_some_and(|stored| stored.settings == record.settings) {
            return Ok(false);
        }
        match self.mode {
            Mode::Import if self.plan.subscriptions.len() == MAX_PER_REQUEST => {
                self.plan.has_more = true
            }
            _ => self.plan.subscriptions.push((entry.table.place, record)),
        }
        subscriptions::check_count(self.plan.subscriptions.len()).map(|()| true)
    }

    fn plan_mute(&mut self, entry: &Entry, wanted: MuteJson) -> Result<bool> {
        let (mut new, now) = (wanted.into_new(self.services.id_prefix()), Time::now());
        let stored = self.plan.inventory.mutes.get(&entry.id);
        // A file must stay valid when one of its mutes runs out.
        if new.ends_at.is_some_and(|end| end <= now) {
            self.plan
                .deleted
                .extend(stored.map(|one| (one.id, entry.table.name.clone())));
            return Ok(stored.is_some());
        }
        new.starts_at = new.starts_at.or(stored.map(|one| one.starts_at.min(now)));
        let mute = Mute {
            id: entry.id,
            ..mutes::prepare(self.services, self.user, new)?
        };
        let prefix = self.services.id_prefix();
        let is_changed = stored.is_none_or(|stored| stored.json(prefix) != mute.json(prefix));
        self.plan
            .mutes
            .extend(is_changed.then_some((entry.table.place, mute)));
        Ok(is_changed)
    }

    fn mark_managed(&mut self, entry: &Entry, is_new: bool) {
        let stored = self.plan.inventory.managed.get(&entry.id);
        let managed = Managed {
            id: entry.id,
            name: entry.table.name.clone(),
            file: self.file.name.clone(),
            applied_by: self.user.id,
            is_created: stored.map_or(is_new, |one| one.is_created),
        };
        if stored != Some(&managed) {
            self.plan.managed.push(managed);
        }
    }

    /// An export in JSON refers to records by their IDs, so those count as names too.
    fn find(&self, kind: Kind, owner: Id, name: &str) -> Option<Id> {
        let names = &self.plan.inventory.names;
        let by_id = || {
            self.services
                .id_prefix()
                .read(name)
                .filter(|id| names.has(kind, owner, *id))
        };
        names.id(kind, owner, name).or_else(by_id)
    }

    fn exists(&self, id: Id) -> bool {
        let Inventory {
            channels,
            subscriptions,
            mutes,
            ..
        } = &self.plan.inventory;
        channels.contains_key(&id) || subscriptions.contains_key(&id) || mutes.contains_key(&id)
    }

    fn adapt(&mut self, how: &'static str) {
        *self.adapted.entry(how).or_default() += 1;
    }

    fn skip(&mut self, Table { place, name, .. }: &Table, cause: &str) {
        (self.plan.applied.remarks).push(format!("The {} “{name}” was skipped: {cause}.", place.0));
    }
}
