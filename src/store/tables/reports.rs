//! Reports, and the attempts to deliver them. A channel's pending reports are its queue in the
//! outbox.

use crate::model::{Id, Time};
use crate::store::db::columns::record;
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

record!(Schedule {
    retries,
    retry_at,
    due_at,
    expedite_from
});
record!(ReportRecord { id, owner, channel, created_at, notices, state, finished_at; schedule });

#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub report: Id,
    pub at: Time,
    pub delivered: bool,
    /// The receiver's response, or the error.
    pub detail: String,
}

record!(Attempt {
    report,
    at,
    delivered,
    detail
});

impl Db {
    pub async fn report(&mut self, owner: Id, id: Id) -> Result<Option<ReportRecord>> {
        self.optional(
            "SELECT * FROM reports WHERE id = $2 AND owner = $1",
            &[&owner, &id],
        )
        .await
    }

    /// The front of a channel's queue.
    pub async fn pending_reports(&mut self, channel: Id, limit: i64) -> Result<Vec<ReportRecord>> {
        self.all(
            "SELECT * FROM reports WHERE state = 'pending' AND channel = $1 ORDER BY id LIMIT $2",
            &[&channel, &limit],
        )
        .await
    }

    pub async fn count_pending_reports(&mut self) -> Result<i64> {
        self.value(
            "SELECT count(*) AS value FROM reports WHERE state = 'pending'",
            &[],
        )
        .await
    }

    /// The attempts of these reports, oldest first within each report.
    pub async fn attempts(&mut self, reports: &[Id]) -> Result<Vec<Attempt>> {
        self.all_in(
            "SELECT * FROM attempts WHERE report IN (…) ORDER BY report, id",
            &[],
            reports,
        )
        .await
    }
}

impl Tx {
    pub async fn put_report(&mut self, report: &ReportRecord) -> Result<()> {
        let schedule = &report.schedule;
        self.run(
            "INSERT INTO reports (id, owner, channel, created_at, notices, state, retries, retry_at, due_at,
                                  expedite_from, finished_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
             ON CONFLICT (id) DO UPDATE SET state = $6, retries = $7, retry_at = $8, due_at = $9,
                 expedite_from = $10, finished_at = $11",
            &[
                &report.id, &report.owner, &report.channel, &report.created_at, &report.notices, &report.state,
                &schedule.retries, &schedule.retry_at, &schedule.due_at, &schedule.expedite_from, &report.finished_at,
            ],
        )
        .await
        .map(drop)
    }

    pub async fn add_attempt(&mut self, attempt: &Attempt) -> Result<()> {
        let id = self.next_id();
        self.run(
            "INSERT INTO attempts (id, report, at, delivered, detail) VALUES ($1, $2, $3, $4, $5)",
            &[
                &id,
                &attempt.report,
                &attempt.at,
                &attempt.delivered,
                &attempt.detail,
            ],
        )
        .await
        .map(drop)
    }
}
