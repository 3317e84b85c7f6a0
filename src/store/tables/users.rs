//! Owners, and the users among them.

use jiff::tz::TimeZone;

use crate::engine::Profile;
use crate::model::{Id, Time};
use crate::store::db::columns::record;
use crate::store::{Db, Page, Result, Tx};

/// Only an active user can sign in, and only their subscriptions apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
#[schema(as = Standing)]
pub(crate) enum UserStatus {
    /// Waits for an admin's approval.
    Pending,
    Active,
    Disabled,
    /// A nameless remainder, while the user's data is being removed.
    Deleted,
}

#[derive(Clone, Debug)]
pub(crate) struct User {
    /// Also the user's ID as an owner.
    pub id: Id,
    pub email: String,
    pub password_hash: Option<String>,
    pub admin: bool,
    pub status: UserStatus,
    pub created_at: Time,
}

record!(User {
    id,
    email,
    password_hash,
    admin,
    status,
    created_at
});

/// Whoever subscriptions, channels and incidents belong to.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub id: Id,
    pub profile: Profile,
    /// An IANA name.
    pub time_zone: String,
}

record!(Profile { gather, frequency });
record!(Owner { id, time_zone; profile });

impl Owner {
    pub fn zone(&self) -> TimeZone {
        TimeZone::get(&self.time_zone).unwrap_or(TimeZone::UTC)
    }
}

impl Db {
    pub async fn user(&mut self, id: Id) -> Result<Option<User>> {
        self.optional("SELECT * FROM users WHERE id = $1", &[&id])
            .await
    }

    pub async fn user_by_email(&mut self, email: &str) -> Result<Option<User>> {
        self.optional("SELECT * FROM users WHERE email = $1", &[&email])
            .await
    }

    pub async fn owner(&mut self, id: Id) -> Result<Owner> {
        self.one("SELECT * FROM owners WHERE id = $1", &[&id]).await
    }

    /// Those whose address contains `text`, and who have that status if one is given.
    pub async fn users(
        &mut self,
        text: &str,
        status: Option<UserStatus>,
        page: Page,
    ) -> Result<Vec<User>> {
        self.all(
            "SELECT * FROM users
             WHERE status <> 'deleted' AND status = coalesce($2, status)
               AND ($1 = '' OR replace(email, $1, '') <> email) AND id > $3
             ORDER BY id LIMIT $4",
            &[
                &text.trim().to_lowercase(),
                &status,
                &page.after.unwrap_or_default(),
                &page.limit,
            ],
        )
        .await
    }

    pub async fn has_subscription_to(&mut self, owner: Id, xpath: &str) -> Result<bool> {
        let sql = "SELECT id AS value FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND xpath = $2 LIMIT 1";
        Ok(!self.values::<Id>(sql, &[&owner, &xpath]).await?.is_empty())
    }

    pub async fn active_admins(&mut self) -> Result<Vec<User>> {
        self.all(
            "SELECT * FROM users WHERE admin = 1 AND status = 'active' ORDER BY id",
            &[],
        )
        .await
    }
}

impl Tx {
    pub async fn put_owner(&mut self, owner: &Owner) -> Result<()> {
        self.run(
            "INSERT INTO owners (id, gather, frequency, time_zone) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET gather = $2, frequency = $3, time_zone = $4",
            &[
                &owner.id,
                &owner.profile.gather,
                &owner.profile.frequency,
                &owner.time_zone,
            ],
        )
        .await?;
        self.renew_expectations_of(owner.id).await?;
        self.replan_channels_of(owner.id).await
    }

    pub async fn put_user(&mut self, user: &User) -> Result<()> {
        self.run(
            "INSERT INTO users (id, email, password_hash, admin, status, created_at)
             VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id) DO UPDATE SET email = $2, password_hash = $3, admin = $4, status = $5",
            &[&user.id, &user.email, &user.password_hash, &user.admin, &user.status, &user.created_at],
        )
        .await
        .map(drop)
    }
}
