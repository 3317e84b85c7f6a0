//! Storing a plan in one transaction, through the functions that the API uses.

use serde_json::Value;

use super::outcome::{Action, Applied, Difference, Kind};
use super::plan::Plan;
use super::tables::RulesFile;
use crate::delivery::channel::ChannelKindExt;
use crate::model::{Id, IdPrefix};
use crate::services::audit::{self, Audited};
use crate::services::{
    Result, Services, channels, conditions, mutes, quality, subscriptions, warnings,
};
use crate::store::{Channel, ChannelState, SubscriptionRecord, Tx, User};

/// Returns `None` if the plan is out of date. A dry run does the same work, and rolls back.
pub(super) async fn commit(
    services: &Services,
    user: &User,
    file: &RulesFile,
    mut plan: Plan,
    is_dry_run: bool,
) -> Result<Option<Applied>> {
    let applied = std::mem::take(&mut plan.applied);
    let changes =
        plan.channels.len() + plan.subscriptions.len() + plan.mutes.len() + plan.deleted.len();
    if changes + plan.managed.len() + plan.released.len() == 0 {
        return Ok(Some(applied));
    }
    let records = Vec::from_iter(plan.subscriptions.iter().map(|(_, record)| record.clone()));
    subscriptions::check_other_nodes(services, &records).await?;
    let mut tx = services.store.write().await?;
    if tx.last_audit_entry(&plan.inventory.owners).await? != plan.inventory.last_change {
        return Ok(None);
    }
    let mut run = Run {
        services,
        user,
        file,
        plan: &plan,
        tx,
        applied,
    };
    // Deleting comes first, to make room within the quotas.
    run.delete_subscriptions_and_mutes().await?;
    run.store_channels().await?;
    run.store_subscriptions().await?;
    run.store_mutes().await?;
    run.delete_channels().await?;
    let Run {
        mut tx,
        mut applied,
        ..
    } = run;
    tx.put_managed(&plan.managed).await?;
    tx.delete_managed(&Vec::from_iter(
        plan.deleted.keys().chain(&plan.released).copied(),
    ))
    .await?;
    if is_dry_run {
        drop(tx);
    } else {
        tx.commit().await?;
        quality::negotiate(services, &records).await;
    }
    let found = warnings::of_saved(services, user, &records).await;
    for (record, warnings) in records.iter().zip(found) {
        // After a dry run, the file's new channels are not there to be found.
        let relevant = warnings
            .iter()
            .filter(|warning| !(is_dry_run && warning.starts_with("channels:")));
        (applied.remarks)
            .extend(relevant.map(|warning| format!("“{}”: {warning}", record.settings.name)));
    }
    Ok(Some(applied))
}

struct Run<'a> {
    services: &'a Services,
    user: &'a User,
    file: &'a RulesFile,
    plan: &'a Plan,
    tx: Tx,
    applied: Applied,
}

