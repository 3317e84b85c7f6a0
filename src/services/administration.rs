//! Managing users: listing, inviting, approving, disabling and deleting them.

use std::net::IpAddr;

use super::access::{self, AdminRights};
use super::audit::{self, Actor, Membership};
use super::readers::{self, AccessBefore};
use super::{Result, ServiceError, Services, channels, sessions, teams, tokens, users};
use crate::delivery::queue_system_mail;
use crate::engine::{WithdrawalReason, health};
use crate::model::{Id, Time};
use crate::store::{Db, Page, Purpose, Tx, User, UserStatus};

#[derive(Clone, Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UserChange {
    /// `active` approves or enables the user, `disabled` disables them.
    #[serde(rename = "state")]
    pub status: Option<UserStatus>,
    pub admin: Option<bool>,
    /// Replaces the user's groups, which decide what types they may read.
    pub groups: Option<Vec<String>>,
}

/// The users whose address contains `text`, optionally only those with one status.
pub(crate) async fn list_users(
    services: &Services,
    _: &AdminRights,
    text: &str,
    status: Option<UserStatus>,
    page: Page,
) -> Result<Vec<User>> {
    Ok(services
        .store
        .read()
        .await?
        .users(text, status, page)
        .await?)
}

/// Adds a user whatever the registration policy is, and mails them a link that sets the
/// password.
pub(crate) async fn invite(services: &Services, admin: &AdminRights, email: &str) -> Result<User> {
    let mut tx = services.store.write().await?;
    let user = users::create(
        &mut tx,
        admin.user().into(),
        email,
        false,
        UserStatus::Active,
        services.settings.profile,
    )
    .await?;
    mail_invitation(services, &mut tx, admin, &user).await?;
    tx.commit().await?;
    Ok(user)
}

/// Mails a new invitation to a user who has not set a password yet.
pub(crate) async fn invite_again(services: &Services, admin: &AdminRights, id: Id) -> Result<User> {
    let mut tx = services.store.write().await?;
    let user = find(&mut tx, id).await?;
    let refusal = match user.status {
        UserStatus::Active if user.password_hash.is_none() => None,
        UserStatus::Active => Some("has a password already, and can reset it on the sign-in page"),
        UserStatus::Pending => Some("waits for approval"),
        UserStatus::Disabled | UserStatus::Deleted => Some("is disabled; enable the account first"),
    };
    if let Some(refusal) = refusal {
        return Err(ServiceError::Invalid(format!("{} {refusal}", user.email)));
    }
    mail_invitation(services, &mut tx, admin, &user).await?;
    tx.commit().await?;
    Ok(user)
}

async fn mail_invitation(
    services: &Services,
    tx: &mut Tx,
    admin: &AdminRights,
    user: &User,
) -> Result<()> {
    let mut paragraphs = vec![format!(
        "{} has opened a Pathbell account for you. Pathbell watches your systems, and tells you of what you subscribe to.",
        admin.user().email
    )];
    let urls = &services.settings.urls;
    let mut action = ("Sign in", urls.page("/sign-in"));
    if services.settings.allows_passwords() {
        let (_, secret) =
            tokens::issue(tx, Purpose::Password, Some(user.id), "", Time::now()).await?;
        action = (
            "Choose a password",
            urls.page(format_args!("/password/{secret}")),
        );
        paragraphs.push("The link works once, for two days. After that, ask for a new one on the sign-in page, as for a forgotten password.".to_owned());
    }
    let subject = "You are invited to Pathbell".to_owned();
    Ok(queue_system_mail(tx, &user.email, subject, paragraphs, Some(action)).await?)
}

pub(crate) async fn change_user(
    services: &Services,
    admin: &AdminRights,
    id: Id,
    change: UserChange,
) -> Result<User> {
    let mut tx = services.store.write().await?;
    let user = find(&mut tx, id).await?;
    let user = apply_change(services, &mut tx, admin.user().into(), user, change).await?;
    tx.commit().await?;
    tokens::reload_metrics_readers(services).await;
    Ok(user)
}

