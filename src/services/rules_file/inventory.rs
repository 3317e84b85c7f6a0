//! What a user and their teams have, under the names that a file gives it.

use std::collections::{BTreeMap, HashMap};

use super::names::Names;
use super::outcome::Kind;
use crate::model::{ChannelKind, Id, Time};
use crate::services::{Result, Services, access};
use crate::store::{Channel, Managed, Mute, Page, SubscriptionRecord, User};

pub(super) struct Inventory {
    pub owners: Vec<Id>,
    /// The owners' newest audit entry. While it stays the newest, the inventory is up to date.
    pub last_change: Option<Id>,
    pub channels: BTreeMap<Id, Channel>,
    pub subscriptions: BTreeMap<Id, SubscriptionRecord>,
    pub mutes: BTreeMap<Id, Mute>,
    pub managed: HashMap<Id, Managed>,
    pub names: Names,
}

impl Inventory {
    /// It leaves out the channels and subscriptions of links, which their downstream sites manage.
    pub async fn read(services: &Services, user: &User) -> Result<Self> {
        let mut db = services.store.read().await?;
        let owners = access::owners(&mut db, user).await?;
        let last_change = db.last_audit_entry(&owners).await?;
        let (links, channels): (Vec<_>, Vec<_>) =
            (db.channels_of_owners(&owners, Page::ALL).await?)
                .into_iter()
                .partition(|channel| channel.kind == ChannelKind::Link);
        let mut subscriptions = db.subscriptions_of(&owners, Page::ALL).await?;
        subscriptions.retain(|one| !links.iter().any(|link| one.settings.channels == [link.id]));
        let mutes = db.unexpired_mutes(&owners, Time::now()).await?;
        let teams = db.teams_of(user.id).await?;

        let mut all = Vec::from_iter(
            teams
                .iter()
                .map(|one| (Kind::Team, user.id, &one.name, one.id)),
        );
        all.extend((channels.iter()).map(|one| (Kind::Channel, one.owner, &one.name, one.id)));
        all.extend(
            (subscriptions.iter())
                .map(|one| (Kind::Subscription, one.owner, &one.settings.name, one.id)),
        );
        all.extend(mutes.iter().map(|one| {
            let name = if one.comment.is_empty() {
                &one.xpath
            } else {
                &one.comment
            };
            (Kind::Mute, one.owner, name, one.id)
        }));
        let managed = db
            .managed(&Vec::from_iter(all.iter().map(|one| one.3)))
            .await?;
        // What a file manages keeps its name there, even if it has been renamed or copied by hand.
        all.sort_by_key(|(.., id)| (!managed.contains_key(id), *id));
        let mut names = Names::default();
        for (kind, owner, name, id) in all {
            names.add(
                kind,
                owner,
                managed.get(&id).map_or(name.trim(), |one| &one.name),
                id,
            );
        }
        Ok(Self {
            owners,
            last_change,
            channels: channels.into_iter().map(|one| (one.id, one)).collect(),
            subscriptions: subscriptions.into_iter().map(|one| (one.id, one)).collect(),
            mutes: mutes.into_iter().map(|one| (one.id, one)).collect(),
            managed,
            names,
        })
    }
}
