//! Reports, and the attempts to deliver them. A channel's pending reports are its queue in the
//! outbox.

use crate::model::{Id, Time};
use crate::store::db::columns::{columns, flatten, from_row, stored_as_name};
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
    pub state: ReportState,
    pub schedule: Schedule,
    pub finished_at: Option<Time>,
}

from_row! { Schedule { retries, retry_at, due_at, expedite_from } }
from_row! { ReportRecord {
    id, owner, channel, created_at, notices, state, finished_at; schedule: flatten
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
    pub async fn report(&mut self, owner: Id, id: Id) -> Result<Option<ReportRecord>> {
        let sql = "SELECT * FROM reports WHERE id = $2 AND owner = $1";
        self.optional(sql, &[&owner, &id]).await
    }

    /// The front of a channel's queue.
    pub async fn pending_reports(&mut self, channel: Id, limit: i64) -> Result<Vec<ReportRecord>> {
        let sql =
            "SELECT * FROM reports WHERE state = 'pending' AND channel = $1 ORDER BY id LIMIT $2";
        self.all(sql, &[&channel, &limit]).await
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
    pub async fn put_report(&mut self, report: &ReportRecord) -> Result<()> {
        let schedule = &report.schedule;
        let fixed = columns! { report { id, owner, channel, created_at, notices } };
        let updated = columns! {
            report { state, finished_at }, schedule { retries, retry_at, due_at, expedite_from }
        };
        self.upsert("reports", "id", fixed, updated).await
    }

    /// Deletes all but a report's `keep` latest attempts.
    pub async fn trim_attempts(&mut self, report: Id, keep: i64) -> Result<()> {
        let sql = "DELETE FROM attempts WHERE report = $1
                   AND id <= (SELECT id FROM attempts WHERE report = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
        self.run(sql, &[&report, &keep]).await
    }

    pub async fn add_attempt(&mut self, attempt: &Attempt) -> Result<()> {
        let id = self.next_id();
        let columns = columns! { attempt { report, at, delivered, detail }; id = id };
        self.insert("attempts", columns).await
    }
}
