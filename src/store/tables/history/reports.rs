//! Searching an owner's reports, and listing their notices.

use std::cmp::Reverse;

use crate::engine::Detail;
use crate::model::{ChannelKind, Id, NoticeKind, Time};
use crate::store::db::columns::{Argument, flatten, from_row};
use crate::store::db::sql::containing;
use crate::store::page::first_by_key;
use crate::store::tables::notices::{PaceKey, REPORTED_NOTICES, ReportedNotice};
use crate::store::{Db, Page, ReportRecord, ReportState, Result};

/// A search scans about this many rows, and then returns a cursor.
const ROWS_PER_SEARCH: i64 = 15_000;
/// The cost of searching one report, in rows, not counting its notices.
const ROWS_PER_REPORT: i64 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    /// Part of a thing's type or key, a subscription's name, or a receiver's answer.
    pub text: String,
    pub state: Option<ReportState>,
    pub channel: Option<Id>,
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.state.is_none() && self.channel.is_none()
    }
}

/// What each row of an export stands for.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Table {
    #[default]
    Notices,
    Attempts,
}

pub(crate) struct ListedReport {
    pub channel_name: String,
    pub channel_kind: ChannelKind,
    pub report: ReportRecord,
}

from_row! { ListedReport { channel_name, channel_kind; report: flatten } }

pub(crate) struct Found {
    /// Newest first.
    pub reports: Vec<ListedReport>,
    /// The cursor to resume from. A search may stop short of a full page, even with nothing found.
    pub next: Option<Id>,
}

#[derive(Clone, Debug)]
pub(crate) struct ListedNotice {
    pub id: Id,
    pub kind: NoticeKind,
    pub at: Time,
    pub channel: Id,
    pub report: Option<Id>,
    /// The queue in which the notice waits.
    pub pace: PaceKey,
    pub detail: Option<Detail>,
    pub subscription: Id,
    pub subscription_name: String,
    /// `None` for a notice that is about no thing.
    pub incident: Option<Id>,
    pub event: Id,
    pub event_type: String,
    pub key: String,
}

from_row! { ListedNotice {
    id, kind, at, channel, report, pace, detail, subscription, subscription_name, incident, event,
    event_type, key
} }

const NOTICE_COLUMNS: &str = "n.id, n.kind, n.at, n.channel, n.report, n.pace, n.detail,
    n.subscription, s.name AS subscription_name, n.incident, n.event, e.event_type, e.key";
const NOTICES: &str = "notices n JOIN events e ON e.id = n.event JOIN subscriptions s ON s.id = n.subscription AND n.hidden_from IS NULL";

// Both take the pattern as $2.
const NOTICE_HAS_TEXT: &str =
    r"lower(e.event_type || ' ' || e.key || ' ' || s.name) LIKE lower($2) ESCAPE '\'";
const ATTEMPT_HAS_TEXT: &str = r"lower(a.detail) LIKE lower($2) ESCAPE '\'";

/// The LIKE pattern that finds this text anywhere, unless it is blank.
fn pattern(text: &str) -> Option<String> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(containing)
}

impl Db {
    /// The report with this ID, if it belongs to one of these owners.
    pub async fn owned_report(&mut self, owners: &[Id], id: Id) -> Result<Option<ReportRecord>> {
        let sql = "SELECT * FROM reports WHERE id = $1 AND owner IN (…)";
        Ok(self.all_in(sql, &[&id], owners).await?.pop())
    }

