//! How strangers become users.
//!
//! Asking to register only mails a link. The account is made, and its password chosen, by whoever
//! follows that link, so nobody can claim or block an address that they don't hold.

use std::net::IpAddr;

use super::rates::Try;
use super::users::normalize_email;
use super::{
    Refusal, Registration, Result, Services, UserChange, passwords, sessions, tokens, users,
};
use crate::delivery::queue_letter;
use crate::model::Time;
use crate::store::{Db, Purpose, Standing, Tx};

impl Services {
    /// What a user who registers starts as.
    pub fn standing_of_newcomers(&self) -> Result<Standing> {
        match self.registration {
            Registration::Open => Ok(Standing::Active),
            Registration::Approval => Ok(Standing::Pending),
            Registration::Closed => Err(Refusal::Forbidden(
                "registration is closed; ask an admin for an account".into(),
            )),
        }
    }

    /// Answers alike whether or not the address has an account.
    pub async fn request_registration(&self, email: &str, client: IpAddr) -> Result<()> {
        self.standing_of_newcomers()?;
        let email = normalize_email(email)?;
        self.spend(Try::Link(Purpose::Registration, &email, client))
            .await?;
        let mut tx = self.store.write().await?;
        if let Some(user) = tx.user_by_email(&email).await? {
            let occasion =
                "Someone asked to open a Pathbell account for this address, which has one already.";
            self.offer_reset(
                &mut tx,
                &user,
                "You have a Pathbell account already",
                occasion,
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
                self.links.page(format_args!("/register/{secret}")),
            );
            let subject = "Confirm your address for Pathbell".to_owned();
            queue_letter(&mut tx, &email, subject, paragraphs, Some(action)).await?;
        }
        Ok(tx.commit().await?)
    }

    /// The address that the link with this secret was mailed to.
    pub async fn address_to_register(&self, secret: &str) -> Result<String> {
        self.standing_of_newcomers()?;
        let mut db = self.store.read().await?;
        Ok(tokens::follow(&mut db, &[Purpose::Registration], secret)
            .await?
            .subject)
    }

    /// Returns a session, unless the user has to wait for approval.
    pub async fn register(&self, secret: &str, password: &str) -> Result<Option<String>> {
        let standing = self.standing_of_newcomers()?;
        self.address_to_register(secret).await?;
        let hash = passwords::hash(password).await?;
        let mut tx = self.store.write().await?;
        let email = tokens::follow(&mut tx, &[Purpose::Registration], secret)
            .await?
            .subject;
        let user =
            users::create(&mut tx, &email, false, standing, self.profile, Time::now()).await?;
        let session = if standing == Standing::Active {
            Some(sessions::begin_anew(&mut tx, user, hash).await?)
        } else {
            sessions::replace_password(&mut tx, user, hash).await?;
            self.ask_for_approval(&mut tx, &email).await?;
            None
        };
        tx.commit().await?;
        Ok(session)
    }

    async fn ask_for_approval(&self, tx: &mut Tx, email: &str) -> Result<()> {
        for admin in tx.active_admins().await? {
            let paragraphs = vec![
                format!("{email} has registered with Pathbell and confirmed that address."),
                "Once approved, they can read the events of every source.".to_owned(),
            ];
            let action = ("See who is waiting", self.links.page("/admin/users"));
            let subject = format!("{email} waits for your approval");
            queue_letter(tx, &admin.email, subject, paragraphs, Some(action)).await?;
        }
        Ok(())
    }

    pub async fn check_setup_link(&self, secret: &str) -> Result<()> {
        check_setup_link(&mut self.store.read().await?, secret).await
    }

    /// Makes the first admin, and returns their session. Whoever has the link runs the service, and
    /// so may also name an account that exists.
    pub async fn set_up(&self, secret: &str, email: &str, password: &str) -> Result<String> {
        self.check_setup_link(secret).await?;
        let email = normalize_email(email)?;
        let hash = passwords::hash(password).await?;
        let mut tx = self.store.write().await?;
        check_setup_link(&mut tx, secret).await?;
        let user = match tx.user_by_email(&email).await? {
            Some(user) => {
                let change = UserChange {
                    standing: Some(Standing::Active),
                    admin: Some(true),
                };
                self.apply(&mut tx, user, change).await?
            }
            None => {
                users::create(
                    &mut tx,
                    &email,
                    true,
                    Standing::Active,
                    self.profile,
                    Time::now(),
                )
                .await?
            }
        };
        tx.delete_links(Purpose::Setup, "").await?;
        let session = sessions::begin_anew(&mut tx, user, hash).await?;
        tx.commit().await?;
        Ok(session)
    }
}

async fn check_setup_link(db: &mut Db, secret: &str) -> Result<()> {
    tokens::follow(db, &[Purpose::Setup], secret).await?;
    match db.active_admins().await?.is_empty() {
        true => Ok(()),
        false => Err(tokens::DEAD_LINK),
    }
}
