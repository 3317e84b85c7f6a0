//! Hiding an owner's incidents and notices when they lose access to a type, and showing them again
//! when they regain it.

use std::collections::BTreeSet;

use crate::engine::incident::after_lost_access;
use crate::engine::{Access, GONE_TYPE, WithdrawalReason};
use crate::model::{Id, NoticeKind, Time};
use crate::store::db::columns::row;
use crate::store::{Db, Result, Tx};

/// The conditions that find an owner's incidents, each by an index of its own.
const OPEN: &str = "i.owner = $1 AND i.closed_at IS NULL";
const CLOSED: &str = "i.owner = $1 AND i.closed_at IS NOT NULL";
const HIDDEN: &str = "i.hidden_from = $1";

/// The same for notices.
const WAITING: &str =
    "n.report IS NULL AND n.channel IN (SELECT id FROM channels WHERE owner = $1)";
const REPORTED: &str = "n.report IN (SELECT id FROM reports WHERE owner = $1)";

/// A row's ID, and its event's type, key and XML. Only a `Gone` event's XML decides on access.
type Row = (Id, String, String, String);

/// The IDs of the rows that `access` allows, and of the others.
fn by_access(rows: Vec<Row>, access: &Access) -> (Vec<Id>, Vec<Id>) {
    let (mut readable, mut hidden) = (Vec::new(), Vec::new());
    for (id, event_type, key, xml) in rows {
        match access.may_read_event(&event_type, &key, &xml) {
            true => readable.push(id),
            false => hidden.push(id),
        }
    }
    (readable, hidden)
}

impl Db {
    /// Those of these incidents that `access` allows, and the others.
    pub async fn split_incidents(
        &mut self,
        ids: &[Id],
        access: &Access,
    ) -> Result<(Vec<Id>, Vec<Id>)> {
        let sql = "SELECT id, event_type, key, '' FROM incidents WHERE id IN (…)";
        Ok(by_access(self.all_in(sql, &[], ids).await?, access))
    }

    pub async fn has_hidden_notices(&mut self, report: Id) -> Result<bool> {
        let sql = "SELECT id FROM notices WHERE report = $1 AND hidden_from IS NOT NULL LIMIT 1";
        self.exists(sql, &[&report]).await
    }

    /// Whether the owner has an active subscription to one of these types, or to any.
    pub async fn subscribes_to_any(&mut self, owner: Id, types: &[&str]) -> Result<bool> {
        let sql =
            "SELECT id FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND paused = 0
                   AND (event_type IS NULL OR event_type IN (…)) LIMIT 1";
        let found: Vec<(Id,)> = self.all_in(sql, &[&owner], types).await?;
        Ok(!found.is_empty())
    }

    async fn incident_rows(&mut self, owner: Id, which: &str, types: &[&str]) -> Result<Vec<Row>> {
        let sql = format!(
            "SELECT i.id, i.event_type, i.key, coalesce(e.xml, '') FROM incidents i
             LEFT JOIN events e ON e.id = i.event AND i.event_type = $2
             WHERE {which} AND i.event_type IN (…)"
        );
        self.all_in(&sql, &[&owner, &GONE_TYPE], types).await
    }

    async fn notice_rows(&mut self, owner: Id, which: &str, types: &[&str]) -> Result<Vec<Row>> {
        let sql = format!(
            "SELECT n.id, e.event_type, e.key, CASE WHEN e.event_type = $2 THEN e.xml ELSE '' END
             FROM notices n JOIN events e ON e.id = n.event WHERE {which} AND e.event_type IN (…)"
        );
        self.all_in(&sql, &[&owner, &GONE_TYPE], types).await
    }
}

impl Tx {
    /// Brings an owner's incidents and notices of these types in line with `access`.
    pub async fn apply_access(
        &mut self,
        owner: Id,
        access: &Access,
        types: &[&str],
        now: Time,
    ) -> Result<()> {
        let (_, lost) = by_access(self.incident_rows(owner, OPEN, types).await?, access);
        (self.withdraw_incidents(&lost, WithdrawalReason::AccessLost, now)).await?;

        let (_, lost) = by_access(self.incident_rows(owner, CLOSED, types).await?, access);
        let sql = "UPDATE incidents SET owner = 0, hidden_from = $1 WHERE id IN (…)";
        self.run_in(sql, &[&owner], &lost).await?;
        let (regained, _) = by_access(self.incident_rows(owner, HIDDEN, types).await?, access);
        let sql = "UPDATE incidents SET owner = $1, hidden_from = NULL WHERE id IN (…)";
        self.run_in(sql, &[&owner], &regained).await?;

        while self.next_owner_to_fan_out(Id(owner.0 - 1)).await? == Some(owner) {
            self.fan_out(owner).await?;
        }
        for which in [WAITING, REPORTED] {
            let (readable, lost) = by_access(self.notice_rows(owner, which, types).await?, access);
            let sql =
                "UPDATE notices SET hidden_from = NULL WHERE id IN (…) AND hidden_from IS NOT NULL";
            self.run_in(sql, &[], &readable).await?;
            let sql = "UPDATE notices SET hidden_from = $1 WHERE id IN (…)";
            self.run_in(sql, &[&owner], &lost).await?;
            self.cancel_unsent(&lost).await?;
        }
        for scope in &access.hidden {
            let sql = "DELETE FROM outage_channels WHERE event_type = $2 AND $3 IN ('', source)
                       AND channel IN (SELECT id FROM channels WHERE owner = $1)";
            self.run(sql, &[&owner, &scope.event_type, &scope.key])
                .await?;
        }
        self.renew_subscriptions_of(owner).await
    }

    /// Deletes those of the notices that have not been delivered, or turns them into `withdrawn`.
    /// [`after_lost_access`] says which.
    async fn cancel_unsent(&mut self, notices: &[Id]) -> Result<()> {
        let sql = "SELECT n.id, n.channel, n.kind, n.report FROM notices n LEFT JOIN reports r ON r.id = n.report
                   WHERE n.id IN (…) AND (n.report IS NULL OR r.state = 'pending')";
        let unsent: Vec<(Id, Id, NoticeKind, Option<Id>)> = self.all_in(sql, &[], notices).await?;
        let channels = Vec::from_iter(BTreeSet::from_iter(unsent.iter().map(|row| row.1)));
        let receivers = self.receivers(&channels).await?;
        let (mut replaced, mut others, mut reports) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (id, channel, kind, report) in unsent {
            match (receivers.get(&channel)).and_then(|one| after_lost_access(kind, *one)) {
                Some((kind, detail)) => replaced.push(row![id, kind, detail]),
                None => {
                    others.push(id);
                    reports.extend(report);
                }
            }
        }
        let sql = "UPDATE notices SET kind = v.column2, detail = v.column3
                   FROM (VALUES (…)) AS v WHERE notices.id = v.column1";
        self.run_rows(sql, replaced).await?;
        self.delete_notices(&others).await?;
        for sql in [
            "UPDATE reports SET notices = (SELECT count(*) FROM notices WHERE report = reports.id) WHERE id IN (…)",
            "DELETE FROM reports WHERE id IN (…) AND notices = 0",
        ] {
            self.run_in(sql, &[], &Vec::from_iter(reports.iter().copied()))
                .await?;
        }
        Ok(())
    }
}
