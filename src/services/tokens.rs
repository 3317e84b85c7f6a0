//! Tokens: random secrets for the API, for sessions and for mailed links. Only their hashes are
//! stored.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::access::{self, Bearer};
use super::{Result, ServiceError, Services, audit, validate};
use crate::model::{Id, Span, Time, lock, random_bytes};
use crate::sources::SourceKind;
use crate::store::{Db, Store, Tx, User, UserStatus};
pub(crate) use crate::store::{Purpose, Token};

pub(crate) const SESSION_LIFETIME: Span = Span::days(30);
const MAX_API_TOKENS: usize = 100;
const RELOAD_TIMEOUT: Duration = Duration::from_secs(5);

fn lifetime(purpose: Purpose) -> Option<Span> {
    match purpose {
        Purpose::Api | Purpose::Push | Purpose::Metrics => None,
        Purpose::Session => Some(SESSION_LIFETIME),
        Purpose::Reset => Some(Span::hours(2)),
        Purpose::SignIn
        | Purpose::Setup
        | Purpose::Registration
        | Purpose::Password
        | Purpose::Channel => Some(Span::days(2)),
    }
}

/// A fast hash is enough, because a secret has 256 random bits.
pub(super) fn hash(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(secret))
}

/// Returns the token and its secret. The secret cannot be recovered later.
pub(crate) async fn issue(
    tx: &mut Tx,
    purpose: Purpose,
    user_id: Option<Id>,
    subject: &str,
    now: Time,
) -> Result<(Token, String)> {
    issue_for(tx, purpose, user_id, subject, now, lifetime(purpose)).await
}

