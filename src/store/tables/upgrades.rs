//! The part of an upgrade that the service does at its start, because SQL can't.

use super::subscriptions::SubscriptionRecord;
use crate::store::{Db, Result, Tx};

impl Db {
    pub async fn recoveries_to_upgrade(&mut self, limit: i64) -> Result<Vec<SubscriptionRecord>> {
        let sql = "SELECT s.* FROM recovery_upgrades u JOIN subscriptions s ON s.id = u.subscription LIMIT $1";
        self.all(sql, &[&limit]).await
    }
}

impl Tx {
    /// Replaces a subscription's `restore_when` without a new version, unless it has been edited since
    /// `record` was read.
    pub async fn upgrade_recovery(
        &mut self,
        record: &SubscriptionRecord,
        restore_when: Option<String>,
    ) -> Result<()> {
        let sql = "UPDATE subscriptions SET restore_when = $3 WHERE id = $1 AND restore_when = $2";
        self.run(
            sql,
            &[&record.id, &record.settings.restore_when, &restore_when],
        )
        .await?;
        let sql = "DELETE FROM recovery_upgrades WHERE subscription = $1";
        self.run(sql, &[&record.id]).await
    }
}