impl Run<'_> {
    async fn store_channels(&mut self) -> Result<()> {
        let (services, user, plan) = (self.services, self.user, self.plan);
        for (place, wanted) in &plan.channels {
            let (tx, before) = (&mut self.tx, plan.inventory.channels.get(&wanted.id));
            let (name, config) = (wanted.name.clone(), wanted.config.clone());
            let stored = async {
                if before.is_none() {
                    let channel =
                        Channel::new(wanted.id, user.id, wanted.kind, name.clone(), String::new());
                    channels::insert_in(services, tx, user, wanted.team, channel, config.clone())
                        .await?;
                }
                let channel = channels::find(tx, user, wanted.id).await?;
                channels::change_in(
                    services,
                    tx,
                    user,
                    channel,
                    Some(name),
                    Some(config),
                    wanted.enabled,
                )
                .await
            };
            let channel = self.file.locate(*place, stored.await)?;
            let remark = match channel.state {
                ChannelState::Unverified => Some("gets reports once its address is confirmed"),
                _ if before.is_none() && channel.kind.info().secret.is_signing() => Some(
                    "signs its requests; to see a secret for that, rotate it on the Channels page",
                ),
                _ => None,
            };
            (self.applied.remarks)
                .extend(remark.map(|remark| format!("“{}” {remark}.", channel.name)));
            self.note(Kind::Channel, channel.id, before, &channel);
        }
        Ok(())
    }

    async fn store_subscriptions(&mut self) -> Result<()> {
        let (services, user, plan) = (self.services, self.user, self.plan);
        let stored = &plan.inventory.subscriptions;
        let (mut edited, new): (Vec<_>, Vec<_>) =
            (plan.subscriptions.iter()).partition(|(_, record)| stored.contains_key(&record.id));
        let mut records: Vec<SubscriptionRecord> =
            new.iter().map(|(_, record)| record.clone()).collect();
        if !records.is_empty() {
            subscriptions::insert_in(services, &mut self.tx, user, &mut records).await?;
        }
        // Dropping causes before adding any lets two subscriptions swap roles.
        edited.sort_by_key(|(_, record)| record.settings.inhibited_by.len());
        for (place, record) in edited {
            let edit = subscriptions::edit_in(
                services,
                &mut self.tx,
                user,
                &stored[&record.id],
                record.clone(),
            );
            self.file.locate(*place, edit.await)?;
        }
        // The new ones are checked last, since they may refer to any of the others.
        if (conditions::check_needs(&mut self.tx, user, &mut records, &[]).await).is_err() {
            for ((place, _), record) in new.iter().zip(records.chunks_mut(1)) {
                let checked = conditions::check_needs(&mut self.tx, user, record, &[]).await;
                self.file.locate(*place, checked)?;
            }
        }
        for (_, record) in &plan.subscriptions {
            self.note(
                Kind::Subscription,
                record.id,
                stored.get(&record.id),
                record,
            );
        }
        Ok(())
    }

    async fn store_mutes(&mut self) -> Result<()> {
        let plan = self.plan;
        for (place, mute) in &plan.mutes {
            let before = plan.inventory.mutes.get(&mute.id);
            let saved = mutes::save_in(&mut self.tx, self.user, before, mute).await;
            self.file.locate(*place, saved)?;
            self.note(Kind::Mute, mute.id, before, mute);
        }
        Ok(())
    }

    async fn delete_subscriptions_and_mutes(&mut self) -> Result<()> {
        let (plan, mut records) = (self.plan, Vec::new());
        for (id, name) in &plan.deleted {
            if let Some(record) = plan.inventory.subscriptions.get(id) {
                records.push(record.clone());
                self.note_deletion(Kind::Subscription, name);
            } else if let Some(mute) = plan.inventory.mutes.get(id) {
                mutes::end_in(&mut self.tx, self.user, mute).await?;
                self.note_deletion(Kind::Mute, name);
            }
        }
        match records.is_empty() {
            true => Ok(()),
            false => subscriptions::delete_in(&mut self.tx, self.user, records).await,
        }
    }

    /// Channels go last, when the file's subscriptions no longer use them.
    async fn delete_channels(&mut self) -> Result<()> {
        let plan = self.plan;
        for (id, name) in &plan.deleted {
            if let Some(channel) = plan.inventory.channels.get(id) {
                let warnings =
                    channels::delete_in(&mut self.tx, self.user, channel.clone()).await?;
                self.applied.remarks.extend(warnings);
                self.note_deletion(Kind::Channel, name);
            }
        }
        Ok(())
    }

    fn note<T: Audited>(&mut self, kind: Kind, id: Id, before: Option<&T>, after: &T) {
        let prefix = self.services.id_prefix();
        let mut changes = audit::difference(before, Some(after), &T::defaults(prefix), prefix);
        changes.retain(|key, _| before.is_some() || !["name", "secret"].contains(&key.as_str()));
        for change in changes.values_mut() {
            self.show_names(&mut change.from, prefix);
            self.show_names(&mut change.to, prefix);
        }
        self.applied.differences.push(Difference {
            action: before.map_or(Action::Create, |_| Action::Change),
            kind,
            name: self
                .plan
                .inventory
                .names
                .name(id)
                .unwrap_or_default()
                .to_owned(),
            changes,
        });
    }

    fn note_deletion(&mut self, kind: Kind, name: &str) {
        self.applied.differences.push(Difference {
            action: Action::Delete,
            kind,
            name: name.to_owned(),
            changes: Default::default(),
        });
    }

    /// Replaces the IDs in a value with names.
    fn show_names(&self, value: &mut Value, prefix: &IdPrefix) {
        let Plan {
            inventory, deleted, ..
        } = self.plan;
        match value {
            Value::String(text) => {
                let name = |id| {
                    inventory
                        .names
                        .name(id)
                        .or(deleted.get(&id).map(String::as_str))
                };
                if let Some(name) = prefix.read(text).and_then(name) {
                    name.clone_into(text);
                }
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.show_names(item, prefix)),
            Value::Object(keys) => keys
                .values_mut()
                .for_each(|item| self.show_names(item, prefix)),
            _ => {}
        }
    }
}