/// As [`issue`], with another lifetime than the purpose's own.
pub(super) async fn issue_for(
    tx: &mut Tx,
    purpose: Purpose,
    user_id: Option<Id>,
    subject: &str,
    now: Time,
    lifetime: Option<Span>,
) -> Result<(Token, String)> {
    let secret = format!("pb_{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()));
    let token = Token {
        id: tx.next_id(),
        purpose,
        user_id,
        subject: subject.to_owned(),
        created_at: now,
        expires_at: lifetime.map(|lifetime| now + lifetime),
    };
    tx.add_token(&token, &hash(&secret)).await?;
    Ok((token, secret))
}

/// The unexpired token with this secret, whatever its purpose.
pub(super) async fn find(db: &mut Db, secret: &str) -> Result<Option<Token>> {
    Ok(db.unexpired_token(&hash(secret), Time::now()).await?)
}

pub(super) const INVALID_LINK: ServiceError =
    ServiceError::NotFound("link, or it has been used or has expired");

/// The token of a mailed link, if it has one of these purposes.
pub(super) async fn find_link(db: &mut Db, purposes: &[Purpose], secret: &str) -> Result<Token> {
    let token = find(db, secret).await?;
    token
        .filter(|token| purposes.contains(&token.purpose))
        .ok_or(INVALID_LINK)
}

/// The user that a token acts as, if they are active.
pub(super) async fn active_user(db: &mut Db, token: &Token) -> Result<Option<User>> {
    let Some(id) = token.user_id else {
        return Ok(None);
    };
    match db.user(id).await? {
        Some(user) if user.status == UserStatus::Active => {
            access::as_caller(db, user).await.map(Some)
        }
        _ => Ok(None),
    }
}

/// The active user whose token of this purpose has this secret.
pub(super) async fn authenticate(
    services: &Services,
    purpose: Purpose,
    secret: &str,
) -> Result<Option<User>> {
    let mut db = services.store.read().await?;
    match find(&mut db, secret).await? {
        Some(token) if token.purpose == purpose => active_user(&mut db, &token).await,
        _ => Ok(None),
    }
}

/// Recognizes a token for the API, for pushes or for metrics.
pub(crate) async fn bearer(services: &Services, secret: &str) -> Result<Option<Bearer>> {
    let mut db = services.store.read().await?;
    let Some(token) = find(&mut db, secret).await? else {
        return Ok(None);
    };
    let user = active_user(&mut db, &token).await?;
    Ok(match (token.purpose, &user) {
        (Purpose::Api, Some(_)) | (Purpose::Push | Purpose::Metrics, None) => {
            Some(Bearer { token, user })
        }
        _ => None,
    })
}

/// Issues a token for the API, for pushes or for metrics. It is valid until it is revoked. For a push
/// token, `name` is the source's.
pub(crate) async fn add(
    services: &Services,
    user: &User,
    purpose: Purpose,
    name: &str,
) -> Result<(Token, String)> {
    let acts_as = match purpose {
        Purpose::Api => Some(user.id),
        Purpose::Push | Purpose::Metrics if !access::may_manage_service_tokens(user) => {
            return Err(ServiceError::Forbidden(
                "purpose: only an admin may have such a token".into(),
            ));
        }
        Purpose::Push
            if !push_sources(services, user)
                .iter()
                .any(|source| source == name) =>
        {
            return Err(ServiceError::invalid("name: no push source has this name"));
        }
        Purpose::Push | Purpose::Metrics => None,
        _ => {
            return Err(ServiceError::invalid(
                "purpose: must be api, push or metrics",
            ));
        }
    };
    let name = validate::text("name", name, 200)?;
    let mut tx = services.store.write().await?;
    if purpose == Purpose::Api && tx.long_lived_tokens(acts_as).await?.len() >= MAX_API_TOKENS {
        return Err(ServiceError::Forbidden(format!(
            "you may have at most {MAX_API_TOKENS} tokens; revoke one first"
        )));
    }
    let issued = issue(&mut tx, purpose, acts_as, &name, Time::now()).await?;
    audit::change(&mut tx, user, None, Some(&issued.0)).await?;
    tx.commit().await?;
    reload_metrics_readers(services).await;
    Ok(issued)
}

/// Updates the tokens that may read the metrics while the database is down. If it is down already,
/// the last ones stay.
pub(super) async fn reload_metrics_readers(services: &Services) {
    let load = async { services.store.read().await?.metrics_token_hashes().await };
    if let Ok(Ok(hashes)) = tokio::time::timeout(RELOAD_TIMEOUT, load).await {
        *lock(&services.metrics_readers) = hashes.into_iter().collect();
    }
}

/// The names of the sources for which this user may issue a push token.
pub(crate) fn push_sources(services: &Services, user: &User) -> Vec<String> {
    if !access::may_manage_service_tokens(user) {
        return Vec::new();
    }
    let running = services.runtime.running_sources();
    let sources = running.iter().map(|running| running.source());
    sources
        .filter(|source| source.kind() == SourceKind::Push)
        .map(|source| source.name().to_owned())
        .collect()
}

/// As [`issue`], in a transaction of its own. It checks no access.
pub(crate) async fn issue_and_commit(
    store: &Store,
    purpose: Purpose,
    user: Option<Id>,
    subject: &str,
) -> Result<(Token, String)> {
    let mut tx = store.write().await?;
    let issued = issue(&mut tx, purpose, user, subject, Time::now()).await?;
    tx.commit().await?;
    Ok(issued)
}

/// A user's API tokens, and for an admin also the service's tokens for pushes and metrics.
pub(crate) async fn list(services: &Services, user: &User) -> Result<Vec<Token>> {
    let mut db = services.store.read().await?;
    let mut tokens = db.long_lived_tokens(Some(user.id)).await?;
    if access::may_manage_service_tokens(user) {
        tokens.extend(db.long_lived_tokens(None).await?);
    }
    tokens.sort_by_key(|token| token.id);
    Ok(tokens)
}

pub(crate) async fn revoke(services: &Services, user: &User, id: Id) -> Result<()> {
    let tokens = list(services, user).await?;
    let token = tokens.iter().find(|token| token.id == id);
    let token = token.ok_or(ServiceError::NotFound("token"))?;
    let mut tx = services.store.write().await?;
    audit::change(&mut tx, user, Some(token), None).await?;
    tx.delete_token(id).await?;
    tx.commit().await?;
    reload_metrics_readers(services).await;
    Ok(())
}
