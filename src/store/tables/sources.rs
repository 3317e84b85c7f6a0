//! Each source's state between its views.

use crate::engine::SourceRecord;
use crate::engine::health::Health;
use crate::model::{Id, Mode, Time};
use crate::store::db::rows::{flatten, from_row};
use crate::store::{Db, Result, Tx};

from_row! { SourceRecord {
    id, name, event_type, mode, rank, indexed_by_key, preferred, quality, blind_after, history, shape, retire_at, checkpoint,
    baseline_at, view_events, view_refused, view_remarks, polled_at, poll_took, mass_loss_since, outdated_events; columns: |row| row.get("result_columns"), health: flatten
} }

from_row! { Health { status, error, last_view_at, newest_time; since: |row| row.get("status_since") } }

impl Db {
    pub async fn source(&mut self, id: Id) -> Result<SourceRecord> {
        let sql = "SELECT * FROM sources WHERE id = $1";
        self.one(sql, &[&id]).await
    }

    pub async fn sources(&mut self) -> Result<Vec<SourceRecord>> {
        let sql = "SELECT * FROM sources ORDER BY rank, id";
        self.all(sql, &[]).await
    }

    pub(in crate::store) async fn sources_by_id(
        &mut self,
        ids: &[Id],
    ) -> Result<Vec<SourceRecord>> {
        let sql = "SELECT * FROM sources WHERE id IN (…)";
        self.all_in(sql, &[], ids).await
    }

    pub async fn unhealthy_sources(&mut self) -> Result<Vec<SourceRecord>> {
        let sql = "SELECT * FROM sources WHERE status <> 'ok'";
        self.all(sql, &[]).await
    }

    pub async fn source_types(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT event_type FROM sources";
        self.values(sql, &[]).await
    }

    /// A type's source that is not indexed by key, and one of the others if it has any.
    pub(in crate::store) async fn first_sources_of_type(
        &mut self,
        event_type: &str,
    ) -> Result<Vec<SourceRecord>> {
        let sql = "SELECT * FROM sources WHERE id IN (
                (SELECT min(id) FROM sources WHERE event_type = $1 AND indexed_by_key = 0),
                (SELECT min(id) FROM sources WHERE event_type = $1 AND indexed_by_key = 1))";
        self.all(sql, &[&event_type]).await
    }

    pub async fn has_redundant_source(&mut self, source: &SourceRecord) -> Result<bool> {
        let sql = "SELECT id FROM sources WHERE event_type = $1 AND mode = $2 AND id <> $3 LIMIT 1";
        self.exists(sql, &[&source.event_type, &source.mode, &source.id])
            .await
    }

    /// The other sources that may report the same things.
    pub async fn redundant_sources(&mut self, source: &SourceRecord) -> Result<Vec<SourceRecord>> {
        let sql = "SELECT * FROM sources WHERE event_type = $1 AND mode = $2 AND id <> $3";
        self.all(sql, &[&source.event_type, &source.mode, &source.id])
            .await
    }
}

impl Tx {
    /// Finds or adds the record of a source that starts. A source with another type or mode than
    /// before is another source. One that comes out of retirement has been `ok` since now.
    pub async fn register_source(
        &mut self,
        name: &str,
        event_type: &str,
        mode: Mode,
        rank: i64,
        now: Time,
    ) -> Result<SourceRecord> {
        let id = self.next_id();
        let sql = "INSERT INTO sources (id, name, event_type, mode, rank, status, error, status_since, indexed_by_key)
                   VALUES ($1, $2, $3, $4, $5, 'ok', '', $6,
                       (SELECT count(*) FROM sources WHERE event_type = $3 AND indexed_by_key = 0))
                   ON CONFLICT (name, event_type, mode) DO UPDATE SET rank = $5, retire_at = NULL,
                       status_since = CASE WHEN sources.status = 'ok' AND sources.retire_at IS NOT NULL
                           THEN $6 ELSE sources.status_since END
                   RETURNING *";
        self.one(sql, &[&id, &name, &event_type, &mode, &rank, &now])
            .await
    }

    /// Finds or adds the source of Pathbell's own events of one type, and returns its ID.
    pub async fn register_own_source(&mut self, event_type: &str, now: Time) -> Result<Id> {
        let record = self.register_source("pathbell", event_type, Mode::State, -1, now);
        Ok(record.await?.id)
    }

    pub async fn update_source(&mut self, source: &SourceRecord) -> Result<()> {
        let health = &source.health;
        self.run(
            "UPDATE sources SET retire_at = $2, status = $3, error = $4, status_since = $5, last_view_at = $6,
                 newest_time = $7, checkpoint = $8, view_events = $9, view_refused = $10, view_remarks = $11,
                 polled_at = $12, poll_took = $13, blind_after = $14, shape = $15, result_columns = $16,
                 mass_loss_since = $17, baseline_at = $18
             WHERE id = $1",
            &[
                &source.id, &source.retire_at, &health.status, &health.error, &health.since, &health.last_view_at,
                &health.newest_time, &source.checkpoint, &source.view_events, &source.view_refused,
                &source.view_remarks, &source.polled_at, &source.poll_took, &source.blind_after, &source.shape,
                &source.columns, &source.mass_loss_since, &source.baseline_at,
            ],
        )
        .await
    }

    pub async fn count_outdated_events(&mut self, source: Id, count: usize) -> Result<()> {
        let sql = "UPDATE sources SET outdated_events = outdated_events + $2 WHERE id = $1";
        self.run(sql, &[&source, &(count as i64)]).await
    }

    /// Does nothing if the source has been deleted.
    pub async fn retire_source(&mut self, id: Id, at: Time) -> Result<()> {
        let sql = "UPDATE sources SET retire_at = $2 WHERE id = $1";
        self.run(sql, &[&id, &at]).await
    }

    /// Does nothing while the source has things.
    pub async fn delete_source(&mut self, id: Id) -> Result<()> {
        let sql = "DELETE FROM sources WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM things WHERE source = $1)";
        self.run(sql, &[&id]).await?;
        let has_no_source = "NOT EXISTS (
            SELECT 1 FROM sources s WHERE s.event_type = o.event_type AND (s.name = o.source OR s.rank < 0))";
        self.resolve_blind_pages(has_no_source, Time::now()).await?;
        self.run(
            &format!("DELETE FROM outages AS o WHERE {has_no_source}"),
            &[],
        )
        .await
    }
}
