//! Mutes: time windows in which matching things cause no new notices.

use std::collections::BTreeSet;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Result, ServiceError, Services, access, audit, validate};
use crate::model::hours::HoursSchema;
use crate::model::{Hours, Id, IdPrefix, Namespaces, Time};
pub(crate) use crate::store::Mute;
use crate::store::{Tx, User};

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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewMute)]
pub(crate) struct MuteJson {
    /// It covers the events that this matches.
    xpath: String,
    #[serde(default)]
    comment: String,
    /// The team whose subscriptions it mutes; your own if null.
    team: Option<String>,
    /// Now if null.
    #[schema(value_type = Option<String>, format = DateTime)]
    starts_at: Option<Time>,
    /// Optional with `every`.
    #[schema(value_type = Option<String>, format = DateTime)]
    ends_at: Option<Time>,
    /// Only these subscriptions; all of the owner's if null or empty.
    subscriptions: Option<Vec<String>>,
    /// Only in these weekly windows, in the owner's time zone.
    #[schema(value_type = Option<HoursSchema>)]
    every: Option<Hours>,
}

impl MuteJson {
    pub fn into_new(self, prefix: &IdPrefix) -> NewMute {
        let read = |id: &String| prefix.read_or_unused(id);
        NewMute {
            team: self.team.filter(|id| !id.is_empty()).as_ref().map(read),
            xpath: self.xpath,
            comment: self.comment,
            starts_at: self.starts_at,
            ends_at: self.ends_at,
            subscriptions: self.subscriptions.iter().flatten().map(read).collect(),
            every: self.every,
        }
    }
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
    let mut mute = prepare(services, user, new)?;
    let mut tx = services.store.write().await?;
    mute.id = tx.next_id();
    save_in(&mut tx, user, None, &mute).await?;
    tx.commit().await?;
    Ok(mute)
}

/// Validates all that needs no database. The mute has no ID yet.
pub(super) fn prepare(services: &Services, user: &User, new: NewMute) -> Result<Mute> {
    let now = Time::now();
    let starts_at = new.starts_at.unwrap_or(now);
    let ends_at = new.ends_at.or(new.every.map(|_| Mute::NO_END));
    let ends_at = ends_at
        .ok_or_else(|| ServiceError::invalid("ends_at: give one; only a weekly mute needs none"))?;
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
    Ok(Mute {
        id: Id::default(),
        owner: new.team.unwrap_or(user.id),
        xpath: new.xpath,
        comment: validate::text("comment", &new.comment, 500)?,
        author: user.email.clone(),
        starts_at,
        ends_at,
        subscriptions,
        every: new.every,
    })
}

pub(super) async fn save_in(
    tx: &mut Tx,
    user: &User,
    before: Option<&Mute>,
    mute: &Mute,
) -> Result<()> {
    let (team, now) = (
        Some(mute.owner).filter(|owner| *owner != user.id),
        Time::now(),
    );
    let owner = access::choose_owner(user, &access::owners(tx, user).await?, team)?;
    if before.is_none() && tx.unexpired_mutes(&[owner], now).await?.len() >= MAX_MUTES {
        return Err(ServiceError::Forbidden(format!(
            "at most {MAX_MUTES} mutes can be in force or planned"
        )));
    }
    for id in &mute.subscriptions {
        if tx.subscription(&[owner], *id).await?.is_none() {
            let whose = if team.is_some() {
                "the team's"
            } else {
                "your own"
            };
            return Err(ServiceError::Invalid(format!(
                "subscriptions: one of them is not {whose}"
            )));
        }
    }
    tx.put_mute(mute, now).await?;
    audit::change(tx, user, before, Some(mute)).await
}

/// Ends a mute now. Muted incidents that are still open are notified at once.
pub(crate) async fn end(services: &Services, user: &User, id: Id) -> Result<()> {
    let mutes = list(services, user).await?;
    let mute = mutes.iter().find(|mute| mute.id == id);
    let mute = mute.ok_or(ServiceError::NotFound("mute"))?;
    let mut tx = services.store.write().await?;
    end_in(&mut tx, user, mute).await?;
    Ok(tx.commit().await?)
}

pub(super) async fn end_in(tx: &mut Tx, user: &User, mute: &Mute) -> Result<()> {
    let ended = Mute {
        ends_at: Time::now(),
        ..mute.clone()
    };
    tx.put_mute(&ended, ended.ends_at).await?;
    audit::change(tx, user, Some(mute), None).await
}
