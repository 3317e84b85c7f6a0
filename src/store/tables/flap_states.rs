//! What flap detection and throttling remember about a thing between its incidents.

use crate::engine::{FlapRecord, FlapState};
use crate::model::Id;
use crate::store::db::columns::row;
use crate::store::db::rows::{flatten, from_row};
use crate::store::{Db, Result, Tx};

pub(in crate::store) struct FlapRow {
    pub id: Id,
    pub key: String,
    pub subscription: Id,
    pub state: FlapState,
}

from_row! { FlapState { episodes, notified_at, changes } }
from_row! { FlapRow { id, key, subscription; state: flatten } }

impl Db {
    pub(in crate::store) async fn flap_states(
        &mut self,
        event_type: &str,
        keys: &[&str],
    ) -> Result<Vec<FlapRow>> {
        let sql = "SELECT * FROM flap_states WHERE event_type = $1 AND key IN (…)";
        self.all_by_key(sql, &event_type, keys).await
    }
}

impl Tx {
    pub(in crate::store) async fn put_flap_states(
        &mut self,
        records: &[FlapRecord<'_>],
    ) -> Result<()> {
        let rows = records.iter().map(|record| {
            let ((event_type, key), state) = (record.thing, &record.state);
            row![
                record.id,
                event_type,
                key,
                record.subscription,
                state.episodes,
                state.notified_at,
                state.changes,
                record.expires_at
            ]
        });
        let sql = "INSERT INTO flap_states (id, event_type, key, subscription, episodes, notified_at, changes, expires_at) VALUES (…)
            ON CONFLICT (event_type, key, subscription) DO UPDATE SET episodes = excluded.episodes,
                notified_at = excluded.notified_at, changes = excluded.changes, expires_at = excluded.expires_at";
        self.run_rows(sql, rows.collect()).await
    }
}
