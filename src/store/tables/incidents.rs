//! Incidents, with their timers.

use crate::engine::incident::IncidentLog;
use crate::engine::inhibition::Inhibition;
use crate::engine::{Acknowledgement, Incident, IncidentRecord, WatchedValue};
use crate::model::{Id, Severity, Time};
use crate::store::db::columns::row;
use crate::store::db::rows::{Row, flatten, from_row};
use crate::store::page::first_by_key;
use crate::store::{Db, Page, Result, Tx};

from_row! { IncidentRecord { id, owner, subscription, event_type, key, event; state: flatten } }
from_row! { Incident {
    version, phase, latest, channels, began_at, notified_at, unacknowledged_since, flapping_until,
    muted_until, due_at, closed_at, ending, is_group, severity, notified_severity;
    inhibition: inhibition, acknowledgement: acknowledgement, watched: watched_value,
    log: |row| row.get("log").map(Option::<IncidentLog>::unwrap_or_default)
} }

fn watched_value(row: &Row) -> Result<Option<WatchedValue>> {
    let expression: Option<i64> = row.get("watched_expression")?;
    let value: Option<i64> = row.get("watched_value")?;
    Ok(expression
        .zip(value)
        .map(|(expression, value)| WatchedValue { expression, value }))
}

fn inhibition(row: &Row) -> Result<Option<Inhibition>> {
    let (cause, until): (Option<Id>, _) = (row.get("inhibitor")?, row.get("inhibited_until")?);
    Ok(cause.map(|cause| Inhibition { cause, until }))
}

fn acknowledgement(row: &Row) -> Result<Option<Acknowledgement>> {
    let Some(at) = row.get("acknowledged_at")? else {
        return Ok(None);
    };
    Ok(Some(Acknowledgement {
        at,
        by: row.get("acknowledged_by")?,
        comment: row.get("acknowledged_comment")?,
        until: row.get("acknowledged_until")?,
    }))
}

pub(crate) struct ListedIncident {
    pub subscription_name: String,
    pub incident: IncidentRecord,
}

from_row! { ListedIncident { subscription_name; incident: flatten } }

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Deserialize,
    utoipa::ToSchema
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum IncidentFilter {
    Open,
    Closed,
}

const LISTED: &str = "SELECT i.*, s.name AS subscription_name FROM incidents i
    JOIN subscriptions s ON s.id = i.subscription WHERE i.phase <> 'held'";

impl Db {
    pub async fn incident(&mut self, owners: &[Id], id: Id) -> Result<Option<ListedIncident>> {
        let sql = format!("{LISTED} AND i.id = $1 AND i.owner IN (…)");
        Ok(self.all_in(&sql, &[&id], owners).await?.pop())
    }

    #[cfg(test)]
    pub async fn incidents_of(
        &mut self,
        owners: &[Id],
        filter: Option<IncidentFilter>,
        page: Page,
    ) -> Result<Vec<ListedIncident>> {
        self.find_incidents(owners, filter, None, None, page).await
    }

    /// Newest first.
    pub async fn find_incidents(
        &mut self,
        owners: &[Id],
        filter: Option<IncidentFilter>,
        subscription: Option<Id>,
        severity: Option<Severity>,
        page: Page,
    ) -> Result<Vec<ListedIncident>> {
        // The statement must use each of its parameters.
        let of_subscription = match subscription {
            Some(_) => "i.subscription = $4",
            None => "0 = $4",
        };
        let subscription = subscription.unwrap_or_default();
        let of_severity = severity.map_or(String::new(), |one| format!("AND i.severity = '{one}'"));
        // Open and closed incidents have an index each.
        let mut incidents: Vec<ListedIncident> = Vec::new();
        for (kind, closed_at) in [
            (IncidentFilter::Open, "IS NULL"),
            (IncidentFilter::Closed, "IS NOT NULL"),
        ] {
            if filter.is_none_or(|wanted| wanted == kind) {
                let sql = format!(
                    "{LISTED} AND i.owner = $1 AND i.closed_at {closed_at} AND {of_subscription} {of_severity}
                     AND i.id < $2 ORDER BY i.id DESC LIMIT $3"
                );
                let after = page.below();
                incidents.extend(
                    self.all_by_owner(&sql, owners, &[&after, &page.limit, &subscription])
                        .await?,
                );
            }
        }
        let newest_first = |listed: &ListedIncident| std::cmp::Reverse(listed.incident.id);
        Ok(first_by_key(incidents, page.limit, newest_first))
    }

    /// The incidents of these things that later events can still change.
    pub async fn live_incidents(
        &mut self,
        event_type: &str,
        keys: &[&str],
    ) -> Result<Vec<IncidentRecord>> {
        // Of all types, so that the limit bounds the scan.
        let scan =
            "SELECT key FROM incidents WHERE phase <> 'closed' AND key BETWEEN $1 AND $2 LIMIT $3";
        let keys = self.without_absent_keys(scan, &[], keys).await?;
        let sql =
            "SELECT * FROM incidents WHERE phase <> 'closed' AND event_type = $1 AND key IN (…)";
        self.all_by_key(sql, &event_type, &keys).await
    }

