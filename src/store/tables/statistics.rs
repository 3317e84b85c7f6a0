//! Counts for the admins' pages.

use crate::engine::SourceRecord;
use crate::model::Id;
use crate::store::db::rows::from_row;
use crate::store::db::sql::containing;
use crate::store::{Db, Result};

/// The things that two sources both report.
pub(crate) struct Overlap {
    pub shared: i64,
    pub led_by_this: i64,
    pub led_by_other: i64,
}

/// How many of a user's active subscriptions no index serves.
pub(crate) struct Unindexed {
    pub email: String,
    pub subscriptions: i64,
}

from_row! { Overlap { shared, led_by_this, led_by_other } }
from_row! { Unindexed { email, subscriptions } }

impl Db {
    /// How many subscriptions depend on a type, and how many owners they have. One without a type
    /// counts if its expression names the type, or if it has an open incident of it.
    pub async fn count_dependents(&mut self, event_type: &str) -> Result<(i64, i64)> {
        let sql = r"SELECT count(*), count(DISTINCT owner) FROM subscriptions WHERE deleted_at IS NULL
            AND (event_type = $1 OR event_type IS NULL AND (xpath LIKE $2 ESCAPE '\'
                OR id IN (SELECT subscription FROM incidents WHERE phase <> 'closed' AND event_type = $1)))";
        self.one(sql, &[&event_type, &containing(event_type)]).await
    }

    /// A text that changes when another source that may report the same things is added, retired,
    /// removed, ranked anew or preferred. `None` if there is no such source.
    pub async fn summary_of_other_sources(
        &mut self,
        source: &SourceRecord,
    ) -> Result<Option<String>> {
        let sql = "SELECT count(*) || ' ' || count(retire_at) || ' ' || max(id) || ' ' || sum(rank) || ' '
                       || max(preferred * id) AS value
                   FROM sources WHERE event_type = $1 AND mode = $2 AND id <> $3 GROUP BY event_type";
        Ok(self
            .values(sql, &[&source.event_type, &source.mode, &source.id])
            .await?
            .pop())
    }

    pub async fn overlap(&mut self, this: Id, other: Id) -> Result<Overlap> {
        let sql = "SELECT count(*) AS shared, count(nullif(a.leads, 0)) AS led_by_this,
                       count(nullif(b.leads, 0)) AS led_by_other
                   FROM things a JOIN things b ON b.source = $2 AND b.key = a.key WHERE a.source = $1";
        self.one(sql, &[&this, &other]).await
    }

    /// The users with the most unindexed subscriptions.
    pub async fn unindexed_by_user(&mut self, limit: i64) -> Result<Vec<Unindexed>> {
        let sql = "SELECT u.email, s.subscriptions FROM users u JOIN (
                       SELECT owner, count(*) AS subscriptions FROM subscriptions
                       WHERE unindexed = 1 AND paused = 0 AND deleted_at IS NULL GROUP BY owner
                   ) s ON s.owner = u.id ORDER BY s.subscriptions DESC, u.email LIMIT $1";
        self.all(sql, &[&limit]).await
    }
}
