//! The sources that admins add, and the figures on the admins' pages.

use crate::model::Id;
use crate::store::db::columns::record;
use crate::store::{Db, Result, Tx};

/// A table and a column by which to know this database, or a copy of it.
pub(crate) const TELLTALE_COLUMN: (&str, &str) = ("installation", "link_key");

pub(crate) struct SavedSource {
    pub id: Id,
    pub name: String,
    /// Its `[[source]]` table as JSON, credentials and all.
    pub settings: String,
}

record!(SavedSource { id, name, settings });

/// The things that two sources both report.
pub(crate) struct Overlap {
    pub shared: i64,
    pub led_by_this: i64,
    pub led_by_other: i64,
}

record!(Overlap {
    shared,
    led_by_this,
    led_by_other
});

/// How many of a user's active subscriptions no index serves.
pub(crate) struct Unindexed {
    pub email: String,
    pub subscriptions: i64,
}

record!(Unindexed {
    email,
    subscriptions
});

impl Db {
    /// The oldest first.
    pub async fn saved_sources(&mut self) -> Result<Vec<SavedSource>> {
        self.all("SELECT * FROM saved_sources ORDER BY id", &[])
            .await
    }

    pub async fn saved_source(&mut self, name: &str) -> Result<Option<SavedSource>> {
        self.optional("SELECT * FROM saved_sources WHERE name = $1", &[&name])
            .await
    }

    pub async fn things_of_source(&mut self, source: Id) -> Result<i64> {
        self.value(
            "SELECT count(*) AS value FROM things WHERE source = $1",
            &[&source],
        )
        .await
    }

    pub async fn overlap(&mut self, this: Id, other: Id) -> Result<Overlap> {
        self.one(
            "SELECT count(*) AS shared, count(nullif(a.leads, 0)) AS led_by_this,
                 count(nullif(b.leads, 0)) AS led_by_other
             FROM things a JOIN things b ON b.source = $2 AND b.key = a.key WHERE a.source = $1",
            &[&this, &other],
        )
        .await
    }

    /// The users who have the most.
    pub async fn unindexed_by_user(&mut self, limit: i64) -> Result<Vec<Unindexed>> {
        self.all(
            "SELECT u.email, s.subscriptions FROM users u JOIN (
                 SELECT owner, count(*) AS subscriptions FROM subscriptions
                 WHERE unindexed = 1 AND paused = 0 AND deleted_at IS NULL GROUP BY owner
             ) s ON s.owner = u.id ORDER BY s.subscriptions DESC, u.email LIMIT $1",
            &[&limit],
        )
        .await
    }
}

impl Tx {
    /// Adds a source, or replaces the one with its ID.
    pub async fn put_saved_source(&mut self, source: &SavedSource) -> Result<()> {
        self.run(
            "INSERT INTO saved_sources (id, name, settings) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET name = excluded.name, settings = excluded.settings",
            &[&source.id, &source.name, &source.settings],
        )
        .await
        .map(drop)
    }

    pub async fn delete_saved_source(&mut self, id: Id) -> Result<()> {
        self.run("DELETE FROM saved_sources WHERE id = $1", &[&id])
            .await
            .map(drop)
    }

    pub async fn delete_push_tokens(&mut self, source: &str) -> Result<()> {
        self.run(
            "DELETE FROM tokens WHERE purpose = 'push' AND subject = $1",
            &[&source],
        )
        .await
        .map(drop)
    }
}
