//! Owners, and the users among them.

use jiff::tz::TimeZone;

use crate::engine::{Access, Groups, Profile};
use crate::model::search::SearchWords;
use crate::model::{Id, Time};
use crate::store::db::columns::{columns, stored_as_name};
use crate::store::db::rows::{flatten, from_row};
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
    /// An anonymous row, kept while the user's data is being erased.
    Deleted,
}

stored_as_name!(UserStatus);

#[derive(Clone, Debug)]
pub(crate) struct User {
    /// Also the user's ID as an owner.
    pub id: Id,
    pub email: String,
    pub password_hash: Option<String>,
    pub admin: bool,
    pub status: UserStatus,
    pub created_at: Time,
    pub groups: Groups,
    /// What the user may read. It is loaded only for the caller of a request.
    pub access: Option<Access>,
    /// For a caller who has sent a form: the newest audit entry when the form's page was made.
    pub page_version: Option<Id>,
}

from_row! { User {
    id, email, password_hash, admin, status, created_at;
    groups: |row| row.get("group_names"), access: |_| Ok(None),
    page_version: |_| Ok(None)
} }

/// Whoever subscriptions, channels and incidents belong to.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub id: Id,
    pub profile: Profile,
    /// An IANA name.
    pub time_zone: String,
}

from_row! { Profile { gather, frequency } }
from_row! { Owner { id, time_zone; profile: flatten } }

impl Owner {
    pub fn zone(&self) -> TimeZone {
        TimeZone::get(&self.time_zone).unwrap_or(TimeZone::UTC)
    }
}

impl Db {
    pub async fn user(&mut self, id: Id) -> Result<Option<User>> {
        let sql = "SELECT * FROM users WHERE id = $1";
        self.optional(sql, &[&id]).await
    }

    pub async fn user_by_email(&mut self, email: &str) -> Result<Option<User>> {
        let sql = "SELECT * FROM users WHERE email = $1";
        self.optional(sql, &[&email]).await
    }

    /// The user whom an OpenID Connect provider knows by this subject.
    pub async fn user_by_identity(&mut self, issuer: &str, subject: &str) -> Result<Option<User>> {
        let sql = "SELECT u.* FROM identities i JOIN users u ON u.id = i.user_id WHERE i.issuer = $1 AND i.subject = $2";
        self.optional(sql, &[&issuer, &subject]).await
    }

    pub async fn owner(&mut self, id: Id) -> Result<Owner> {
        let sql = "SELECT * FROM owners WHERE id = $1";
        self.one(sql, &[&id]).await
    }

    /// The users who have the words of `text` in their address, groups, role or status, and who have
    /// `status` if it is given.
    pub async fn users(
        &mut self,
        text: &str,
        status: Option<UserStatus>,
        page: Page,
    ) -> Result<Vec<User>> {
        const USERS_PER_READ: i64 = 1000;

        let sql = "SELECT * FROM users WHERE status <> 'deleted' AND status = coalesce($1, status)
                   AND id > $2 ORDER BY id LIMIT $3";
        let (words, mut after, mut found) = (SearchWords::new(text), page.above(), Vec::new());
        while (found.len() as i64) < page.limit {
            let read: Vec<User> = self.all(sql, &[&status, &after, &USERS_PER_READ]).await?;
            let last = read.get(USERS_PER_READ as usize - 1).map(|user| user.id);
            found.extend(read.into_iter().filter(|user| {
                let role = if user.admin { "admin" } else { "" };
                let groups = user.groups.iter().map(String::as_str);
                words.matches(groups.chain([user.email.as_str(), user.status.into_str(), role]))
            }));
            let Some(last) = last else { break };
            after = last;
        }
        found.truncate(page.limit as usize);
        Ok(found)
    }

    pub async fn has_users(&mut self) -> Result<bool> {
        self.exists("SELECT 1 FROM users WHERE status = 'active' LIMIT 1", &[])
            .await
    }

    pub async fn active_admins(&mut self) -> Result<Vec<User>> {
        let sql = "SELECT * FROM users WHERE admin = 1 AND status = 'active' ORDER BY id";
        self.all(sql, &[]).await
    }
}

impl Tx {
    pub async fn put_owner(&mut self, owner: &Owner) -> Result<()> {
        let profile = &owner.profile;
        let fixed = columns! { owner { id } };
        let updated = columns! { owner { time_zone }, profile { gather, frequency } };
        self.upsert("owners", "id", fixed, updated).await?;
        self.renew_expectations_of(owner.id).await?;
        self.replan_channels_of(owner.id).await
    }

    /// Returns false if the user has another subject at this issuer.
    pub async fn add_identity(&mut self, issuer: &str, subject: &str, user: Id) -> Result<bool> {
        let sql = "INSERT INTO identities (issuer, subject, user_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        Ok(self.count_changed(sql, &[&issuer, &subject, &user]).await? > 0)
    }

    pub async fn put_user(&mut self, user: &User) -> Result<()> {
        let fixed = columns! { user { id, created_at } };
        let updated =
            columns! { user { email, password_hash, admin, status }; group_names = user.groups };
        self.upsert("users", "id", fixed, updated).await
    }
}
