//! Which subscription feeds the channel of each link to a downstream broker.

use crate::model::Id;
use crate::store::{Db, Result, SubscriptionRecord, Tx};

impl Db {
    pub async fn subscription_of_link(
        &mut self,
        channel: Id,
    ) -> Result<Option<SubscriptionRecord>> {
        self.optional(
            "SELECT s.* FROM links l JOIN subscriptions s ON s.id = l.subscription WHERE l.channel = $1 AND s.deleted_at IS NULL",
            &[&channel],
        )
        .await
    }
}

impl Tx {
    pub async fn put_link(&mut self, channel: Id, subscription: Id) -> Result<()> {
        let sql = "INSERT INTO links (channel, subscription) VALUES ($1, $2) ON CONFLICT (channel) DO UPDATE SET subscription = $2";
        self.run(sql, &[&channel, &subscription]).await.map(drop)
    }
}
