//! Signing in and out, and setting a password. A session is a token whose secret the browser keeps
//! in a cookie.

use std::net::IpAddr;

use super::rate_limits::{self, LimitedAction};
use super::users::normalize_email;
use super::{Result, ServiceError, Services, audit, passwords, tokens};
use crate::delivery::queue_system_mail;
use crate::model::{Id, Time};
use crate::store::{Db, Purpose, Tx, User, UserStatus};

pub(crate) fn require_passwords(services: &Services) -> Result<()> {
    let refusal = || ServiceError::Forbidden("passwords are off here; use single sign-on".into());
    (services.settings.allows_passwords().then_some(())).ok_or_else(refusal)
}

/// Returns a new session's secret. Without the right password, the error reveals nothing about
/// the account.
pub(crate) async fn sign_in(
    services: &Services,
    email: &str,
    password: &str,
    client: IpAddr,
) -> Result<String> {
    require_passwords(services)?;
    let wrong = || ServiceError::Invalid("the address or the password is wrong".into());
    let email = normalize_email(email).map_err(|_| wrong())?;
    let user = services.store.read().await?.user_by_email(&email).await?;
    let hash = user.and_then(|user| user.password_hash);
    if !try_password(services, &email, password, hash.as_deref(), client).await? {
        return Err(wrong());
    }
    let mut tx = services.store.write().await?;
    // Read the user again: the password may have changed while its hash was being checked.
    let user = tx
        .user_by_email(&email)
        .await?
        .filter(|user| user.password_hash == hash);
    let user = user.ok_or_else(wrong)?;
    if let Some(sign_in_blocker) = sign_in_blocker(&user) {
        return Err(ServiceError::Forbidden(sign_in_blocker.into()));
    }
    let session = issue_session(&mut tx, user.id).await?;
    tx.commit().await?;
    Ok(session)
}

/// Signs in with the link that the demo prints. The link can be reused until it expires.
pub(crate) async fn sign_in_by_link(services: &Services, secret: &str) -> Result<String> {
    let user = tokens::authenticate(services, Purpose::SignIn, secret).await?;
    start(services, &user.ok_or(tokens::INVALID_LINK)?).await
}

pub(crate) async fn start(services: &Services, user: &User) -> Result<String> {
    let issued = tokens::issue_and_commit(&services.store, Purpose::Session, Some(user.id), "");
    Ok(issued.await?.1)
}

/// The active user whose session has this secret.
pub(crate) async fn user(services: &Services, secret: &str) -> Result<Option<User>> {
    tokens::authenticate(services, Purpose::Session, secret).await
}

