//! What subscriptions remember of things from one incident to the next.

use crate::engine::Recent;
use crate::model::{Id, Time};
use crate::store::db::columns::record;
use crate::store::db::statements::row;
use crate::store::{Db, Result, Tx};

pub(crate) struct RecentRecord {
    pub key: String,
    pub subscription: Id,
    pub recent: Recent,
}

record!(Recent {
    episodes,
    told_at,
    changes
});
record!(RecentRecord { key, subscription; recent });

impl Db {
    pub async fn recents(&mut self, event_type: &str, keys: &[&str]) -> Result<Vec<RecentRecord>> {
        self.all_by_key(
            "SELECT * FROM recents WHERE event_type = $1 AND key IN (…)",
            &event_type,
            keys,
        )
        .await
    }
}

impl Tx {
    /// Adds or replaces them, each with the time after which it may be pruned.
    pub async fn put_recents(
        &mut self,
        event_type: &str,
        recents: Vec<(RecentRecord, Time)>,
    ) -> Result<()> {
        let rows = recents.iter().map(
            |(
                RecentRecord {
                    key,
                    subscription,
                    recent,
                },
                expires_at,
            )| {
                row![
                    self.next_id(),
                    event_type,
                    *key,
                    *subscription,
                    recent.episodes,
                    recent.told_at,
                    recent.changes,
                    *expires_at
                ]
            },
        );
        let rows = rows.collect();
        self.run_rows(
            "INSERT INTO recents (id, event_type, key, subscription, episodes, told_at, changes, expires_at) VALUES (…)
             ON CONFLICT (event_type, key, subscription) DO UPDATE SET episodes = excluded.episodes,
                 told_at = excluded.told_at, changes = excluded.changes, expires_at = excluded.expires_at",
            rows,
        )
        .await
    }
}
