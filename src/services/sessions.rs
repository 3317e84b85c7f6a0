//! Signing in and out, and setting a password. A session is known by its secret.

use std::net::IpAddr;

use super::rates::Try;
use super::users::normalize_email;
use super::{Refusal, Result, Services, passwords, tokens};
use crate::delivery::queue_letter;
use crate::model::{Id, Time};
use crate::store::{Db, Purpose, Standing, Tx, User};

impl Services {
    /// Only the right password reveals anything about an account.
    pub async fn sign_in(&self, email: &str, password: &str, client: IpAddr) -> Result<String> {
        let wrong = || Refusal::Invalid("the address or the password is wrong".into());
        let email = normalize_email(email).map_err(|_| wrong())?;
        let user = self.store.read().await?.user_by_email(&email).await?;
        let hash = user.and_then(|user| user.password_hash);
        if !self
            .try_password(&email, password, hash.as_deref(), client)
            .await?
        {
            return Err(wrong());
        }
        let mut tx = self.store.write().await?;
        // The password may have been replaced while it was checked.
        let user = tx
            .user_by_email(&email)
            .await?
            .filter(|user| user.password_hash == hash);
        let user = user.ok_or_else(wrong)?;
        if let Some(obstacle) = obstacle(&user) {
            return Err(Refusal::Forbidden(obstacle.into()));
        }
        let session = begin(&mut tx, user.id).await?;
        tx.commit().await?;
        Ok(session)
    }

    /// For the link that the demo prints, which serves until it expires.
    pub async fn sign_in_by_link(&self, secret: &str) -> Result<String> {
        let user = self.authenticate(Purpose::SignIn, secret).await?;
        self.begin_session(&user.ok_or(tokens::DEAD_LINK)?).await
    }

    pub async fn begin_session(&self, user: &User) -> Result<String> {
        Ok(self
            .issue_token(Purpose::Session, Some(user.id), "")
            .await?
            .1)
    }

    pub async fn sign_out(&self, session: &str) -> Result<()> {
        let token = tokens::find(&mut self.store.read().await?, session).await?;
        if let Some(token) = token.filter(|token| token.purpose == Purpose::Session) {
            let mut tx = self.store.write().await?;
            tx.delete_token(token.id).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Answers alike whether or not the address has an account.
    pub async fn request_reset(&self, email: &str, client: IpAddr) -> Result<()> {
        let email = normalize_email(email)?;
        self.spend(Try::Link(Purpose::Reset, &email, client))
            .await?;
        let mut tx = self.store.write().await?;
        match tx.user_by_email(&email).await? {
            Some(user) => {
                let occasion = "Someone asked to reset the password of your Pathbell account.";
                self.offer_reset(&mut tx, &user, "Reset your Pathbell password", occasion)
                    .await?;
            }
            // Gives the commit something to write, so that it takes as long.
            None => _ = tx.next_id(),
        }
        Ok(tx.commit().await?)
    }

    /// Mails a link that sets the password, or else the reason why that would not help.
    pub(super) async fn offer_reset(
        &self,
        tx: &mut Tx,
        user: &User,
        subject: &str,
        occasion: &str,
    ) -> Result<()> {
        let (advice, action) = match obstacle(user) {
            Some(obstacle) => (format!("You can't sign in, as {obstacle}."), None),
            None => {
                let (_, secret) =
                    tokens::issue(tx, Purpose::Reset, Some(user.id), "", Time::now()).await?;
                let advice = "The link works once, for two hours. If you did not ask for it, ignore this mail: nothing has changed.";
                let link = self.links.page(format_args!("/password/{secret}"));
                (advice.to_owned(), Some(("Choose a new password", link)))
            }
        };
        let paragraphs = vec![occasion.to_owned(), advice];
        Ok(queue_letter(tx, &user.email, subject.to_owned(), paragraphs, action).await?)
    }

    /// The user whose password the link with this secret sets.
    pub async fn user_to_set_password(&self, secret: &str) -> Result<User> {
        holder_of_link(&mut self.store.read().await?, secret).await
    }

    /// Ends the user's sessions, and begins a new one.
    pub async fn set_password(&self, secret: &str, password: &str) -> Result<String> {
        self.user_to_set_password(secret).await?;
        let hash = passwords::hash(password).await?;
        let mut tx = self.store.write().await?;
        let user = holder_of_link(&mut tx, secret).await?;
        let session = begin_anew(&mut tx, user, hash).await?;
        tx.commit().await?;
        Ok(session)
    }

    /// Ends all of the user's sessions.
    pub async fn change_password(
        &self,
        user: &User,
        current: &str,
        new: &str,
        client: IpAddr,
    ) -> Result<()> {
        self.confirm_password(user, current, client).await?;
        let hash = passwords::hash(new).await?;
        let mut tx = self.store.write().await?;
        let stored = tx.user(user.id).await?.filter(|stored| {
            stored.standing == Standing::Active && stored.password_hash == user.password_hash
        });
        replace_password(&mut tx, stored.ok_or(Refusal::NotFound("user"))?, hash).await?;
        Ok(tx.commit().await?)
    }

    /// A user who never set a password has none to confirm.
    pub(super) async fn confirm_password(
        &self,
        user: &User,
        password: &str,
        client: IpAddr,
    ) -> Result<()> {
        let hash = user.password_hash.as_deref();
        match hash.is_none()
            || self
                .try_password(&user.email, password, hash, client)
                .await?
        {
            true => Ok(()),
            false => Err(Refusal::Invalid("that is not your current password".into())),
        }
    }

    /// A try is counted before it is checked, so that many at once can't pass the limit.
    async fn try_password(
        &self,
        email: &str,
        password: &str,
        hash: Option<&str>,
        client: IpAddr,
    ) -> Result<bool> {
        let guess = Try::Guess(email, client);
        self.spend(guess).await?;
        let is_right = passwords::verify(password, hash).await?;
        if is_right {
            self.refund(guess).await?;
        }
        Ok(is_right)
    }
}

/// Why a user can't sign in.
fn obstacle(user: &User) -> Option<&'static str> {
    match user.standing {
        Standing::Active => None,
        Standing::Pending => Some("your account still waits for an admin's approval"),
        Standing::Disabled | Standing::Deleted => Some("an admin has disabled your account"),
    }
}

async fn holder_of_link(db: &mut Db, secret: &str) -> Result<User> {
    let token = tokens::follow(db, &[Purpose::Password, Purpose::Reset], secret).await?;
    tokens::holder(db, &token).await?.ok_or(tokens::DEAD_LINK)
}

async fn begin(tx: &mut Tx, user: Id) -> Result<String> {
    Ok(
        tokens::issue(tx, Purpose::Session, Some(user), "", Time::now())
            .await?
            .1,
    )
}

/// Sets the password, and begins the user's only session.
pub(super) async fn begin_anew(tx: &mut Tx, user: User, hash: String) -> Result<String> {
    let id = user.id;
    replace_password(tx, user, hash).await?;
    begin(tx, id).await
}

pub(super) async fn replace_password(tx: &mut Tx, mut user: User, hash: String) -> Result<()> {
    user.password_hash = Some(hash);
    tx.put_user(&user).await?;
    Ok(tx.sign_out_everywhere(user.id).await?)
}