pub(crate) async fn sign_out(services: &Services, session: &str) -> Result<()> {
    let token = tokens::find(&mut services.store.read().await?, session).await?;
    if let Some(token) = token.filter(|token| token.purpose == Purpose::Session) {
        let mut tx = services.store.write().await?;
        tx.delete_token(token.id).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// The result does not reveal whether the address has an account.
pub(crate) async fn request_reset(services: &Services, email: &str, client: IpAddr) -> Result<()> {
    require_passwords(services)?;
    let email = normalize_email(email)?;
    rate_limits::consume(
        services,
        LimitedAction::MailLink(Purpose::Reset, &email, client),
    )
    .await?;
    let mut tx = services.store.write().await?;
    match tx.user_by_email(&email).await? {
        Some(user) => {
            let introduction = "Someone asked to reset the password of your Pathbell account.";
            mail_reset_link(
                services,
                &mut tx,
                &user,
                "Reset your Pathbell password",
                introduction,
            )
            .await?;
        }
        // Give the commit something to write, so that timing does not reveal that the address
        // is unknown.
        None => _ = tx.next_id(),
    }
    Ok(tx.commit().await?)
}

/// Mails a password reset link or, if the user could not sign in anyway, the reason.
pub(super) async fn mail_reset_link(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    subject: &str,
    introduction: &str,
) -> Result<()> {
    let (advice, action) = match sign_in_blocker(user) {
        Some(sign_in_blocker) => (format!("You can't sign in, as {sign_in_blocker}."), None),
        None => {
            let (_, secret) =
                tokens::issue(tx, Purpose::Reset, Some(user.id), "", Time::now()).await?;
            let advice = "The link works once, for two hours. If you did not ask for it, ignore this mail: nothing has changed.";
            let link = services
                .settings
                .urls
                .page(format_args!("/password/{secret}"));
            (advice.to_owned(), Some(("Choose a new password", link)))
        }
    };
    let paragraphs = vec![introduction.to_owned(), advice];
    Ok(queue_system_mail(tx, &user.email, subject.to_owned(), paragraphs, action).await?)
}

/// The user whose password the link with this secret sets.
pub(crate) async fn user_to_set_password(services: &Services, secret: &str) -> Result<User> {
    require_passwords(services)?;
    user_of_link(&mut services.store.read().await?, secret).await
}

/// Ends the user's sessions, and returns the secret of a new one.
pub(crate) async fn set_password(
    services: &Services,
    secret: &str,
    password: &str,
) -> Result<String> {
    user_to_set_password(services, secret).await?;
    let hash = passwords::hash(password).await?;
    let mut tx = services.store.write().await?;
    let user = user_of_link(&mut tx, secret).await?;
    let session = set_password_and_start(&mut tx, user, hash).await?;
    tx.commit().await?;
    Ok(session)
}

/// Ends all of the user's sessions.
pub(crate) async fn change_password(
    services: &Services,
    user: &User,
    current: &str,
    new: &str,
    client: IpAddr,
) -> Result<()> {
    require_passwords(services)?;
    confirm_password(services, user, current, client).await?;
    let hash = passwords::hash(new).await?;
    let mut tx = services.store.write().await?;
    let stored = tx.user(user.id).await?.filter(|stored| {
        stored.status == UserStatus::Active && stored.password_hash == user.password_hash
    });
    replace_password(&mut tx, stored.ok_or(ServiceError::NotFound("user"))?, hash).await?;
    Ok(tx.commit().await?)
}

/// Fails unless `password` is the user's. Succeeds for a user who has never set one, and where
/// passwords are off.
pub(super) async fn confirm_password(
    services: &Services,
    user: &User,
    password: &str,
    client: IpAddr,
) -> Result<()> {
    let hash = user.password_hash.as_deref();
    let hash = hash.filter(|_| services.settings.allows_passwords());
    match hash.is_none() || try_password(services, &user.email, password, hash, client).await? {
        true => Ok(()),
        false => Err(ServiceError::Invalid(
            "that is not your current password".into(),
        )),
    }
}

/// Counts the attempt before checking the password, so that concurrent guesses cannot exceed
/// the rate limit.
async fn try_password(
    services: &Services,
    email: &str,
    password: &str,
    hash: Option<&str>,
    client: IpAddr,
) -> Result<bool> {
    let guess = LimitedAction::PasswordGuess(email, client);
    rate_limits::consume(services, guess).await?;
    let is_right = passwords::verify(password, hash).await?;
    if is_right {
        rate_limits::refund(services, guess).await?;
    }
    Ok(is_right)
}

/// Why the user cannot sign in, if they cannot.
pub(super) fn sign_in_blocker(user: &User) -> Option<&'static str> {
    match user.status {
        UserStatus::Active => None,
        UserStatus::Pending => Some("your account still waits for an admin's approval"),
        UserStatus::Disabled | UserStatus::Deleted => Some("an admin has disabled your account"),
    }
}

async fn user_of_link(db: &mut Db, secret: &str) -> Result<User> {
    let token = tokens::find_link(db, &[Purpose::Password, Purpose::Reset], secret).await?;
    tokens::active_user(db, &token)
        .await?
        .ok_or(tokens::INVALID_LINK)
}

async fn issue_session(tx: &mut Tx, user: Id) -> Result<String> {
    Ok(
        tokens::issue(tx, Purpose::Session, Some(user), "", Time::now())
            .await?
            .1,
    )
}

/// Sets the password, ends the user's sessions and starts a new one.
pub(super) async fn set_password_and_start(
    tx: &mut Tx,
    user: User,
    hash: String,
) -> Result<String> {
    let id = user.id;
    replace_password(tx, user, hash).await?;
    issue_session(tx, id).await
}

pub(super) async fn replace_password(tx: &mut Tx, mut user: User, hash: String) -> Result<()> {
    user.password_hash = Some(hash);
    audit::action(tx, &user, "password_set", &user).await?;
    tx.put_user(&user).await?;
    Ok(tx.sign_out_everywhere(user.id).await?)
}
