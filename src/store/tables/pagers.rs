//! Open pages, and the notices that end them.

use std::collections::BTreeSet;

use super::notices::PaceKey;
use crate::engine::NewNotice;
use crate::engine::incident::withdraw_from;
use crate::engine::outages::{BlindChannel, Outage};
use crate::model::{ChannelKind, Id, Receiver, Time};
use crate::store::{Channel, Db, Result, Tx};

impl Db {
    /// Whether the channel was notified of an incident or an outage that is still open, or whose end it
    /// has not been sent yet.
    pub async fn has_open_pages(&mut self, channel: &Channel) -> Result<bool> {
        let sql = "SELECT id FROM incidents
                WHERE owner = $1 AND closed_at IS NULL AND (' ' || channels || ' ') LIKE $3
            UNION ALL SELECT channel FROM outage_channels WHERE channel = $2
            UNION ALL SELECT id FROM notices
                WHERE channel = $2 AND report IS NULL AND kind IN ('restored', 'gone', 'withdrawn', 'resumed')
            UNION ALL SELECT n.id FROM reports r JOIN notices n ON n.report = r.id
                WHERE r.channel = $2 AND r.state = 'pending' AND n.kind IN ('restored', 'gone', 'withdrawn', 'resumed')
            LIMIT 1";
        let pattern = format!("% {} %", channel.id.0);
        self.exists(sql, &[&channel.owner, &channel.id, &pattern])
            .await
    }

    /// The deleted pagers that kept their keys to resolve their pages, and whose time for that is over.
    pub async fn pagers_to_erase(&mut self, now: Time) -> Result<Vec<Channel>> {
        let sql = "SELECT * FROM channels WHERE state = 'deleted' AND secret IS NOT NULL AND old_secret_until <= $1";
        let found = self.all(sql, &[&now]).await?;
        self.decrypt_channels(found)
    }
}

impl Tx {
    /// Adds the notices that resolve a pager's open pages. Their incidents and outages go on.
    pub async fn resolve_pages(&mut self, pager: &Channel, now: Time) -> Result<()> {
        let sql = "SELECT id FROM incidents
            WHERE owner = $1 AND closed_at IS NULL AND phase = 'open' AND (' ' || channels || ' ') LIKE $2";
        let pattern = format!("% {} %", pager.id);
        let incidents: Vec<Id> = self.values(sql, &[&pager.owner, &pattern]).await?;
        self.change_incidents(&incidents, now, |record, rule, _, ids| {
            withdraw_from(record, pager.id, rule, ids)
        })
        .await?;
        self.resolve_blind_pages(&format!("channel = {}", pager.id), now)
            .await
    }

    /// Deletes the rows `o` of `outage_channels` that meet the SQL `condition`, and resolves their pages.
    pub(super) async fn resolve_blind_pages(&mut self, condition: &str, now: Time) -> Result<()> {
        let sql = format!(
            "DELETE FROM outage_channels AS o WHERE {condition} RETURNING event_type, source, field, channel, subscription"
        );
        let mut pages: Vec<(String, String, String, Id, Id)> = self.all(&sql, &[]).await?;
        let receivers = (self.receivers(&Vec::from_iter(pages.iter().map(|page| page.3)))).await?;
        pages.retain(|page| receivers.get(&page.3) == Some(&Receiver::Pager));
        for (event_type, source, field, channel, subscription) in pages {
            let (outage, mut ids) = (
                Outage {
                    event_type,
                    source,
                    field,
                },
                self.ids(),
            );
            let blind = [BlindChannel {
                channel,
                subscription,
            }];
            let resumed = outage.notify_resumed(Vec::new(), &blind, &mut ids);
            self.use_ids(ids)?;
            self.add_event_copies(&resumed, now).await?;
            self.add_notices(&resumed.notices, now).await?;
        }
        Ok(())
    }

    /// Moves the pagers' copies that [skip the hours of delivery](NewNotice::skips_hours_for_pagers)
    /// to their own queue. One whose page is still waiting stays behind it.
    pub(super) async fn release_pager_notices(
        &mut self,
        added: &[(&NewNotice, Time)],
        now: Time,
    ) -> Result<()> {
        let stopping = (added.iter()).filter(|(notice, _)| notice.skips_hours_for_pagers());
        let sql = "SELECT n.id, n.channel, c.kind, n.pace FROM notices n JOIN channels c ON c.id = n.channel
            WHERE n.id IN (…) AND NOT EXISTS (
                SELECT 1 FROM notices o WHERE o.incident = n.incident AND o.id < n.id AND o.channel = n.channel
                    AND o.pace = n.pace AND coalesce(o.report, 0) = 0)";
        let ids =
            Vec::from_iter(stopping.flat_map(|(notice, _)| notice.copies().map(|(id, _)| id)));
        let mut first: Vec<(Id, Id, ChannelKind, PaceKey)> = self.all_in(sql, &[], &ids).await?;
        first.retain(|(_, _, kind, _)| kind.receiver() == Receiver::Pager);
        if first.is_empty() {
            return Ok(());
        }
        let mut queues = BTreeSet::new();
        for (id, channel, _, PaceKey(pace)) in first {
            let sql = "UPDATE notices SET pace = $2 WHERE id = $1";
            self.run(sql, &[&id, &PaceKey(pace.at_any_hour())]).await?;
            queues.insert((channel, pace.at_any_hour()));
        }
        self.mark_queues_waiting(queues, now).await
    }
}
