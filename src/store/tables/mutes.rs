//! Mutes: periods in which an owner gets no new notices about the things that match a condition.

use std::collections::BTreeMap;

use crate::engine::incident::UnsentNotice;
use crate::model::{Id, NoticeKind, Time};
use crate::store::db::columns::{columns, from_row};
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
    pub ends_at: Time,
}

from_row! { Mute { id, owner, xpath, comment, author, starts_at, ends_at } }

impl Db {
    /// The active mutes that have not yet been applied to the waiting notices. A mute is left out
    /// until its owner's notices have been copied to their channels.
    pub async fn unapplied_mutes(&mut self, now: Time) -> Result<Vec<Mute>> {
        let sql = "SELECT * FROM mutes WHERE applied = 0 AND starts_at <= $1 AND ends_at > $1
            AND (SELECT min(n.id) FROM notices n WHERE n.recipients IS NOT NULL AND n.channel = mutes.owner) IS NULL";
        self.all(sql, &[&now]).await
    }

    /// The active mutes that may use `now()`.
    pub async fn mutes_naming_now(&mut self, now: Time) -> Result<Vec<Mute>> {
        let sql =
            "SELECT * FROM mutes WHERE xpath LIKE '%now%' AND starts_at <= $1 AND ends_at > $1";
        self.all(sql, &[&now]).await
    }

    /// The next page of an owner's waiting notices that a mute can take back, each as its ID, its
    /// incident and its event.
    pub async fn waiting_events(&mut self, owner: Id, after: Id) -> Result<Vec<(Id, Id, String)>> {
        let sql = "SELECT n.id, n.incident, e.xml FROM (
                SELECT id, incident, event FROM notices
                WHERE report IS NULL AND id > $2 AND kind IN ('matched', 'flapping', 'changed', 'reminder')
                  AND channel IN (SELECT id FROM channels WHERE owner = $1 AND kind <> 'link')
                ORDER BY id LIMIT 500) AS n
            JOIN events e ON e.id = n.event ORDER BY n.id";
        self.all(sql, &[&owner, &after]).await
    }

    /// By incident, its notices that are in no report yet, unless one of them awaits its fan-out.
    pub async fn unsent_notices(
        &mut self,
        incidents: &[Id],
    ) -> Result<BTreeMap<Id, Vec<UnsentNotice>>> {
        let sql = "SELECT incident, id, channel, kind, (
                SELECT count(*) FROM notices earlier
                WHERE earlier.incident = n.incident AND earlier.channel = n.channel AND earlier.report IS NOT NULL)
            FROM notices n WHERE incident IN (…) AND coalesce(report, 0) = 0 AND NOT EXISTS (
                SELECT 1 FROM incidents i JOIN notices later ON later.incident = i.id AND later.channel = i.owner
                WHERE i.id = n.incident) AND recipients IS NULL
            ORDER BY id";
        let rows: Vec<(Id, Id, Id, NoticeKind, i64)> = self.all_in(sql, &[], incidents).await?;
        let mut by_incident: BTreeMap<Id, Vec<UnsentNotice>> = BTreeMap::new();
        for (incident, id, channel, kind, reported) in rows {
            by_incident.entry(incident).or_default().push(UnsentNotice {
                id,
                channel,
                kind,
                follows_reported: reported > 0,
            });
        }
        Ok(by_incident)
    }

    /// These owners' mutes that are in force or planned.
    pub async fn unexpired_mutes(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        let sql = "SELECT * FROM mutes WHERE owner IN (…) AND ends_at > $1 ORDER BY id";
        self.all_in(sql, &[&now], owners).await
    }

    pub async fn mutes_in_force(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        let mut mutes = self.unexpired_mutes(owners, now).await?;
        mutes.retain(|mute| mute.starts_at <= now);
        Ok(mutes)
    }
}

impl Tx {
    /// Adds or replaces a mute, and makes its owner's muted incidents due for another check.
    pub async fn put_mute(&mut self, mute: &Mute, now: Time) -> Result<()> {
        let fixed = columns! { mute { id, owner } };
        let updated = columns! { mute { xpath, comment, author, starts_at, ends_at } };
        self.upsert("mutes", "id", fixed, updated).await?;
        self.reapply_mute(mute, now).await
    }

    pub async fn mark_mute_applied(&mut self, mute: Id) -> Result<()> {
        let sql = "UPDATE mutes SET applied = 1 WHERE id = $1";
        self.run(sql, &[&mute]).await
    }

    pub async fn delete_notices(&mut self, ids: &[Id]) -> Result<()> {
        let sql = "DELETE FROM notices WHERE id IN (…)";
        self.run_in(sql, &[], ids).await
    }

    /// Has the waiting notices and the muted incidents of the mute's owner checked again.
    pub async fn reapply_mute(&mut self, mute: &Mute, now: Time) -> Result<()> {
        self.run("UPDATE mutes SET applied = 0 WHERE id = $1", &[&mute.id])
            .await?;
        let sql = "UPDATE incidents SET due_at = $2 WHERE owner = $1 AND closed_at IS NULL AND muted_until IS NOT NULL";
        self.run(sql, &[&mute.owner, &now]).await
    }
}
