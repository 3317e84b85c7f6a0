//! Mutes: time windows in which matching things cause no new notices.

use std::collections::BTreeSet;

use super::{Result, ServiceError, Services, access, validate};
use crate::model::{Hours, Id, Namespaces, Time};
pub(crate) use crate::store::Mute;
use crate::store::User;

/// Per owner. Every mute is evaluated on every event that its owner's subscriptions match.
const MAX_MUTES: usize = 100;
const MAX_SUBSCRIPTIONS: usize = 100;

pub(crate) struct NewMute {
    pub team: Option<Id>,
    pub xpath: String,
    pub comment: String,
    /// Now, if `None`.
    pub starts_at: Option<Time>,
    /// Only a weekly mute may have none.
    pub ends_at: Option<Time>,
    /// Empty for all of the owner's.
    pub subscriptions: Vec<Id>,
    pub every: Option<Hours>,
}

/// The current and planned mutes of the user and their teams.
pub(crate) async fn list(services: &Services, user: &User) -> Result<Vec<Mute>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.unexpired_mutes(&owners, Time::now()).await?)
}

/// A mute with what a page says about it.
pub(crate) struct MuteDetails {
    pub mute: Mute,
    pub is_in_force: bool,
    /// The owner's, in which a weekly mute's windows are meant.
    pub time_zone: String,
    /// The names of the only subscriptions that it applies to.
    pub subscriptions: Vec<String>,
}

pub(crate) async fn list_with_details(
    services: &Services,
    user: &User,
) -> Result<Vec<MuteDetails>> {
    let mutes = list(services, user).await?;
    let mut db = services.store.read().await?;
    let named = mutes
        .iter()
        .flat_map(|mute| mute.subscriptions.iter().copied());
    let named = super::subscriptions::by_id(&mut db, Vec::from_iter(named)).await?;
    let mut details = Vec::new();
    for mute in mutes {
        let owner = db.owner(mute.owner).await?;
        let records = mute.subscriptions.iter().filter_map(|id| named.get(id));
        let own =
            records.filter(|record| record.owner == mute.owner && record.deleted_at.is_none());
        details.push(MuteDetails {
            is_in_force: mute.active(Time::now(), &owner.zone()).is_some(),
            time_zone: owner.time_zone,
            subscriptions: own.map(|record| record.settings.name.clone()).collect(),
            mute,
        });
    }
    Ok(details)
}

pub(crate) async fn add(services: &Services, user: &User, new: NewMute) -> Result<Mute> {
    let now = Time::now();
    let starts_at = new.starts_at.unwrap_or(now);
    let ends_at = new.ends_at.or(new.every.map(|_| Mute::NO_END));
    let ends_at = ends_at.ok_or_else(|| {
        ServiceError::invalid("ends_at: only a weekly mute, with `every`, needs no end")
    })?;
    let subscriptions = Vec::from_iter(BTreeSet::from_iter(new.subscriptions));
    if subscriptions.len() > MAX_SUBSCRIPTIONS {
        return Err(ServiceError::Invalid(format!(
            "subscriptions: name at most {MAX_SUBSCRIPTIONS}"
        )));
    }
    if ends_at <= starts_at.max(now) {
        return Err(ServiceError::Invalid(
            "ends_at: must be in the future, and after the start".into(),
        ));
    }
    let parsed = services
        .language
        .parse(&new.xpath, &Namespaces::new(), false);
    let parsed = parsed.map_err(|error| ServiceError::Invalid(format!("xpath: {error}")))?;
    if !parsed.moments().is_empty() {
        return Err(ServiceError::invalid(
            "xpath: a mute reads only the present event, so it can't use previous() or ago()",
        ));
    }
    let mut tx = services.store.write().await?;
    let owner = access::choose_owner(user, &access::owners(&mut tx, user).await?, new.team)?;
    if tx.unexpired_mutes(&[owner], now).await?.len() >= MAX_MUTES {
        return Err(ServiceError::Forbidden(format!(
            "at most {MAX_MUTES} mutes can be in force or planned"
        )));
    }
    for id in &subscriptions {
        if tx.subscription(&[owner], *id).await?.is_none() {
            let whose = if new.team.is_some() {
                "the team's"
            } else {
                "your own"
            };
            return Err(ServiceError::Invalid(format!(
                "subscriptions: one of them is not {whose}"
            )));
        }
    }
    let mute = Mute {
        id: tx.next_id(),
        owner,
        xpath: new.xpath,
        comment: validate::text("comment", &new.comment, 500)?,
        author: user.email.clone(),
        starts_at,
        ends_at,
        subscriptions,
        every: new.every,
    };
    tx.put_mute(&mute, now).await?;
    tx.commit().await?;
    Ok(mute)
}

/// Ends a mute now. Muted incidents that are still open are notified at once.
pub(crate) async fn end(services: &Services, user: &User, id: Id) -> Result<()> {
    let mute = list(services, user)
        .await?
        .into_iter()
        .find(|mute| mute.id == id)
        .ok_or(ServiceError::NotFound("mute"))?;
    let now = Time::now();
    let mut tx = services.store.write().await?;
    tx.put_mute(
        &Mute {
            ends_at: now,
            ..mute
        },
        now,
    )
    .await?;
    Ok(tx.commit().await?)
}
