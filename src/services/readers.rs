//! Changes of who may read what: of a type's `readers`, a user's groups or a team's members.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::{self, Actor, ReadersOf};
use super::{Result, ServiceError, Services, validate};
use crate::delivery::mail_owner;
use crate::engine::{Access, Groups, ReadScope, Readers};
use crate::federation::AGGREGATE_TYPE;
use crate::model::{Id, Time};
use crate::sources::Source;
use crate::store::Tx;

const MAX_GROUPS: usize = 1000;

/// What some owners could read before a change. Take it first, make the change, and then
/// [`apply`](Self::apply) it in the same transaction.
pub(super) struct AccessBefore(BTreeMap<Id, Access>);

impl AccessBefore {
    pub async fn of(tx: &mut Tx, owners: &[Id]) -> Result<Self> {
        Ok(Self(tx.access_of_each(owners).await?))
    }

    /// An owner who has lost access has their incidents withdrawn and their history hidden. One who
    /// has gained it catches up.
    pub async fn apply(self, tx: &mut Tx) -> Result<()> {
        let owners = Vec::from_iter(self.0.keys().copied());
        let sources = tx.sources().await?;
        let known = BTreeSet::from_iter(sources.iter().map(|source| source.event_type.as_str()));
        for (owner, access) in tx.access_of_each(&owners).await? {
            let before = &self.0[&owner];
            if access == *before {
                continue;
            }
            let types = Vec::from_iter(access.types_differing_from(before));
            tx.apply_access(owner, &access, &types, Time::now()).await?;
            // Nobody misses a type that is restricted from its first source on.
            let lost = access.hidden.difference(&before.hidden);
            let lost = BTreeSet::from_iter(lost.map(|scope| scope.event_type.as_str()));
            let lost = Vec::from_iter(lost.intersection(&known).copied());
            if tx.subscribes_to_any(owner, &lost).await? {
                warn_of_loss(tx, owner).await?;
            }
        }
        Ok(())
    }
}

/// The mail names no type, since a team's new member may never have known of it.
async fn warn_of_loss(tx: &mut Tx, owner: Id) -> Result<()> {
    let cause = match tx.is_team(owner).await? {
        true => {
            "One of your teams may no longer read some data: a team reads only what all its members may."
        }
        false => {
            "You may no longer read some data, because your groups or its readers have changed."
        }
    };
    let effect = "Subscriptions hear nothing more of that data, their incidents about it are withdrawn, and its history is hidden. If that is a mistake, ask an admin.";
    let subject = "Your subscriptions have lost access to some data";
    let paragraphs = vec![cause.to_owned(), effect.to_owned()];
    Ok(mail_owner(tx, owner, subject, paragraphs, None).await?)
}

/// Trims the names of groups, and drops empty ones.
pub(super) fn group_names(names: &[String]) -> Result<Groups> {
    if names.len() > MAX_GROUPS {
        return Err(ServiceError::Invalid(format!(
            "groups: a user can be in at most {MAX_GROUPS}"
        )));
    }
    let names = names.iter().map(|name| validate::text("groups", name, 500));
    let mut groups = names.collect::<Result<Groups>>()?;
    groups.remove("");
    Ok(groups)
}

/// Stores the readers of these sources' types. Call it with all sources of those types, and before
/// they start, so that no event reaches a user who may not read it.
pub(crate) async fn store(services: &Services, sources: &[&Source]) -> Result<()> {
    let mut tx = services.store.write().await?;
    store_in(services, &mut tx, Actor::Configuration, sources).await?;
    Ok(tx.commit().await?)
}

pub(super) async fn store_in(
    services: &Services,
    tx: &mut Tx,
    actor: Actor<'_>,
    sources: &[&Source],
) -> Result<()> {
    let stored = tx.readers().await?;
    let mut wanted = readers_of_types(sources);
    for (name, event_type) in &services.settings.aggregates {
        let groups = readers_of_input(event_type, &wanted, &stored);
        let (event_type, key) = (AGGREGATE_TYPE.to_owned(), name.clone());
        wanted.insert(ReadScope { event_type, key }, groups);
    }
    wanted.retain(|scope, groups| stored.get(scope) != groups.as_ref());
    if wanted.is_empty() {
        return Ok(());
    }
    let owners = tx.all_owners().await?;
    let before = AccessBefore::of(tx, &owners).await?;
    for (scope, groups) in &wanted {
        tx.put_readers(scope, groups.as_ref()).await?;
        let (old, new) = (
            ReadersOf(scope, stored.get(scope)),
            ReadersOf(scope, groups.as_ref()),
        );
        audit::change(tx, actor, Some(&old), Some(&new)).await?;
    }
    before.apply(tx).await
}

type WantedReaders = BTreeMap<ReadScope, Option<Groups>>;

fn readers_of_input(event_type: &str, wanted: &WantedReaders, stored: &Readers) -> Option<Groups> {
    let scope = ReadScope::of_type(event_type);
    match wanted.get(&scope) {
        Some(groups) => groups.clone(),
        None => stored.get(&scope).cloned(),
    }
}

/// The configuration file can come to disagree with a saved source. The type is then only for the
/// groups that both name.
fn readers_of_types(sources: &[&Source]) -> WantedReaders {
    let mut wanted = WantedReaders::new();
    for source in sources {
        let (event_type, own) = (source.event_type(), source.readers());
        let groups = wanted.entry(ReadScope::of_type(event_type));
        let groups = groups.or_insert_with(|| own.cloned());
        if groups.as_ref() != own {
            tracing::warn!(
                source = source.name(),
                "readers: the sources of the type {event_type} disagree, so only the groups that all of them name may read it"
            );
            *groups = match (groups.take(), own) {
                (Some(groups), Some(own)) => Some(&groups & own),
                (groups, own) => groups.or(own.cloned()),
            };
        }
    }
    wanted
}
