//! Incidents, with their timers.

use sqlx::any::AnyRow;

use crate::engine::{Acknowledgement, Incident, IncidentRecord, WatchedValue};
use crate::model::{Id, Time};
use crate::store::db::columns::{Column, Record, Single, record};
use crate::store::db::statements::row;
use crate::store::{Db, Page, Result, Tx};

record!(IncidentRecord { id, owner, subscription, event_type, key, event; state });
record!(Incident {
    version, phase, latest, channels, began_at, notified_at, unacknowledged_since, flapping_until, muted_until, due_at,
    closed_at, ending;
    acknowledgement, watched
});

impl Record for Option<WatchedValue> {
    fn from_row(row: &AnyRow) -> Result<Self> {
        let expression: Option<i64> = Column::read(row, "watched_expression")?;
        let value: Option<i64> = Column::read(row, "watched_value")?;
        Ok(expression
            .zip(value)
            .map(|(expression, value)| WatchedValue { expression, value }))
    }
}

impl Record for Option<Acknowledgement> {
    fn from_row(row: &AnyRow) -> Result<Self> {
        let Some(at) = Column::read(row, "acknowledged_at")? else {
            return Ok(None);
        };
        Ok(Some(Acknowledgement {
            at,
            by: Column::read(row, "acknowledged_by")?,
            comment: Column::read(row, "acknowledged_comment")?,
            until: Column::read(row, "acknowledged_until")?,
        }))
    }
}

pub(crate) struct ListedIncident {
    pub subscription_name: String,
    pub incident: IncidentRecord,
}

record!(ListedIncident { subscription_name; incident });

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

    /// Newest first.
    pub async fn incidents_of(
        &mut self,
        owners: &[Id],
        filter: Option<IncidentFilter>,
        page: Page,
    ) -> Result<Vec<ListedIncident>> {
        // Open and closed incidents have an index each.
        let mut incidents: Vec<ListedIncident> = Vec::new();
        for (kind, closed_at) in [
            (IncidentFilter::Open, "IS NULL"),
            (IncidentFilter::Closed, "IS NOT NULL"),
        ] {
            if filter.is_none_or(|wanted| wanted == kind) {
                let sql = format!(
                    "{LISTED} AND i.owner = $1 AND i.closed_at {closed_at} AND i.id < $2 ORDER BY i.id DESC LIMIT $3"
                );
                let after = page.after.unwrap_or(Id::LAST);
                incidents.extend(
                    self.all_by_owner(&sql, owners, &[&after, &page.limit])
                        .await?,
                );
            }
        }
        incidents.sort_by_key(|listed| std::cmp::Reverse(listed.incident.id));
        incidents.truncate(page.limit as usize);
        Ok(incidents)
    }

    /// The incidents of these things that later events can still bear on.
    pub async fn live_incidents(
        &mut self,
        event_type: &str,
        keys: &[&str],
    ) -> Result<Vec<IncidentRecord>> {
        self.all_by_key(
            "SELECT * FROM incidents WHERE phase <> 'closed' AND event_type = $1 AND key IN (…)",
            &event_type,
            keys,
        )
        .await
    }

    pub async fn next_incident_timer(&mut self) -> Result<Option<Time>> {
        self.value(
            "SELECT min(due_at) AS value FROM incidents WHERE due_at IS NOT NULL",
            &[],
        )
        .await
    }

    /// Those of these owners who have more than `quota` incidents that are open or held.
    pub async fn owners_over_quota(&mut self, owners: &[Id], quota: i64) -> Result<Vec<Id>> {
        let found: Vec<Single<Id>> = self
            .all_in(
                "SELECT owner AS value FROM incidents WHERE closed_at IS NULL AND owner IN (…)
                 GROUP BY owner HAVING count(*) > $1",
                &[&quota],
                owners,
            )
            .await?;
        Ok(found.into_iter().map(|owner| owner.0).collect())
    }

    pub async fn count_open_incidents(&mut self) -> Result<i64> {
        self.value(
            "SELECT count(*) AS value FROM incidents WHERE closed_at IS NULL AND phase = 'open'",
            &[],
        )
        .await
    }
}

impl Tx {
    pub async fn put_incidents(&mut self, incidents: &[&IncidentRecord]) -> Result<()> {
        let rows = incidents.iter().map(|incident| {
            let state = &incident.state;
            let given = state.acknowledgement.as_ref();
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
                given.map(|given| given.by.clone()),
                given.map(|given| given.at),
                given.map(|given| given.comment.clone()),
                given.and_then(|given| given.until),
                state.latest,
                state.unacknowledged_since,
                state.watched.map(|watched| watched.expression),
                state.watched.map(|watched| watched.value),
                state.flapping_until,
                state.muted_until,
            ]
        });
        self.put_rows(
            "INSERT INTO incidents (id, owner, subscription, event_type, key, event, version, phase, channels,
                 began_at, notified_at, due_at, closed_at, ending, acknowledged_by, acknowledged_at,
                 acknowledged_comment, acknowledged_until, latest, unacknowledged_since, watched_expression, watched_value,
                 flapping_until, muted_until)
             VALUES (…)",
            "ON CONFLICT (id) DO UPDATE SET event = excluded.event, version = excluded.version,
                 phase = excluded.phase, channels = excluded.channels, notified_at = excluded.notified_at,
                 due_at = excluded.due_at, closed_at = excluded.closed_at, ending = excluded.ending,
                 acknowledged_by = excluded.acknowledged_by, acknowledged_at = excluded.acknowledged_at,
                 acknowledged_comment = excluded.acknowledged_comment,
                 acknowledged_until = excluded.acknowledged_until, latest = excluded.latest,
                 unacknowledged_since = excluded.unacknowledged_since, watched_expression = excluded.watched_expression,
                 watched_value = excluded.watched_value, flapping_until = excluded.flapping_until,
                 muted_until = excluded.muted_until",
            rows,
        )
        .await
    }

    pub async fn delete_incidents(&mut self, ids: &[Id]) -> Result<()> {
        self.run_in("DELETE FROM incidents WHERE id IN (…)", &[], ids)
            .await
    }

    /// Has the writer look at a subscription's incidents that wait for something, or that have
    /// outlasted their things, which catching up does not reach.
    pub async fn wake_incidents_of(&mut self, subscription: Id, now: Time) -> Result<()> {
        self.run(
            "UPDATE incidents SET due_at = $2 WHERE subscription = $1 AND closed_at IS NULL
               AND (phase = 'held' OR latest IN ('absent', 'recovered'))",
            &[&subscription, &now],
        )
        .await
        .map(drop)
    }

    /// Closes, without a notice, all that these subscriptions of one owner have open.
    pub async fn withdraw_incidents(
        &mut self,
        owner: Id,
        subscriptions: &[Id],
        now: Time,
    ) -> Result<()> {
        self.run_in(
            "DELETE FROM incidents WHERE subscription IN (…) AND closed_at IS NULL AND phase = 'held'",
            &[],
            subscriptions,
        )
        .await?;
        self.run_in(
            "UPDATE incidents SET phase = 'closed', ending = 'withdrawn', closed_at = $1, due_at = NULL
             WHERE owner = $2 AND subscription IN (…) AND closed_at IS NULL AND phase = 'open'",
            &[&now, &owner],
            subscriptions,
        )
        .await
    }
}
