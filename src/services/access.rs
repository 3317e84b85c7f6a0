//! Who may see and do what. Every service asks this module.
//!
//! - Subscriptions, channels, mutes, incidents and reports belong to an *owner*. A user acts for
//!   themselves and for their teams: see [`owners`]. Admins have no access to other owners' records.
//! - Things are shared by all users, type by type: see [`may_read_type`]. The engine applies the
//!   same rule when it matches subscriptions, in `Rule::covers`.
//! - Users, sources and the cluster are managed by admins. Those services take [`AdminRights`].
//! - Tokens for pushes and metrics act as no user, and allow one thing each: see [`Bearer`].

use super::{Result, ServiceError};
use crate::engine::health;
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
pub(super) fn has_quotas(user: &User) -> bool {
    !user.admin
}

/// Whether every user may read events of this type. The health of sources is for admins, because
/// its error messages can name internal hosts and paths.
fn is_public_type(event_type: &str) -> bool {
    event_type != health::EVENT_TYPE
}

/// Whether a user may see a type: its things, their fields and the quality of its sources.
pub(super) fn may_read_type(user: &User, event_type: &str) -> bool {
    user.admin || is_public_type(event_type)
}

pub(super) fn check_read_type(user: &User, event_type: &str) -> Result<()> {
    require(
        may_read_type(user, event_type),
        "the health of sources is for admins",
    )
}

/// A team may subscribe only to public types, since any user can become a member.
pub(super) fn check_subscribe(user: &User, subscription: &Subscription) -> Result<()> {
    let may_subscribe = |event_type| match subscription.team {
        Some(_) => is_public_type(event_type),
        None => may_read_type(user, event_type),
    };
    require(
        subscription.event_type.as_deref().is_none_or(may_subscribe),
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