    pub async fn incidents_by_id(&mut self, ids: &[Id]) -> Result<Vec<IncidentRecord>> {
        let sql = "SELECT * FROM incidents WHERE id IN (…) ORDER BY id";
        self.all_in(sql, &[], ids).await
    }

    pub async fn next_incident_timer(&mut self) -> Result<Option<Time>> {
        let sql = "SELECT min(due_at) FROM incidents WHERE due_at IS NOT NULL";
        self.value(sql, &[]).await
    }

    pub async fn count_open_incidents(&mut self) -> Result<i64> {
        let sql = "SELECT count(*) FROM incidents WHERE closed_at IS NULL AND phase = 'open'";
        self.value(sql, &[]).await
    }
}

impl Tx {
    pub async fn put_incidents(&mut self, incidents: &[&IncidentRecord]) -> Result<()> {
        let rows = incidents.iter().map(|incident| {
            let state = &incident.state;
            let ack = state.acknowledgement.as_ref();
            row![
                incident.id,
                incident.owner,
                incident.subscription,
                incident.event_type,
                incident.key,
                incident.event,
                state.version,
                state.phase,
                state.channels,
                state.began_at,
                state.notified_at,
                state.due_at,
                state.closed_at,
                state.ending,
                ack.map(|ack| ack.by.clone()),
                ack.map(|ack| ack.at),
                ack.map(|ack| ack.comment.clone()),
                ack.and_then(|ack| ack.until),
                state.latest,
                state.unacknowledged_since,
                state.watched.map(|watched| watched.expression),
                state.watched.map(|watched| watched.value),
                state.flapping_until,
                state.muted_until,
                state.is_group,
                state.severity,
                state.notified_severity,
                state.inhibition.map(|inhibition| inhibition.cause),
                state.inhibition.and_then(|inhibition| inhibition.until),
                (!state.log.entries.is_empty()).then(|| state.log.clone()),
            ]
        });
        self.put_rows(
            "INSERT INTO incidents (id, owner, subscription, event_type, key, event, version, phase, channels,
                 began_at, notified_at, due_at, closed_at, ending, acknowledged_by, acknowledged_at,
                 acknowledged_comment, acknowledged_until, latest, unacknowledged_since, watched_expression, watched_value,
                 flapping_until, muted_until, is_group, severity, notified_severity, inhibitor, inhibited_until, log)
             VALUES (…)",
            "ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, event = excluded.event, version = excluded.version,
                 phase = excluded.phase, channels = excluded.channels, notified_at = excluded.notified_at,
                 due_at = excluded.due_at, closed_at = excluded.closed_at, ending = excluded.ending,
                 acknowledged_by = excluded.acknowledged_by, acknowledged_at = excluded.acknowledged_at,
                 acknowledged_comment = excluded.acknowledged_comment,
                 acknowledged_until = excluded.acknowledged_until, latest = excluded.latest,
                 unacknowledged_since = excluded.unacknowledged_since, watched_expression = excluded.watched_expression,
                 watched_value = excluded.watched_value, flapping_until = excluded.flapping_until,
                 muted_until = excluded.muted_until, severity = excluded.severity, notified_severity = excluded.notified_severity,
                 inhibitor = excluded.inhibitor, inhibited_until = excluded.inhibited_until, log = excluded.log",
            rows,
        )
        .await
    }

    pub async fn delete_incidents(&mut self, ids: &[Id]) -> Result<()> {
        let sql = "DELETE FROM incidents WHERE id IN (…)";
        self.run_in(sql, &[], ids).await
    }

    /// Makes those of these incidents due that have not closed.
    pub async fn wake_incidents(&mut self, ids: &[Id], now: Time) -> Result<()> {
        let sql = "UPDATE incidents SET due_at = $1 WHERE id IN (…) AND closed_at IS NULL";
        self.run_in(sql, &[&now], ids).await
    }

    /// Makes the owner's incidents due whose timers were set by hours of delivery.
    pub async fn wake_incidents_with_hours(&mut self, owner: Id, now: Time) -> Result<()> {
        let sql = "UPDATE incidents SET due_at = $2 WHERE owner = $1 AND closed_at IS NULL AND due_at IS NOT NULL
                     AND subscription IN (SELECT id FROM subscriptions WHERE owner = $1 AND deliver IS NOT NULL)";
        self.run(sql, &[&owner, &now]).await
    }

    /// Makes a subscription's incidents due if they are held or have outlived their things, since
    /// catching up does not reach those.
    pub async fn wake_incidents_of(&mut self, subscription: Id, now: Time) -> Result<()> {
        let sql = "UPDATE incidents SET due_at = $2 WHERE subscription = $1 AND closed_at IS NULL
                     AND (phase = 'held' OR latest IN ('absent', 'recovered'))";
        self.run(sql, &[&subscription, &now]).await
    }
}
