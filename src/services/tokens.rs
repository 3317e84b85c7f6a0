//! Issuing and recognizing bearer secrets.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::{Refusal, Result, Services, short_text};
use crate::model::{Id, Span, Time};
use crate::store::{self, Db, Purpose, Standing, Token, Tx, User};

pub(crate) const SESSION_LIFETIME: Span = Span::days(30);
const MAX_API_TOKENS: usize = 100;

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

/// A fast hash will do, as a secret is 256 random bits.
pub(super) fn hash(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(secret))
}

/// Returns the token and its secret, which can't be had again.
pub(crate) async fn issue(
    tx: &mut Tx,
    purpose: Purpose,
    user_id: Option<Id>,
    subject: &str,
    now: Time,
) -> Result<(Token, String)> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| store::Error::Unusable(error.to_string()))?;
    let secret = format!("pb_{}", BASE64_URL_SAFE_NO_PAD.encode(bytes));
    let token = Token {
        id: tx.next_id(),
        purpose,
        user_id,
        subject: subject.to_owned(),
        created_at: now,
        expires_at: lifetime(purpose).map(|lifetime| now + lifetime),
    };
    tx.add_token(&token, &hash(&secret)).await?;
    Ok((token, secret))
}

/// The unexpired token with this secret, of whatever purpose.
pub(crate) async fn find(db: &mut Db, secret: &str) -> Result<Option<Token>> {
    Ok(db.unexpired_token(&hash(secret), Time::now()).await?)
}

pub(super) const DEAD_LINK: Refusal = Refusal::NotFound("link, or it has been used or has expired");

/// The token of a link that has one of these purposes.
pub(super) async fn follow(db: &mut Db, purposes: &[Purpose], secret: &str) -> Result<Token> {
    let token = find(db, secret).await?;
    token
        .filter(|token| purposes.contains(&token.purpose))
        .ok_or(DEAD_LINK)
}

/// The active user for whom a token stands.
pub(crate) async fn holder(db: &mut Db, token: &Token) -> Result<Option<User>> {
    let Some(id) = token.user_id else {
        return Ok(None);
    };
    Ok(db
        .user(id)
        .await?
        .filter(|user| user.standing == Standing::Active))
}

impl Services {
    /// The active user whose token of this purpose has this secret.
    pub async fn authenticate(&self, purpose: Purpose, secret: &str) -> Result<Option<User>> {
        let mut db = self.store.read().await?;
        match find(&mut db, secret).await? {
            Some(token) if token.purpose == purpose => holder(&mut db, &token).await,
            _ => Ok(None),
        }
    }

    pub async fn issue_token(
        &self,
        purpose: Purpose,
        user: Option<Id>,
        subject: &str,
    ) -> Result<(Token, String)> {
        let mut tx = self.store.write().await?;
        if purpose == Purpose::Api && tx.lasting_tokens(user).await?.len() >= MAX_API_TOKENS {
            return Err(Refusal::Forbidden(format!(
                "you may have at most {MAX_API_TOKENS} tokens; revoke one first"
            )));
        }
        let subject = short_text("name", subject, 200)?;
        let issued = issue(&mut tx, purpose, user, &subject, Time::now()).await?;
        tx.commit().await?;
        Ok(issued)
    }

    /// A user's API tokens, and for an admin also the service's tokens for pushes and metrics.
    pub async fn tokens_managed_by(&self, user: &User) -> Result<Vec<Token>> {
        let mut db = self.store.read().await?;
        let mut tokens = db.lasting_tokens(Some(user.id)).await?;
        if user.admin {
            tokens.extend(db.lasting_tokens(None).await?);
        }
        tokens.sort_by_key(|token| token.id);
        Ok(tokens)
    }

    pub async fn revoke_token(&self, user: &User, id: Id) -> Result<()> {
        if !self
            .tokens_managed_by(user)
            .await?
            .iter()
            .any(|token| token.id == id)
        {
            return Err(Refusal::NotFound("token"));
        }
        let mut tx = self.store.write().await?;
        tx.delete_token(id).await?;
        Ok(tx.commit().await?)
    }
}
