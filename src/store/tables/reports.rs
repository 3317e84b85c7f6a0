//! Reports, and the attempts to deliver them. A channel's pending reports are its queue in the
//! outbox.

use std::collections::HashMap;

use crate::model::{Id, Time};
use crate::store::db::columns::{row, stored_as_name};
use crate::store::db::rows::{flatten, from_row};
use crate::store::{Db, Result, Tx};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum ReportState {
    Pending,
    Delivered,
    Failed,
}

stored_as_name!(ReportState);

/// When a pending report is next attempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    /// How many of the scheduled retries are used up.
    pub retries: i64,
    /// The next scheduled attempt.
    pub retry_at: Time,
    /// The next attempt: `retry_at`, or sooner if later notices have expedited it.
    pub due_at: Time,
    /// The earliest time to which the attempt may be expedited.
    pub expedite_from: Time,
}

impl Schedule {
    pub fn immediate(now: Time) -> Self {
        Self {
            retries: 0,
            retry_at: now,
            due_at: now,
            expedite_from: now,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ReportRecord {
    pub id: Id,
    pub owner: Id,
    pub channel: Id,
    pub created_at: Time,
    pub notices: i64,
    /// The bytes of its notices' events and details.
    pub size: i64,
    pub state: ReportState,
    pub schedule: Schedule,
    pub finished_at: Option<Time>,
}

from_row! { Schedule { retries, retry_at, due_at, expedite_from } }
from_row! { ReportRecord {
    id, owner, channel, created_at, notices, size, state, finished_at; schedule: flatten
} }

#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub report: Id,
    pub at: Time,
    pub delivered: bool,
    /// The receiver's response, or the error.
    pub detail: String,
}

from_row! { Attempt { report, at, delivered, detail } }

impl Db {
    /// The front of a channel's queue.
    pub async fn pending_reports(&mut self, channel: Id, limit: i64) -> Result<Vec<ReportRecord>> {
        let sql =
            "SELECT * FROM reports WHERE state = 'pending' AND channel = $1 ORDER BY id LIMIT $2";
        self.all(sql, &[&channel, &limit]).await
    }

    /// These channels' queues, by channel.
    pub async fn pending_reports_of(
        &mut self,
        channels: &[Id],
    ) -> Result<HashMap<Id, Vec<ReportRecord>>> {
        let sql =
            "SELECT * FROM reports WHERE state = 'pending' AND channel IN (…) ORDER BY channel, id";
        self.all_grouped(sql, "channel", &[], channels).await
    }

    /// Whether a later report has been delivered on the same channel.
    pub async fn is_overtaken(&mut self, report: &ReportRecord) -> Result<bool> {
        let sql = "SELECT id FROM reports WHERE owner = $1 AND id > $2 AND channel = $3 AND state = 'delivered' LIMIT 1";
        self.exists(sql, &[&report.owner, &report.id, &report.channel])
            .await
    }

    pub async fn count_pending_reports(&mut self) -> Result<i64> {
        let sql = "SELECT count(*) FROM reports WHERE state = 'pending'";
        self.value(sql, &[]).await
    }

    /// The attempts of these reports, oldest first within each report.
    pub async fn attempts(&mut self, reports: &[Id]) -> Result<Vec<Attempt>> {
        let sql = "SELECT * FROM attempts WHERE report IN (…) ORDER BY report, id";
        self.all_in(sql, &[], reports).await
    }
}

impl Tx {
    pub async fn put_reports(&mut self, reports: &[ReportRecord]) -> Result<()> {
        let row = |one: &ReportRecord| {
            let schedule = one.schedule;
            row![
                one.id,
                one.owner,
                one.channel,
                one.created_at,
                one.notices,
                one.size,
                one.state,
                one.finished_at,
                schedule.retries,
                schedule.retry_at,
                schedule.due_at,
                schedule.expedite_from
            ]
        };
        let sql = "INSERT INTO reports (id, owner, channel, created_at, notices, size, state, finished_at,
                 retries, retry_at, due_at, expedite_from)
             VALUES (…)
             ON CONFLICT (id) DO UPDATE SET state = excluded.state, finished_at = excluded.finished_at,
                 retries = excluded.retries, retry_at = excluded.retry_at, due_at = excluded.due_at,
                 expedite_from = excluded.expedite_from";
        let rows = reports.iter().map(row).collect();
        self.run_rows(sql, rows).await
    }

    /// Deletes all but a report's `keep` latest attempts.
    pub async fn trim_attempts(&mut self, report: Id, keep: i64) -> Result<()> {
        let sql = "DELETE FROM attempts WHERE report = $1
                   AND id <= (SELECT id FROM attempts WHERE report = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
        self.run(sql, &[&report, &keep]).await
    }

    pub async fn add_attempts(&mut self, attempts: &[Attempt]) -> Result<()> {
        let rows = (attempts.iter()).map(|one| {
            row![
                self.next_id(),
                one.report,
                one.at,
                one.delivered,
                one.detail
            ]
        });
        let rows = rows.collect();
        let sql = "INSERT INTO attempts (id, report, at, delivered, detail) VALUES (…)";
        self.run_rows(sql, rows).await
    }
}
