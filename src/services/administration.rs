//! What admins do to users. The callers have checked that it is an admin who asks.

use super::{Refusal, Result, Services, teams, tokens, users};
use crate::delivery::queue_letter;
use crate::engine::health;
use crate::model::{Id, Time};
use crate::store::{Db, Page, Purpose, Standing, Tx, User};

#[derive(Clone, Copy, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UserChange {
    /// `active` approves or enables the user, `disabled` disables them.
    #[serde(rename = "state")]
    pub standing: Option<Standing>,
    pub admin: Option<bool>,
}

impl Services {
    /// Adds a user under any registration policy, and mails them a link that sets the password.
    pub async fn invite(&self, inviter: &User, email: &str) -> Result<User> {
        let now = Time::now();
        let mut tx = self.store.write().await?;
        let user =
            users::create(&mut tx, email, false, Standing::Active, self.profile, now).await?;
        let (_, secret) = tokens::issue(&mut tx, Purpose::Password, Some(user.id), "", now).await?;
        let paragraphs = vec![
            format!("{} has opened a Pathbell account for you. Pathbell watches your systems, and tells you of what you subscribe to.", inviter.email),
            "The link works once, for two days. After that, ask for a new one on the sign-in page, as for a forgotten password.".to_owned(),
        ];
        let action = (
            "Choose a password",
            self.links.page(format_args!("/password/{secret}")),
        );
        let subject = "You are invited to Pathbell".to_owned();
        queue_letter(&mut tx, &user.email, subject, paragraphs, Some(action)).await?;
        tx.commit().await?;
        Ok(user)
    }

    pub async fn change_user(&self, id: Id, change: UserChange) -> Result<User> {
        let mut tx = self.store.write().await?;
        let user = find(&mut tx, id).await?;
        let user = self.apply(&mut tx, user, change).await?;
        tx.commit().await?;
        Ok(user)
    }

    pub(super) async fn apply(
        &self,
        tx: &mut Tx,
        before: User,
        change: UserChange,
    ) -> Result<User> {
        if matches!(change.standing, Some(Standing::Pending | Standing::Deleted)) {
            return Err(Refusal::Invalid("state: must be active or disabled".into()));
        }
        let user = User {
            standing: change.standing.unwrap_or(before.standing),
            admin: change.admin.unwrap_or(before.admin),
            ..before.clone()
        };
        if (user.standing, user.admin) == (before.standing, before.admin) {
            return Ok(user);
        }
        keep_an_admin(tx, &before).await?;
        tx.put_user(&user).await?;
        tx.renew_subscriptions_of(user.id).await?;
        if user.standing == Standing::Disabled {
            tx.sign_out_everywhere(user.id).await?;
        }
        if user.admin && !before.admin && !tx.has_subscription_to(user.id, health::TROUBLE).await? {
            let channels = tx.channels_of(user.id, Page::ALL).await?;
            if let Some(own) = channels
                .iter()
                .find(|channel| channel.address == user.email)
            {
                users::subscribe_to_health(tx, own, Time::now()).await?;
            }
        }
        if (before.standing, user.standing) == (Standing::Pending, Standing::Active) {
            let paragraphs = vec![
                "An admin has approved your account. Sign in with the password that you chose."
                    .to_owned(),
            ];
            let action = ("Sign in", self.links.page("/sign-in"));
            let subject = "Your Pathbell account is approved".to_owned();
            queue_letter(tx, &user.email, subject, paragraphs, Some(action)).await?;
        }
        Ok(user)
    }

    /// The account is gone when this returns, and the rest of its data soon after.
    pub async fn delete_user(&self, id: Id) -> Result<User> {
        let mut tx = self.store.write().await?;
        let user = find(&mut tx, id).await?;
        keep_an_admin(&mut tx, &user).await?;
        for team in tx.teams_of(id).await? {
            if tx.members(team.id).await?.len() > 1 {
                teams::dismiss(&mut tx, team.id, &user).await?;
            } else if tx.count_subscriptions_of(team.id, false).await? == 0 {
                teams::dissolve(&mut tx, team.id).await?;
            } else {
                return Err(Refusal::Invalid(format!(
                    "the team “{}” has subscriptions and no other member; add one, or delete them",
                    team.name
                )));
            }
        }
        tx.delete_user(&user).await?;
        tx.commit().await?;
        let store = self.store.clone();
        tokio::spawn(async move {
            if let Err(error) = store.erase_deleted_users().await {
                tracing::error!(%error, "a deleted user's data could not be removed yet");
            }
        });
        Ok(user)
    }
}

async fn find(db: &mut Db, id: Id) -> Result<User> {
    let user = db.user(id).await?;
    user.filter(|user| user.standing != Standing::Deleted)
        .ok_or(Refusal::NotFound("user"))
}

/// Refuses if the service would have no admin without this user.
async fn keep_an_admin(db: &mut Db, user: &User) -> Result<()> {
    match &db.active_admins().await?[..] {
        [only] if only.id == user.id => Err(Refusal::Invalid(
            "the last admin must stay; make another user an admin first".into(),
        )),
        _ => Ok(()),
    }
}
