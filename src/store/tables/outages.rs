//! The outages that subscribers have been sent `blind` for, and the channels that were sent it.

use std::collections::BTreeMap;

use crate::engine::outages::{BlindChannel, Outage};
use crate::engine::{NewNotice, SourceRecord};
use crate::model::Id;
use crate::store::db::columns::row;
use crate::store::db::rows::from_row;
use crate::store::tables::things::replicas_of;
use crate::store::{Channel, Db, Result, Tx};

const IS_OUTAGE: &str = "event_type = $1 AND source = $2 AND field = $3";

from_row! { BlindChannel { channel, subscription } }

impl Db {
    /// Each with the version of the subscriptions that it has been checked against.
    pub async fn outages(&mut self) -> Result<BTreeMap<Outage, Id>> {
        let sql = "SELECT event_type, source, field, version FROM outages";
        let rows: Vec<(String, String, String, Id)> = self.all(sql, &[]).await?;
        let entry = |(event_type, source, field, version)| {
            (
                Outage {
                    event_type,
                    source,
                    field,
                },
                version,
            )
        };
        Ok(rows.into_iter().map(entry).collect())
    }

    pub async fn has_outage(&mut self, outage: &Outage) -> Result<bool> {
        let sql = format!("SELECT version FROM outages WHERE {IS_OUTAGE}");
        self.exists(&sql, &[&outage.event_type, &outage.source, &outage.field])
            .await
    }

    pub async fn blind_channels(&mut self, outage: &Outage) -> Result<Vec<BlindChannel>> {
        let sql = format!("SELECT * FROM outage_channels WHERE {IS_OUTAGE} ORDER BY channel");
        self.all(&sql, &[&outage.event_type, &outage.source, &outage.field])
            .await
    }

    /// Whether the source has things, and healthy sources report them all.
    pub async fn is_covered(&mut self, source: &SourceRecord) -> Result<bool> {
        let any_thing = "SELECT id FROM things WHERE source = $1 LIMIT 1";
        let uncovered = format!(
            "SELECT id FROM things own WHERE source = $1 AND NOT EXISTS (
                 SELECT 1 FROM {} WHERE misses = 0 AND mode = 'state' AND status = 'ok' AND retire_at IS NULL)
             LIMIT 1",
            replicas_of("$2", "own.key")
        );
        Ok(self.exists(any_thing, &[&source.id]).await?
            && !self
                .exists(&uncovered, &[&source.id, &source.event_type])
                .await?)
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
                   GROUP BY channels, frequency, deliver";
        self.values(sql, &[&event_type, &after, &until]).await
    }

    /// The first active subscriptions to this type or to any that notify the channel.
    pub async fn subscription_names_of_channel(
        &mut self,
        channel: &Channel,
        event_type: &str,
        limit: usize,
    ) -> Result<BTreeMap<Id, String>> {
        let sql = "SELECT id, name FROM subscriptions
                   WHERE owner = $1 AND paused = 0 AND deleted_at IS NULL AND (event_type IS NULL OR event_type = $2)
                     AND ' ' || channels || ' ' LIKE $3 ORDER BY id LIMIT $4";
        let (pattern, limit) = (format!("% {} %", channel.id), limit as i64);
        let rows: Vec<(Id, String)> =
            (self.all(sql, &[&channel.owner, &event_type, &pattern, &limit])).await?;
        Ok(rows.into_iter().collect())
    }

    /// The subscriptions to this type or to any that have this text in one of their expressions.
    pub async fn subscriptions_containing(
        &mut self,
        event_type: &str,
        text: &str,
    ) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM (
                SELECT id, xpath || ' ' || coalesce(watch, '') || ' ' || coalesce(restore_when, '')
                    || ' ' || coalesce(levels, '') || ' ' || coalesce(group_rule, '') AS texts
                FROM subscriptions WHERE deleted_at IS NULL AND (event_type IS NULL OR event_type = $1)) AS s
            WHERE replace(replace(texts, $2, ''), $3, '') <> texts";
        // Levels and groups are stored as JSON.
        let quoted = serde_json::json!(text).to_string();
        self.values(sql, &[&event_type, &text, &quoted]).await
    }
}

impl Tx {
    /// Stores an outage. The channels of the `blind` notices now know of it, and the `resumed` don't.
    pub async fn put_outage(
        &mut self,
        outage: &Outage,
        version: Id,
        blind: &[NewNotice],
        resumed: &[BlindChannel],
    ) -> Result<()> {
        let Outage {
            event_type,
            source,
            field,
        } = outage;
        let sql = "INSERT INTO outages (event_type, source, field, version) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (event_type, source, field) DO UPDATE SET version = $4";
        self.run(sql, &[event_type, source, field, &version])
            .await?;
        let sql = format!("DELETE FROM outage_channels WHERE {IS_OUTAGE} AND channel IN (…)");
        let resumed = Vec::from_iter(resumed.iter().map(|one| one.channel));
        self.run_in(&sql, &[event_type, source, field], &resumed)
            .await?;
        let rows = blind.iter().flat_map(|one| {
            (one.channels.iter())
                .map(|channel| row![*event_type, *source, *field, *channel, one.subscription])
        });
        let sql = "INSERT INTO outage_channels (event_type, source, field, channel, subscription) VALUES (…)";
        self.run_rows(sql, rows.collect()).await
    }

    pub async fn delete_outage(&mut self, outage: &Outage) -> Result<()> {
        let sql = format!("DELETE FROM outages WHERE {IS_OUTAGE}");
        self.run(&sql, &[&outage.event_type, &outage.source, &outage.field])
            .await
    }
}
