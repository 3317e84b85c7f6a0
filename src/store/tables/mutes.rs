//! Mutes: periods in which an owner gets no new notices about the things that match a condition.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::tz::TimeZone;

use crate::engine::incident::{UnsentNotice, cancel_unsent_notices};
use crate::engine::{ActiveMute, IncidentRecord};
use crate::model::{Hours, Id, NoticeKind, Time};
use crate::store::db::columns::columns;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

#[derive(Clone, Debug)]
pub(crate) struct Mute {
    pub id: Id,
    pub owner: Id,
    pub xpath: String,
    pub comment: String,
    /// The address of whoever set it.
    pub author: String,
    pub starts_at: Time,
    /// [`Mute::NO_END`] for a weekly mute that has none.
    pub ends_at: Time,
    /// The only subscriptions that it applies to. Empty for all of the owner's.
    pub subscriptions: Vec<Id>,
    /// Between its start and its end, it is in force only in these windows.
    pub every: Option<Hours>,
}

from_row! { Mute { id, owner, xpath, comment, author, starts_at, ends_at, subscriptions, every } }

impl Mute {
    pub const NO_END: Time = Time(i64::MAX);

    pub fn end(&self) -> Option<Time> {
        Some(self.ends_at).filter(|end| *end != Self::NO_END)
    }

    /// Whether it applies to this subscription of its owner.
    pub fn applies_to(&self, subscription: Id) -> bool {
        self.subscriptions.is_empty() || self.subscriptions.contains(&subscription)
    }

    /// The mute as the engine reads it, if it is in force. `zone` is its owner's.
    pub fn active(&self, now: Time, zone: &TimeZone) -> Option<ActiveMute> {
        let is_in_force = (self.starts_at..self.ends_at).contains(&now)
            && self.every.is_none_or(|every| every.contains(now, zone));
        is_in_force.then(|| ActiveMute {
            id: self.id,
            xpath: self.xpath.clone(),
            ends_at: (self.every).map_or(self.ends_at, |every| {
                every.next_change(now, zone).min(self.ends_at)
            }),
            subscriptions: self.subscriptions.clone(),
        })
    }
}

/// A waiting notice. It has several channels only while it awaits its fan-out.
struct UnsentRow {
    id: Id,
    kind: NoticeKind,
    channels: Vec<Id>,
}

from_row! { UnsentRow { id, kind, channels } }

impl UnsentRow {
    /// The ID and the channel of each copy.
    fn copies(&self) -> impl Iterator<Item = (Id, Id)> {
        (self.id.0..).map(Id).zip(self.channels.iter().copied())
    }
}

impl Db {
    /// The active mutes that have not yet been applied to the waiting notices.
    pub async fn unapplied_mutes(&mut self, now: Time) -> Result<Vec<Mute>> {
        let sql = "SELECT * FROM mutes WHERE applied = 0 AND apply_at <= $1 AND starts_at <= $1 AND ends_at > $1";
        self.all(sql, &[&now]).await
    }

    /// The active mutes that may use `now()`.
    pub async fn mutes_naming_now(&mut self, now: Time) -> Result<Vec<Mute>> {
        let sql =
            "SELECT * FROM mutes WHERE xpath LIKE '%now%' AND starts_at <= $1 AND ends_at > $1";
        self.all(sql, &[&now]).await
    }

    /// The next page of an owner's waiting notices that a mute can take back, each as its ID, its
    /// subscription, its incident and its event.
    pub async fn waiting_events(
        &mut self,
        owner: Id,
        after: Id,
    ) -> Result<Vec<(Id, Id, Id, String)>> {
        let sql = "SELECT n.id, n.subscription, n.incident, e.xml FROM (
                SELECT id, subscription, incident, event FROM notices
                WHERE report IS NULL AND id > $2 AND kind IN ('matched', 'flapping', 'changed', 'reminder')
                  AND channel IN (SELECT id FROM channels WHERE owner = $1 AND kind <> 'link' UNION ALL SELECT $1)
                  AND subscription NOT IN (SELECT subscription FROM links)
                ORDER BY id LIMIT 500) AS n
            JOIN events e ON e.id = n.event ORDER BY n.id";
        self.all(sql, &[&owner, &after]).await
    }

    /// The next page of an owner's open incidents that are not muted, in the form of
    /// [`waiting_events`](Self::waiting_events), with their things' present events.
    pub async fn unmuted_incidents(
        &mut self,
        owner: Id,
        after: Id,
    ) -> Result<Vec<(Id, Id, Id, String)>> {
        let sql = "SELECT i.id, i.subscription, i.id, coalesce((
                SELECT t.xml FROM sources s CROSS JOIN things t
                WHERE s.event_type = i.event_type AND t.source = s.id AND t.key = i.key AND t.leads = 1
                  AND i.is_group = 0 LIMIT 1), e.xml)
            FROM (SELECT * FROM incidents WHERE owner = $1 AND closed_at IS NULL AND id > $2
                  AND phase = 'open' AND muted_until IS NULL ORDER BY id LIMIT 500) AS i
            JOIN events e ON e.id = i.event ORDER BY i.id";
        self.all(sql, &[&owner, &after]).await
    }

    /// An owner's mutes that have not ended before `since`.
    pub async fn mutes_since(&mut self, owner: Id, since: Time) -> Result<Vec<Mute>> {
        let sql = "SELECT * FROM mutes WHERE owner = $1 AND ends_at > $2 ORDER BY id LIMIT 1000";
        self.all(sql, &[&owner, &since]).await
    }

    /// These owners' mutes that are in force or planned.
    pub async fn unexpired_mutes(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        let sql = "SELECT * FROM mutes WHERE owner IN (…) AND ends_at > $1 ORDER BY id";
        self.all_in(sql, &[&now], owners).await
    }

    /// Each with its owner.
    pub async fn mutes_in_force(
        &mut self,
        owners: &[Id],
        now: Time,
    ) -> Result<Vec<(Id, ActiveMute)>> {
        let (mut active, mut zones) = (Vec::new(), BTreeMap::new());
        for mute in self.unexpired_mutes(owners, now).await? {
            if mute.every.is_some() && !zones.contains_key(&mute.owner) {
                zones.insert(mute.owner, self.owner(mute.owner).await?.zone());
            }
            let zone = zones.get(&mute.owner).cloned().unwrap_or(TimeZone::UTC);
            active.extend(mute.active(now, &zone).map(|one| (mute.owner, one)));
        }
        Ok(active)
    }
}

