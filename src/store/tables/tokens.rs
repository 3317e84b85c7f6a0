//! Bearer secrets of every kind. Only their hashes are stored.

use crate::model::{Id, Time};
use crate::store::db::columns::{columns, stored_as_name};
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Purpose {
    /// Acts as its user in the API.
    Api,
    /// A browser's sign-in.
    Session,
    /// A link that signs in.
    SignIn,
    /// A link that opens the first admin's account, while there is no admin.
    Setup,
    /// A link that opens an account for the address that is its subject.
    Registration,
    /// A link that sets a new user's password, once.
    Password,
    /// A link that replaces a forgotten password, once.
    Reset,
    /// A link that verifies the address of the channel that is its subject.
    Channel,
    /// Pushes to the source that is its subject.
    Push,
    /// Reads the metrics.
    Metrics,
}

stored_as_name!(Purpose);

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub id: Id,
    pub purpose: Purpose,
    pub user_id: Option<Id>,
    pub subject: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

from_row! { Token { id, purpose, user_id, subject, created_at, expires_at } }

impl Db {
    pub async fn unexpired_token(&mut self, hash: &str, now: Time) -> Result<Option<Token>> {
        let sql =
            "SELECT * FROM tokens WHERE hash = $1 AND (expires_at IS NULL OR expires_at > $2)";
        self.optional(sql, &[&hash, &now]).await
    }

    /// The hashes of the metrics tokens, and of the active admins' API tokens.
    pub async fn metrics_token_hashes(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT hash FROM tokens WHERE user_id IS NULL AND purpose = 'metrics'
            UNION ALL SELECT t.hash FROM users u JOIN tokens t ON t.user_id = u.id
            WHERE u.admin = 1 AND u.status = 'active' AND t.purpose = 'api'";
        self.values(sql, &[]).await
    }

    /// The API tokens of a user, or with `None` the service's tokens for pushes and metrics.
    pub async fn long_lived_tokens(&mut self, user: Option<Id>) -> Result<Vec<Token>> {
        match user {
            Some(user) => self.all("SELECT * FROM tokens WHERE user_id = $1 AND purpose = 'api' ORDER BY id", &[&user]).await,
            None => self.all("SELECT * FROM tokens WHERE user_id IS NULL AND purpose IN ('push', 'metrics') ORDER BY id", &[]).await,
        }
    }
}

impl Tx {
    pub async fn delete_push_tokens(&mut self, source: &str) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE purpose = 'push' AND subject = $1";
        self.run(sql, &[&source]).await
    }

    pub async fn add_token(&mut self, token: &Token, hash: &str) -> Result<()> {
        let columns = columns! {
            token { id, purpose, user_id, subject, created_at, expires_at }; hash = hash
        };
        self.insert("tokens", columns).await
    }

    /// Ends a user's sessions, and voids the links that would begin one.
    pub async fn sign_out_everywhere(&mut self, user: Id) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE user_id = $1 AND purpose IN ('session', 'sign-in', 'password', 'reset')";
        self.run(sql, &[&user]).await
    }

    /// Voids the links of this purpose and subject that belong to no user.
    pub async fn delete_links(&mut self, purpose: Purpose, subject: &str) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE user_id IS NULL AND purpose = $1 AND subject = $2";
        self.run(sql, &[&purpose, &subject]).await
    }

    pub async fn delete_token(&mut self, id: Id) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE id = $1";
        self.run(sql, &[&id]).await
    }
}
