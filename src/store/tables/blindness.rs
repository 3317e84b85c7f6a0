//! The event types that no healthy source reports, and the channels that were notified of it.

use crate::engine::NewNotice;
use crate::engine::blindness::BlindChannel;
use crate::model::Id;
use crate::store::db::columns::{from_row, row};
use crate::store::{Db, Result, Tx};

pub(crate) struct BlindType {
    pub event_type: String,
    /// The channels of subscriptions up to this version have been notified.
    pub version: Id,
}

from_row! { BlindType { event_type, version } }

from_row! { BlindChannel { channel, subscription } }

impl Db {
    pub async fn blind_types(&mut self) -> Result<Vec<BlindType>> {
        let sql = "SELECT * FROM blind_types";
        self.all(sql, &[]).await
    }

    pub async fn blind_channels(&mut self, event_type: &str) -> Result<Vec<BlindChannel>> {
        let sql = "SELECT * FROM blind_channels WHERE event_type = $1 ORDER BY channel";
        self.all(sql, &[&event_type]).await
    }

    /// Of the active subscriptions to this type or to any, with versions in this range, one for each
    /// set of channels and frequency.
    pub async fn one_subscription_of_each_audience(
        &mut self,
        event_type: &str,
        after: Id,
        until: Id,
    ) -> Result<Vec<Id>> {
        let sql = "SELECT min(id) FROM subscriptions
                   WHERE version > $2 AND version <= $3 AND paused = 0 AND deleted_at IS NULL
                     AND (event_type IS NULL OR event_type = $1)
                   GROUP BY channels, frequency";
        self.values(sql, &[&event_type, &after, &until]).await
    }
}

impl Tx {
    /// Records that a type is blind, and that the channels of these notices have been notified.
    pub async fn put_blindness(&mut self, blind: &BlindType, notices: &[NewNotice]) -> Result<()> {
        let sql = "INSERT INTO blind_types (event_type, version) VALUES ($1, $2) ON CONFLICT (event_type) DO UPDATE SET version = $2";
        self.run(sql, &[&blind.event_type, &blind.version]).await?;
        let rows = notices
            .iter()
            .map(|notice| row![blind.event_type, notice.channel, notice.subscription]);
        let sql = "INSERT INTO blind_channels (event_type, channel, subscription) VALUES (…)";
        self.run_rows(sql, rows.collect()).await
    }

    pub async fn end_blindness(&mut self, event_type: &str) -> Result<()> {
        let sql = "DELETE FROM blind_types WHERE event_type = $1";
        self.run(sql, &[&event_type]).await
    }
}
