//! Exporting the history of reports as rows of text, a batch at a time.

use std::collections::VecDeque;

use super::{Result, Services, access};
use crate::model::Id;
pub(crate) use crate::store::history::Table;
use crate::store::history::{ListedReport, Search};
use crate::store::{Db, Page, User};

const ROWS_PER_READ: i64 = 500;
const REPORT_COLUMNS: [&str; 5] = ["report", "created_at", "channel", "channel_kind", "state"];
const NOTICE_COLUMNS: [&str; 7] = [
    "notice",
    "at",
    "kind",
    "subscription",
    "incident",
    "type",
    "key",
];
const ATTEMPT_COLUMNS: [&str; 3] = ["at", "delivered", "detail"];

/// The position of an export. It holds no database connection between batches, so a slow download
/// does not keep one from other requests.
pub(crate) struct HistoryExport {
    user: User,
    search: Search,
    table: Table,
    /// The reports that have been found but not yet exported.
    reports: VecDeque<ListedReport>,
    /// Where the search continues; `None` once it is complete.
    next_reports: Option<Id>,
    /// The last exported notice of the first of `reports`, if that report is partly exported.
    last_notice: Option<Id>,
}

impl HistoryExport {
    /// Exports everything that a search finds, newest report first.
    pub fn new(user: User, search: Search, table: Table) -> Self {
        Self {
            user,
            search,
            table,
            reports: VecDeque::new(),
            next_reports: Some(Id::LAST),
            last_notice: None,
        }
    }

    pub fn columns(&self) -> Vec<&'static str> {
        let own: &[&str] = match self.table {
            Table::Notices => &NOTICE_COLUMNS,
            Table::Attempts => &ATTEMPT_COLUMNS,
        };
        [&REPORT_COLUMNS, own].concat()
    }

    /// The next rows; empty at the end.
    pub async fn next_batch(&mut self, services: &Services) -> Result<Vec<Vec<String>>> {
        let mut db = services.store.read().await?;
        let mut batch = Vec::new();
        while batch.len() < ROWS_PER_READ as usize
            && let Some(rows) = self.next_rows(services, &mut db).await?
        {
            batch.extend(rows);
        }
        Ok(batch)
    }

    /// The rows of one query, which may be none. Returns `None` at the end.
    async fn next_rows(
        &mut self,
        services: &Services,
        db: &mut Db,
    ) -> Result<Option<Vec<Vec<String>>>> {
        let page = |after| Page {
            after,
            limit: ROWS_PER_READ,
        };
        let Some(listed) = self.reports.front() else {
            if self.next_reports.is_none() {
                return Ok(None);
            }
            let owners = access::owners(db, &self.user).await?;
            let found = db
                .search_reports(&owners, &self.search, page(self.next_reports))
                .await?;
            (self.reports, self.next_reports) = (found.reports.into(), found.next);
            return Ok(Some(Vec::new()));
        };
        let (report, prefix) = (&listed.report, services.id_prefix());
        let start = [
            prefix.show(report.id),
            report.created_at.to_string(),
            listed.channel_name.clone(),
            listed.channel_kind.to_string(),
            report.state.to_string(),
        ];
        let mut rows = Vec::new();
        let mut add = |own: &[String]| rows.push([&start, own].concat());
        match self.table {
            Table::Notices => {
                let notices = db
                    .search_notices(report.id, &self.search.text, page(self.last_notice))
                    .await?;
                self.last_notice = notices
                    .get(ROWS_PER_READ as usize - 1)
                    .map(|notice| notice.id);
                for notice in notices {
                    add(&[
                        prefix.show(notice.id),
                        notice.at.to_string(),
                        notice.kind.to_string(),
                        notice.subscription_name,
                        notice
                            .incident
                            .map(|id| prefix.show(id))
                            .unwrap_or_default(),
                        notice.event_type,
                        notice.key,
                    ]);
                }
            }
            Table::Attempts => {
                for attempt in db.attempts(&[report.id]).await? {
                    add(&[
                        attempt.at.to_string(),
                        attempt.delivered.to_string(),
                        attempt.detail,
                    ]);
                }
            }
        }
        if self.last_notice.is_none() {
            self.reports.pop_front();
        }
        Ok(Some(rows))
    }
}
