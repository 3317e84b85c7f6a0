//! The queries from which a site computes its values for the federation's aggregates.

use crate::model::Id;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

/// A source's health and its count of changes.
pub(crate) struct SourceActivity {
    pub id: Id,
    pub event_type: String,
    /// False for the source of the service's own events.
    pub is_publisher: bool,
    pub is_healthy: bool,
    pub has_reported: bool,
    /// How many new, changed or gone things the source has reported so far.
    pub changes: i64,
}

from_row! { SourceActivity { id, event_type, is_publisher, is_healthy, has_reported, changes } }

pub(crate) struct ThingDigest {
    pub id: Id,
    pub digest: i64,
}

from_row! { ThingDigest { id, digest } }

pub(crate) struct DigestedEvent {
    pub id: Id,
    pub digest: i64,
    pub xml: String,
}

from_row! { DigestedEvent { id, digest, xml } }

/// An owner's active subscription to one type, or with `None` to all.
pub(crate) struct SubscribedType {
    pub owner: Id,
    pub event_type: Option<String>,
}

from_row! { SubscribedType { owner, event_type } }

impl Db {
    pub async fn source_activity(&mut self) -> Result<Vec<SourceActivity>> {
        let sql = "SELECT id, event_type, changes,
                CAST(CASE WHEN rank >= 0 THEN 1 ELSE 0 END AS BIGINT) AS is_publisher,
                CAST(CASE WHEN status = 'ok' AND retire_at IS NULL THEN 1 ELSE 0 END AS BIGINT) AS is_healthy,
                CAST(CASE WHEN view_events IS NULL THEN 0 ELSE 1 END AS BIGINT) AS has_reported
            FROM sources ORDER BY id";
        self.all(sql, &[]).await
    }

    /// The digests of all leading things of a type, read at one moment.
    pub async fn thing_digests(&mut self, event_type: &str) -> Result<Vec<ThingDigest>> {
        let sql = "SELECT id, digest FROM things WHERE leads = 1 AND source IN (SELECT id FROM sources WHERE event_type = $1)";
        self.all(sql, &[&event_type]).await
    }

    pub async fn events_with_digests(&mut self, things: &[Id]) -> Result<Vec<DigestedEvent>> {
        let sql = "SELECT id, digest, xml FROM things WHERE id IN (…)";
        self.all_in(sql, &[], things).await
    }

    pub async fn subscribed_types(&mut self) -> Result<Vec<SubscribedType>> {
        let sql = "SELECT DISTINCT owner, event_type FROM subscriptions WHERE deleted_at IS NULL AND paused = 0";
        self.all(sql, &[]).await
    }
}

impl Tx {
    pub async fn count_changes(&mut self, source: Id, changes: usize) -> Result<()> {
        if let Some(deferred) = &mut self.deferred {
            *deferred.changes.entry(source).or_default() += changes;
        } else if changes > 0 {
            let sql = "UPDATE sources SET changes = changes + $2 WHERE id = $1";
            self.run(sql, &[&source, &(changes as i64)]).await?;
        }
        Ok(())
    }
}
