//! Finding, linking or creating the account of somebody whom the provider has signed in.

use super::config::OidcConfig;
use super::provider::Identity;
use crate::model::{Span, Time};
use crate::services::administration::{self, UserChange};
use crate::services::audit::{self, Actor};
use crate::services::{Registration, Result, ServiceError, Services};
use crate::services::{registration, sessions, tokens, users};
use crate::store::{Purpose, Tx, User, UserStatus};

/// Groups are read at each sign-in, so a change at the provider applies within this time.
const SESSION_LIFETIME: Span = Span::hours(12);

/// Returns a new session's secret.
pub(super) async fn sign_in(
    services: &Services,
    config: &OidcConfig,
    identity: Identity,
) -> Result<String> {
    // Providers leave the claim out for somebody who is in no group.
    let groups = config
        .groups_claim()
        .map(|_| identity.groups.clone().unwrap_or_default());
    let admin = (config.admin_group.as_ref())
        .map(|name| groups.iter().flatten().any(|group| group == name));
    let mut tx = services.store.write().await?;
    let user = match tx
        .user_by_identity(&config.issuer, &identity.subject)
        .await?
    {
        Some(user) => user,
        None => link(services, &mut tx, config, &identity, admin == Some(true)).await?,
    };
    let is_last_admin = matches!(&tx.active_admins().await?[..], [only] if only.id == user.id);
    let is_approved = admin == Some(true) && user.status == UserStatus::Pending;
    let change = UserChange {
        status: is_approved.then_some(UserStatus::Active),
        admin: admin.filter(|_| !is_last_admin),
        groups,
    };
    let user =
        administration::apply_change(services, &mut tx, Actor::SingleSignOn, user, change).await?;
    if let Some(blocker) = sessions::sign_in_blocker(&user) {
        tx.commit().await?;
        return Err(ServiceError::Forbidden(blocker.into()));
    }
    let lifetime = Some(SESSION_LIFETIME);
    let issued = tokens::issue_for(
        &mut tx,
        Purpose::Session,
        Some(user.id),
        "",
        Time::now(),
        lifetime,
    );
    let (_, session) = issued.await?;
    tx.commit().await?;
    Ok(session)
}

/// Ties a new identity to the account of its address, which is created if need be.
async fn link(
    services: &Services,
    tx: &mut Tx,
    config: &OidcConfig,
    identity: &Identity,
    is_admin: bool,
) -> Result<User> {
    let forbidden = |cause: &str| ServiceError::Forbidden(cause.to_owned());
    let email = identity.email.as_deref();
    let email = email
        .ok_or_else(|| forbidden("your identity provider has not verified your email address"))?;
    let email = users::normalize_email(email)?;
    let user = match tx.user_by_email(&email).await? {
        Some(user) => user,
        None => {
            // A provider that sends groups is the organisation's own. Another may sign in anybody.
            let is_own = config.groups_claim().is_some();
            let is_approved = is_own && services.settings.registration == Registration::Approval;
            let status = match is_admin || is_approved {
                true => UserStatus::Active,
                false => registration::initial_status(services)?,
            };
            let (actor, profile) = (Actor::SingleSignOn, services.settings.profile);
            let user = users::create(tx, actor, &email, false, status, profile).await?;
            if status == UserStatus::Pending {
                registration::request_approval(services, tx, &email).await?;
            }
            user
        }
    };
    // An address can pass to another person, who must not inherit the account.
    if !tx
        .add_identity(&config.issuer, &identity.subject, user.id)
        .await?
    {
        return Err(forbidden(
            "the account of your address belongs to another identity at this provider; ask an admin",
        ));
    }
    audit::action(tx, Actor::SingleSignOn, "linked", &user).await?;
    Ok(user)
}
