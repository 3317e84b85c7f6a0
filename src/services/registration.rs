//! Self-registration, and creating the first admin.
//!
//! A request to register only mails a link. Whoever follows that link creates the account and
//! chooses its password, so nobody can claim or block another person's address.

use std::net::IpAddr;

use super::administration::{self, UserChange};
use super::audit::Actor;
use super::rate_limits::{self, LimitedAction};
use super::users::{self, normalize_email};
use super::{Registration, Result, ServiceError, Services, passwords, sessions, tokens};
use crate::delivery::queue_system_mail;
use crate::model::Time;
use crate::store::{Db, Purpose, Tx, UserStatus};

/// The status of a newly registered user. Fails if registration is closed.
pub(super) fn initial_status(services: &Services) -> Result<UserStatus> {
    match services.settings.registration {
        Registration::Open => Ok(UserStatus::Active),
        Registration::Approval => Ok(UserStatus::Pending),
        Registration::Closed => Err(ServiceError::Forbidden(
            "registration is closed; ask an admin for an account".into(),
        )),
    }
}

/// As [`initial_status`], for somebody who registers with a password.
pub(crate) fn status_with_password(services: &Services) -> Result<UserStatus> {
    sessions::require_passwords(services)?;
    initial_status(services)
}

/// The result does not reveal whether the address has an account.
pub(crate) async fn request(services: &Services, email: &str, client: IpAddr) -> Result<()> {
    status_with_password(services)?;
    let email = normalize_email(email)?;
    rate_limits::consume(
        services,
        LimitedAction::MailLink(Purpose::Registration, &email, client),
    )
    .await?;
    let mut tx = services.store.write().await?;
    if let Some(user) = tx.user_by_email(&email).await? {
        let introduction =
            "Someone asked to open a Pathbell account for this address, which has one already.";
        sessions::mail_reset_link(
            services,
            &mut tx,
            &user,
            "You have a Pathbell account already",
            introduction,
        )
        .await?;
    } else {
        let (_, secret) =
            tokens::issue(&mut tx, Purpose::Registration, None, &email, Time::now()).await?;
        let paragraphs = vec![
            "Someone asked to open a Pathbell account for this address.".to_owned(),
            "The link works once, for two days. If you did not ask for it, ignore this mail: no account is opened without it.".to_owned(),
        ];
        let action = (
            "Open my account",
            services
                .settings
                .urls
                .page(format_args!("/register/{secret}")),
        );
        let subject = "Confirm your address for Pathbell".to_owned();
        queue_system_mail(&mut tx, &email, subject, paragraphs, Some(action)).await?;
    }
    Ok(tx.commit().await?)
}

/// The address that the registration link with this secret was mailed to.
pub(crate) async fn address_to_register(services: &Services, secret: &str) -> Result<String> {
    status_with_password(services)?;
    let mut db = services.store.read().await?;
    Ok(tokens::find_link(&mut db, &[Purpose::Registration], secret)
        .await?
        .subject)
}

/// Returns a session's secret, unless the user has to wait for approval.
pub(crate) async fn register(
    services: &Services,
    secret: &str,
    password: &str,
) -> Result<Option<String>> {
    let status = initial_status(services)?;
    address_to_register(services, secret).await?;
    let hash = passwords::hash(password).await?;
    let mut tx = services.store.write().await?;
    let email = tokens::find_link(&mut tx, &[Purpose::Registration], secret)
        .await?
        .subject;
    let user = users::create(
        &mut tx,
        Actor::Visitor(&email),
        &email,
        false,
        status,
        services.settings.profile,
    )
    .await?;
    let session = if status == UserStatus::Active {
        Some(sessions::set_password_and_start(&mut tx, user, hash).await?)
    } else {
        sessions::replace_password(&mut tx, user, hash).await?;
        request_approval(services, &mut tx, &email).await?;
        None
    };
    tx.commit().await?;
    Ok(session)
}

pub(super) async fn request_approval(services: &Services, tx: &mut Tx, email: &str) -> Result<()> {
    for admin in tx.active_admins().await? {
        let paragraphs = vec![
            format!("{email} has registered with Pathbell and confirmed that address."),
            "Once approved, they can read the events of every source that is not restricted to groups.".to_owned(),
        ];
        let action = (
            "See who is waiting",
            services.settings.urls.page("/admin/users"),
        );
        let subject = format!("{email} waits for your approval");
        queue_system_mail(tx, &admin.email, subject, paragraphs, Some(action)).await?;
    }
    Ok(())
}

/// A new link that creates the first admin, or `None` if there is an admin or passwords are off.
pub(crate) async fn new_setup_link(services: &Services) -> Result<Option<String>> {
    if !services.settings.allows_passwords()
        || !services
            .store
            .read()
            .await?
            .active_admins()
            .await?
            .is_empty()
    {
        return Ok(None);
    }
    let (_, secret) = tokens::issue_and_commit(&services.store, Purpose::Setup, None, "").await?;
    Ok(Some(
        services.settings.urls.page(format_args!("/setup/{secret}")),
    ))
}

pub(crate) async fn check_setup_link(services: &Services, secret: &str) -> Result<()> {
    sessions::require_passwords(services)?;
    ensure_setup_link(&mut services.store.read().await?, secret).await
}

/// Creates the first admin, and returns their session's secret. The setup link is printed to
/// whoever runs the service, so it may also promote an existing account.
pub(crate) async fn set_up(
    services: &Services,
    secret: &str,
    email: &str,
    password: &str,
) -> Result<String> {
    check_setup_link(services, secret).await?;
    let email = normalize_email(email)?;
    let hash = passwords::hash(password).await?;
    let mut tx = services.store.write().await?;
    ensure_setup_link(&mut tx, secret).await?;
    let user = match tx.user_by_email(&email).await? {
        Some(user) => {
            let change = UserChange {
                status: Some(UserStatus::Active),
                admin: Some(true),
                groups: None,
            };
            administration::apply_change(
                services,
                &mut tx,
                Actor::User(&user.clone()),
                user,
                change,
            )
            .await?
        }
        None => {
            users::create(
                &mut tx,
                Actor::Visitor(&email),
                &email,
                true,
                UserStatus::Active,
                services.settings.profile,
            )
            .await?
        }
    };
    tx.delete_links(Purpose::Setup, "").await?;
    let session = sessions::set_password_and_start(&mut tx, user, hash).await?;
    tx.commit().await?;
    Ok(session)
}

async fn ensure_setup_link(db: &mut Db, secret: &str) -> Result<()> {
    tokens::find_link(db, &[Purpose::Setup], secret).await?;
    match db.active_admins().await?.is_empty() {
        true => Ok(()),
        false => Err(tokens::INVALID_LINK),
    }
}
