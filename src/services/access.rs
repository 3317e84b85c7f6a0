//! Who may see and do what. Every service asks this module.
//!
//! - Subscriptions, channels, mutes, incidents and reports belong to an *owner*. A user acts for
//!   themselves and for their teams: see [`owners`]. Admins have no access to other owners' records.
//! - Things are for the `readers` of their type: see [`may_read_type`] and [`may_read_thing`]. What a
//!   user may not read is treated as if it did not exist. The engine has the same `Access` in each
//!   rule, and [`readers`](super::readers) acts on a change of it.
//! - Users, sources and the cluster are managed by admins. Those services take [`AdminRights`].
//! - Tokens for pushes and metrics act as no user, and allow one thing each: see [`Bearer`].

use super::{Result, ServiceError};
use crate::engine::{Access, Readers, health};
use crate::model::Id;
use crate::store::{Channel, Db, Purpose, Subscription, Team, Token, User, UserStatus};

/// The owners that a user acts for: first the user, then their teams. It is read anew for each
/// operation, so that leaving a team takes effect at once.
pub(super) async fn owners(db: &mut Db, user: &User) -> Result<Vec<Id>> {
    let teams = db.teams_of(user.id).await?;
    Ok(std::iter::once(user.id)
        .chain(teams.iter().map(|team| team.id))
        .collect())
}

/// The owner of a record that a user saves: `team`, or the user for `None`. `owners` is the result
/// of [`owners`].
pub(super) fn choose_owner(user: &User, owners: &[Id], team: Option<Id>) -> Result<Id> {
    match team {
        None => Ok(user.id),
        Some(team) if team != user.id && owners.contains(&team) => Ok(team),
        Some(_) => Err(ServiceError::invalid("team: you are in no such team")),
    }
}

/// The team with this ID, if the user is a member.
pub(super) async fn team(db: &mut Db, user: &User, id: Id) -> Result<Team> {
    let teams = db.teams_of(user.id).await?;
    teams
        .into_iter()
        .find(|team| team.id == id)
        .ok_or(ServiceError::NotFound("team"))
}

/// Whether the quotas apply to what this user saves.
pub(crate) fn has_quotas(user: &User) -> bool {
    !user.admin
}

/// The user as the caller of a request, with what they may read at this moment.
pub(super) async fn as_caller(db: &mut Db, mut user: User) -> Result<User> {
    let readers = match user.admin {
        true => Readers::new(),
        false => db.readers().await?,
    };
    user.access = Some(Access::of_user(&readers, user.admin, &user.groups));
    Ok(user)
}

/// Whether a user may see a type: its things, their fields and the quality of its sources.
pub(super) fn may_read_type(user: &User, event_type: &str) -> bool {
    may_read_thing(user, event_type, "")
}

/// Stricter than [`may_read_type`] for an aggregate, which has the readers of the type behind it.
pub(crate) fn may_read_thing(user: &User, event_type: &str, key: &str) -> bool {
    (user.access.as_ref()).is_some_and(|access| access.may_read_thing(event_type, key))
}

/// The type to ask about on a user's behalf: for one that they may not read, one without sources.
pub(super) fn readable_type<'a>(user: &User, event_type: &'a str) -> &'a str {
    (user.access.as_ref()).map_or("", |access| access.readable_type(event_type))
}

pub(super) fn check_read_thing(user: &User, event_type: &str, key: &str) -> Result<()> {
    require(
        user.admin || event_type != health::EVENT_TYPE,
        "the health of sources is for admins",
    )?;
    let is_allowed = may_read_thing(user, event_type, key);
    is_allowed
        .then_some(())
        .ok_or(ServiceError::NotFound("thing"))
}

/// Only an admin's own subscription may be to the health of sources. One to another type that its
/// owner may not read is saved and matches nothing, since refusing it would reveal the type.
pub(super) fn check_subscribe(user: &User, subscription: &Subscription) -> Result<()> {
    let is_health = subscription.event_type.as_deref() == Some(health::EVENT_TYPE);
    require(
        !is_health || (user.admin && subscription.team.is_none()),
        "type: the health of sources is for admins",
    )
}

/// Refuses the links that were sent to a channel, if its owner or the user at its address is
/// disabled.
pub(super) async fn check_link_holder(db: &mut Db, channel: &Channel) -> Result<()> {
    let owner = db.user(channel.owner).await?;
    let addressee = db.user_by_email(&channel.address.to_lowercase()).await?;
    let mut users = owner.iter().chain(&addressee);
    require(
        users.all(|user| user.status != UserStatus::Disabled),
        "this link belongs to an account that an admin has disabled",
    )
}

/// Whether a user may list, issue and revoke the tokens for pushes and metrics.
pub(super) fn may_manage_service_tokens(user: &User) -> bool {
    user.admin
}

/// Proof that the caller is an admin. Only [`AdminRights::of`] makes one.
pub(crate) struct AdminRights(User);

impl AdminRights {
    pub fn of(user: &User) -> Option<Self> {
        user.admin.then(|| Self(user.clone()))
    }

    pub fn user(&self) -> &User {
        &self.0
    }
}

/// The sender of a valid token for the API, for pushes or for metrics.
pub(crate) struct Bearer {
    pub(super) token: Token,
    /// `None` for a push or metrics token.
    pub(super) user: Option<User>,
}

impl Bearer {
    pub fn into_user(self) -> Result<User> {
        self.user
            .ok_or_else(|| forbidden("this takes a user's token"))
    }

    pub fn admin_rights(&self) -> Result<AdminRights> {
        let rights = self.user.as_ref().and_then(AdminRights::of);
        rights.ok_or_else(|| forbidden("this takes an admin's token"))
    }

    pub(super) fn check_push(&self, source: &str) -> Result<()> {
        let is_its_token = self.token.purpose == Purpose::Push && self.token.subject == source;
        require(
            is_its_token || self.admin_rights().is_ok(),
            "this takes an admin's token, or the source's own",
        )
    }

    pub(super) fn check_read_metrics(&self) -> Result<()> {
        require(
            self.token.purpose == Purpose::Metrics || self.admin_rights().is_ok(),
            "this takes an admin's token or a metrics token",
        )
    }
}

fn require(is_allowed: bool, otherwise: &str) -> Result<()> {
    is_allowed.then_some(()).ok_or_else(|| forbidden(otherwise))
}

fn forbidden(detail: &str) -> ServiceError {
    ServiceError::Forbidden(detail.to_owned())
}