pub(super) async fn apply_change(
    services: &Services,
    tx: &mut Tx,
    actor: Actor<'_>,
    before: User,
    change: UserChange,
) -> Result<User> {
    if matches!(
        change.status,
        Some(UserStatus::Pending | UserStatus::Deleted)
    ) {
        return Err(ServiceError::Invalid(
            "state: must be active or disabled".into(),
        ));
    }
    let user = User {
        status: change.status.unwrap_or(before.status),
        admin: change.admin.unwrap_or(before.admin),
        groups: match &change.groups {
            Some(names) => readers::group_names(names)?,
            None => before.groups.clone(),
        },
        ..before.clone()
    };
    if (user.status, user.admin) != (before.status, before.admin) {
        ensure_another_admin(tx, &before).await?;
    } else if user.groups == before.groups {
        return Ok(user);
    }
    let owners = access::owners(tx, &user).await?;
    let access = AccessBefore::of(tx, &owners).await?;
    tx.put_user(&user).await?;
    audit::change(tx, actor, Some(&before), Some(&user)).await?;
    access.apply(tx).await?;
    tx.renew_subscriptions_of(user.id).await?;
    if !access::has_quotas(&user) {
        for team in &owners {
            tx.stop_sharing_quotas(*team, user.id).await?;
        }
    }
    if user.status == UserStatus::Disabled {
        tx.sign_out_everywhere(user.id).await?;
        let incidents = tx.unclosed_incidents(user.id, None).await?;
        let reason = WithdrawalReason::OwnerDisabled;
        (tx.withdraw_inactive(user.id, &incidents, reason, Time::now())).await?;
    }
    if user.admin
        && !before.admin
        && !tx
            .has_subscription_to(user.id, health::UNHEALTHY_XPATH)
            .await?
    {
        let channels = tx.channels_of(user.id, Page::ALL).await?;
        if let Some(own) = channels
            .iter()
            .find(|channel| channel.address == user.email)
        {
            users::subscribe_to_health(tx, own, Time::now()).await?;
        }
    }
    if (before.status, user.status) == (UserStatus::Pending, UserStatus::Active) {
        let paragraphs =
            vec!["An admin has approved your account, so you can sign in now.".to_owned()];
        let action = ("Sign in", services.settings.urls.page("/sign-in"));
        let subject = "Your Pathbell account is approved".to_owned();
        queue_system_mail(tx, &user.email, subject, paragraphs, Some(action)).await?;
    }
    Ok(user)
}

pub(crate) async fn delete_user(services: &Services, admin: &AdminRights, id: Id) -> Result<User> {
    delete_account(services, admin.user(), id).await
}

pub(crate) async fn delete_own_account(
    services: &Services,
    user: &User,
    password: &str,
    client: IpAddr,
) -> Result<()> {
    sessions::confirm_password(services, user, password, client).await?;
    delete_account(services, user, user.id).await.map(drop)
}

/// The account is unusable when this returns. A background task erases the rest of its data.
async fn delete_account(services: &Services, actor: &User, id: Id) -> Result<User> {
    let mut tx = services.store.write().await?;
    let user = find(&mut tx, id).await?;
    ensure_another_admin(&mut tx, &user).await?;
    let advice = "delete the pager first, or disable the account and wait until they are resolved";
    for channel in tx.channels_of(id, Page::ALL).await? {
        channels::check_no_open_pages(&mut tx, &channel, advice).await?;
    }
    for team in tx.teams_of(id).await? {
        if tx.members(team.id).await?.len() > 1 {
            teams::delete_membership(&mut tx, team.id, &user).await?;
            audit::change(&mut tx, actor, Some(&Membership(&team, &user)), None).await?;
        } else if !tx.has_subscriptions(team.id).await? {
            teams::delete_with_channels(&mut tx, team.id).await?;
        } else {
            return Err(ServiceError::Invalid(format!(
                "the team “{}” has subscriptions and no other member; add one, or delete them",
                team.name
            )));
        }
    }
    audit::change(&mut tx, actor, Some(&user), None).await?;
    tx.delete_user(&user).await?;
    tx.commit().await?;
    tokens::reload_metrics_readers(services).await;
    let store = services.store.clone();
    tokio::spawn(async move {
        if let Err(error) = store.erase_deleted_users().await {
            tracing::error!(%error, "a deleted user's data could not be removed yet");
        }
    });
    Ok(user)
}

async fn find(db: &mut Db, id: Id) -> Result<User> {
    let user = db.user(id).await?;
    user.filter(|user| user.status != UserStatus::Deleted)
        .ok_or(ServiceError::NotFound("user"))
}

/// Fails if `user` is the only active admin.
async fn ensure_another_admin(db: &mut Db, user: &User) -> Result<()> {
    match &db.active_admins().await?[..] {
        [only] if only.id == user.id => Err(ServiceError::Invalid(
            "the last admin must stay; make another user an admin first".into(),
        )),
        _ => Ok(()),
    }
}