    pub async fn search_reports(
        &mut self,
        owners: &[Id],
        search: &Search,
        page: Page,
    ) -> Result<Found> {
        let pattern = pattern(&search.text);
        let after = page.below();
        let horizon = match search.is_empty() {
            true => None,
            false => {
                self.search_horizon(owners, after, pattern.is_some())
                    .await?
            }
        };
        // Subqueries with a LIMIT keep PostgreSQL from hashing whole tables for a few reports.
        let sql = format!(
            "SELECT r.*, c.name AS channel_name, c.kind AS channel_kind
             FROM reports r JOIN channels c ON c.id = r.channel
             WHERE r.owner = $1 AND r.id < $3 AND r.id >= $4
                 AND ($5 IS NULL OR r.state = $5) AND ($6 IS NULL OR r.channel = $6)
                 AND ($2 IS NULL
                     OR (SELECT 1 FROM attempts a WHERE a.report = r.id AND {ATTEMPT_HAS_TEXT} LIMIT 1) = 1
                     OR (SELECT 1 FROM {NOTICES} WHERE n.report = r.id AND {NOTICE_HAS_TEXT} LIMIT 1) = 1)
             ORDER BY r.id DESC LIMIT $7"
        );
        let (oldest, limit) = (horizon.unwrap_or_default(), page.limit + 1);
        let Search { state, channel, .. } = search;
        let arguments: [&dyn Argument; _] = [&pattern, &after, &oldest, state, channel, &limit];
        let reports: Vec<ListedReport> = self.all_by_owner(&sql, owners, &arguments).await?;
        let mut reports = first_by_key(reports, limit, |listed| Reverse(listed.report.id));
        let mut next = horizon;
        if reports.len() as i64 == limit {
            reports.pop();
            next = reports.last().map(|listed| listed.report.id);
        }
        Ok(Found { reports, next })
    }

    /// The oldest report that one search reaches, if it does not reach them all.
    async fn search_horizon(
        &mut self,
        owners: &[Id],
        after: Id,
        has_text: bool,
    ) -> Result<Option<Id>> {
        let (each, weight) = if has_text {
            (ROWS_PER_REPORT, 1_i64)
        } else {
            (1, 0)
        };
        let sql = "SELECT max(id) FROM (
                SELECT id, sum($2 + $3 * notices) OVER (ORDER BY id DESC ROWS UNBOUNDED PRECEDING) AS spent
                FROM (SELECT id, notices FROM reports WHERE owner IN (…) AND id < $1 ORDER BY id DESC LIMIT $5) AS newest
            ) AS running WHERE spent >= $4";
        let horizons: Vec<(Option<Id>,)> = self
            .all_in(
                sql,
                &[
                    &after,
                    &each,
                    &weight,
                    &ROWS_PER_SEARCH,
                    &(ROWS_PER_SEARCH / each),
                ],
                owners,
            )
            .await?;
        Ok(horizons.into_iter().filter_map(|id| id.0).max())
    }

    /// A report's notices that contain the text, or all of them if a receiver's response does.
    pub async fn search_notices(
        &mut self,
        report: Id,
        text: &str,
        page: Page,
    ) -> Result<Vec<ListedNotice>> {
        let sql = format!(
            "SELECT {NOTICE_COLUMNS} FROM {NOTICES} WHERE n.report = $1 AND n.id > $3
                 AND ($2 IS NULL OR {NOTICE_HAS_TEXT}
                     OR EXISTS (SELECT 1 FROM attempts a WHERE a.report = $1 AND {ATTEMPT_HAS_TEXT}))
             ORDER BY n.id LIMIT $4"
        );
        let after = page.above();
        self.all(&sql, &[&report, &pattern(text), &after, &page.limit])
            .await
    }

    /// An incident's notices in order, without those of its reminders that came before the last `max`.
    pub async fn notices_of_incident(
        &mut self,
        incident: Id,
        max: i64,
    ) -> Result<Vec<ListedNotice>> {
        let sql = format!(
            "SELECT {NOTICE_COLUMNS} FROM {NOTICES} WHERE n.incident = $1 AND n.recipients IS NULL AND (n.kind <> 'reminder' OR n.at >= coalesce(
                 (SELECT at FROM notices WHERE incident = $1 AND kind = 'reminder' ORDER BY id DESC LIMIT 1 OFFSET $2), 0))
             ORDER BY n.id"
        );
        self.all(&sql, &[&incident, &(max - 1)]).await
    }

    /// A page of a report's notices with their events, without those that its owner may no longer read.
    pub async fn readable_notices(
        &mut self,
        report: Id,
        page: Page,
    ) -> Result<Vec<ReportedNotice>> {
        let sql = format!(
            "{REPORTED_NOTICES} WHERE n.report = $1 AND n.id > $2 AND n.hidden_from IS NULL ORDER BY n.id LIMIT $3"
        );
        self.all(&sql, &[&report, &page.above(), &page.limit]).await
    }

    pub async fn reports_by_id(&mut self, ids: &[Id]) -> Result<Vec<ReportRecord>> {
        let sql = "SELECT * FROM reports WHERE id IN (…)";
        self.all_in(sql, &[], ids).await
    }
}
