//! Removing a deleted user's data, in steps so small that no push waits long behind one.
//!
//! What stays is blank and has only numbers: the owner's row, and until the retention period ends
//! the subscriptions' rows, by which every node's filter learns that they are gone.

use crate::model::{Id, Time};
use crate::store::{Result, Store, Tx, User};

const ROWS_PER_STEP: i64 = 300;

impl Tx {
    /// Removes everything that identifies or reaches the user. [`Store::erase_deleted_users`] does the
    /// rest.
    pub async fn delete_user(&mut self, user: &User) -> Result<()> {
        self.anonymize_audit_subject(user).await?;
        let sql = "DELETE FROM system_mail WHERE address = $1";
        self.run(sql, &[&user.email]).await?;
        for sql in [
            "DELETE FROM tokens WHERE user_id = $1",
            "DELETE FROM channels WHERE owner = $1",
            "DELETE FROM mutes WHERE owner = $1",
            "DELETE FROM inhibition_waits WHERE owner = $1",
            "DELETE FROM identities WHERE user_id = $1",
            "UPDATE incidents SET owner = $1, hidden_from = NULL WHERE hidden_from = $1",
            "UPDATE owners SET gather = 0, frequency = 0, time_zone = 'UTC' WHERE id = $1",
            "UPDATE users SET email = CAST(id AS TEXT), password_hash = NULL, admin = 0, group_names = '[]', status = 'deleted' WHERE id = $1",
        ] {
            self.run(sql, &[&user.id]).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Erases deleted users' history. Safe to interrupt, and to run on several nodes at once.
    pub async fn erase_deleted_users(&self) -> Result<()> {
        let deleted = "SELECT id FROM users WHERE status = 'deleted'";
        let owners: Vec<Id> = self.read().await?.values(deleted, &[]).await?;
        for owner in owners {
            self.erase(owner).await?;
        }
        Ok(())
    }

    async fn erase(&self, owner: Id) -> Result<()> {
        // Each state has an index of its own.
        for state in ["IS NOT NULL", "IS NULL"] {
            let mut rows = OwnedRows::new(owner, format!("subscriptions WHERE deleted_at {state}"));
            while let Some(ids) = rows.next(self).await? {
                self.blank_subscriptions(&ids).await?;
            }
        }
        for state in ["IS NULL", "IS NOT NULL"] {
            let mut rows = OwnedRows::new(owner, format!("incidents WHERE closed_at {state}"));
            while let Some(ids) = rows.next(self).await? {
                let sql = "SELECT id FROM notices WHERE incident IN (…)";
                let notices: Vec<(Id,)> = self.read().await?.all_in(sql, &[], &ids).await?;
                let notices: Vec<Id> = notices.into_iter().map(|notice| notice.0).collect();
                self.delete_rows("notices", &notices).await?;
                self.delete_rows("incidents", &ids).await?;
            }
        }
        let mut rows = OwnedRows::new(owner, "reports WHERE TRUE".to_owned());
        while let Some(ids) = rows.next(self).await? {
            self.delete_rows("reports", &ids).await?;
        }
        let mut rows = OwnedRows::new(owner, "audit WHERE TRUE".to_owned());
        while let Some(ids) = rows.next(self).await? {
            self.delete_rows("audit", &ids).await?;
        }
        // The acknowledgements that are left are in the incidents of the user's teams.
        let mut has_more = true;
        while has_more {
            let mut tx = self.write().await?;
            has_more = tx.erase_acknowledgements(owner, ROWS_PER_STEP).await?
                || tx.anonymize_audit_actor(owner, ROWS_PER_STEP).await?;
            tx.commit().await?;
        }
        self.delete_rows("users", &[owner]).await
    }

    async fn blank_subscriptions(&self, ids: &[Id]) -> Result<()> {
        let mut tx = self.write().await?;
        let version = tx.next_version();
        let sql = "UPDATE subscriptions SET version = $1, deleted_at = $2, name = '', xpath = '', event_type = NULL,
                       namespaces = '{}', channels = '', pause_reason = NULL, watch = NULL, restore_when = NULL,
                       levels = NULL, group_rule = NULL, inhibited_by = NULL
                   WHERE id IN (…)";
        tx.run_in(sql, &[&version, &Time::now()], ids).await?;
        tx.commit().await
    }

    async fn delete_rows(&self, table: &str, ids: &[Id]) -> Result<()> {
        for ids in ids.chunks(ROWS_PER_STEP as usize) {
            let mut tx = self.write().await?;
            tx.run_in(&format!("DELETE FROM {table} WHERE id IN (…)"), &[], ids)
                .await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

/// Walks an owner's rows of a table, outside any write transaction.
struct OwnedRows {
    sql: String,
    owner: Id,
    after: Id,
}

impl OwnedRows {
    fn new(owner: Id, table_and_condition: String) -> Self {
        let sql = format!(
            "SELECT id FROM {table_and_condition} AND owner = $1 AND id > $2 ORDER BY id LIMIT $3"
        );
        Self {
            sql,
            owner,
            after: Id::default(),
        }
    }

    async fn next(&mut self, store: &Store) -> Result<Option<Vec<Id>>> {
        let mut db = store.read().await?;
        let ids: Vec<Id> = db
            .values(&self.sql, &[&self.owner, &self.after, &ROWS_PER_STEP])
            .await?;
        let Some(last) = ids.last() else {
            return Ok(None);
        };
        self.after = *last;
        Ok(Some(ids))
    }
}