impl Tx {
    /// Adds or replaces a mute, and makes its owner's muted incidents due for another check.
    pub async fn put_mute(&mut self, mute: &Mute, now: Time) -> Result<()> {
        let fixed = columns! { mute { id, owner } };
        let updated =
            columns! { mute { xpath, comment, author, starts_at, ends_at, subscriptions, every } };
        self.upsert("mutes", "id", fixed, updated).await?;
        self.reapply_mute(mute, now).await
    }

    /// Ends those of these mutes that have not ended, and returns the owner and the condition of each.
    pub async fn end_mutes(&mut self, ids: &[Id], now: Time) -> Result<Vec<(Id, String)>> {
        let sql = "SELECT * FROM mutes WHERE ends_at > $1 AND id IN (…)";
        let mut ended = Vec::new();
        for mut mute in self.all_in::<Mute>(sql, &[&now], ids).await? {
            (mute.starts_at, mute.ends_at) = (mute.starts_at.min(now), now);
            self.put_mute(&mute, now).await?;
            ended.push((mute.owner, mute.xpath));
        }
        Ok(ended)
    }

    /// A weekly mute is applied `again` when its window next opens or closes.
    pub async fn mark_mute_applied(&mut self, mute: Id, again: Option<Time>) -> Result<()> {
        let sql = "UPDATE mutes SET applied = $2, apply_at = $3 WHERE id = $1";
        self.run(sql, &[&mute, &again.is_none(), &again.unwrap_or_default()])
            .await
    }

    pub async fn delete_notices(&mut self, ids: &[Id]) -> Result<()> {
        let sql = "DELETE FROM notices WHERE id IN (…)";
        self.run_in(sql, &[], ids).await
    }

    /// Takes back these incidents' notices that are in no report yet, even those that await their
    /// fan-out. `on_cancelled` may change each incident that loses some.
    pub async fn cancel_unsent_notices(
        &mut self,
        incidents: &[Id],
        now: Time,
        on_cancelled: impl Fn(&mut IncidentRecord),
    ) -> Result<()> {
        let sql = "SELECT DISTINCT incident, channel FROM notices WHERE incident IN (…) AND coalesce(report, 0) <> 0";
        let reported = HashSet::<(Id, Id)>::from_iter(self.all_in(sql, &[], incidents).await?);
        let sql =
            "SELECT incident, id, kind, coalesce(recipients, CAST(channel AS TEXT)) AS channels
                   FROM notices WHERE incident IN (…) AND coalesce(report, 0) = 0 ORDER BY id";
        let rows: HashMap<Id, Vec<UnsentRow>> =
            self.all_grouped(sql, "incident", &[], incidents).await?;
        let (mut records, mut deleted) = (self.incidents_by_id(incidents).await?, Vec::new());
        for record in &mut records {
            let rows = rows.get(&record.id).map_or(&[][..], Vec::as_slice);
            let waiting = Vec::from_iter(rows.iter().flat_map(|row| {
                row.copies().map(|(id, channel)| UnsentNotice {
                    id,
                    channel,
                    kind: row.kind,
                    follows_reported: reported.contains(&(record.id, channel)),
                })
            }));
            let cancelled = cancel_unsent_notices(&mut record.state, &waiting, now);
            let cancelled = HashSet::<Id>::from_iter(cancelled);
            if !cancelled.is_empty() {
                on_cancelled(record);
            }
            for row in rows {
                let kept = row.copies().filter(|(id, _)| !cancelled.contains(id));
                let kept = Vec::from_iter(kept.map(|(_, channel)| channel));
                if kept.is_empty() {
                    deleted.push(row.id);
                } else if kept != row.channels {
                    let sql = "UPDATE notices SET recipients = $2 WHERE id = $1";
                    self.run(sql, &[&row.id, &kept]).await?;
                }
            }
        }
        self.put_incidents(&Vec::from_iter(&records)).await?;
        self.delete_notices(&deleted).await
    }

    /// Has the waiting notices and the muted incidents of the mute's owner checked again.
    pub async fn reapply_mute(&mut self, mute: &Mute, now: Time) -> Result<()> {
        self.run(
            "UPDATE mutes SET applied = 0, apply_at = 0 WHERE id = $1",
            &[&mute.id],
        )
        .await?;
        let sql = "UPDATE incidents SET due_at = $2 WHERE owner = $1 AND closed_at IS NULL AND muted_until IS NOT NULL";
        self.run(sql, &[&mute.owner, &now]).await
    }
}
