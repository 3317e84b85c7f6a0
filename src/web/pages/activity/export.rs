//! The history as CSV, written as it is sent.

use std::collections::VecDeque;

use axum::BoxError;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;

use crate::model::Id;
use crate::store::history::{ListedReport, Search, Table};
use crate::store::{Db, Page, Store};
use crate::web::App;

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

/// Who an export is for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::web) enum Reader {
    Program,
    /// Gets a byte order mark, without which Excel does not read UTF-8.
    Spreadsheet,
}

impl App {
    /// All that a search finds, from the newest report down.
    pub(in crate::web) fn export_history(
        &self,
        owner: Id,
        search: Search,
        table: Table,
        reader: Reader,
    ) -> Response {
        let export = Export {
            store: self.store.clone(),
            owner,
            search,
            table,
            reader,
            has_begun: false,
            reports: VecDeque::new(),
            next_reports: Some(Id::LAST),
            last_notice: None,
        };
        let chunks = futures_util::stream::try_unfold(export, async |mut export| {
            Ok::<_, BoxError>(export.next_chunk().await?.map(|chunk| (chunk, export)))
        });
        let chunks = chunks.inspect_err(|error| tracing::error!(%error, "an export broke off"));
        let disposition = match table {
            Table::Notices => "attachment; filename=\"pathbell-notices.csv\"",
            Table::Attempts => "attachment; filename=\"pathbell-attempts.csv\"",
        };
        let headers = [
            (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
            (header::CONTENT_DISPOSITION, disposition),
        ];
        (headers, Body::from_stream(chunks)).into_response()
    }
}

/// Holds no connection between chunks, so a slow reader keeps none from others.
struct Export {
    store: Store,
    owner: Id,
    search: Search,
    table: Table,
    reader: Reader,
    has_begun: bool,
    reports: VecDeque<ListedReport>,
    next_reports: Option<Id>,
    /// Of the first of `reports`, if that is partly written.
    last_notice: Option<Id>,
}

impl Export {
    async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, BoxError> {
        let is_marked = !self.has_begun && self.reader == Reader::Spreadsheet;
        let start = if is_marked { "\u{feff}" } else { "" };
        let mut csv = csv::WriterBuilder::new()
            .terminator(csv::Terminator::CRLF)
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(Vec::from(start));
        if !std::mem::replace(&mut self.has_begun, true) {
            let own: &[&str] = match self.table {
                Table::Notices => &NOTICE_COLUMNS,
                Table::Attempts => &ATTEMPT_COLUMNS,
            };
            csv.write_record(REPORT_COLUMNS.iter().chain(own))?;
            return Ok(Some(csv.into_inner()?));
        }
        let mut db = self.store.read().await?;
        let mut written = 0;
        while written < ROWS_PER_READ as usize {
            let Some(rows) = self.next_rows(&mut db).await? else {
                break;
            };
            written += rows.len();
            for row in rows {
                csv.write_record(row.into_iter().map(as_text))?;
            }
        }
        Ok((written > 0).then_some(csv.into_inner()?))
    }

    /// Some further rows, perhaps none; `None` at the end.
    async fn next_rows(&mut self, db: &mut Db) -> crate::store::Result<Option<Vec<Vec<String>>>> {
        let page = |after| Page {
            after,
            limit: ROWS_PER_READ,
        };
        let Some(listed) = self.reports.front() else {
            if self.next_reports.is_none() {
                return Ok(None);
            }
            let found = db
                .search_reports(self.owner, &self.search, page(self.next_reports))
                .await?;
            (self.reports, self.next_reports) = (found.reports.into(), found.next);
            return Ok(Some(Vec::new()));
        };
        let (report, prefix) = (&listed.report, self.store.id_prefix());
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

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first. One that
/// expects semicolons or tabs, as much of Europe's do, also begins cells inside our quotes.
fn as_text(cell: String) -> String {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let mut text = String::with_capacity(cell.len());
    for part in cell.split_inclusive([';', '\t', '\r', '\n']) {
        if part
            .trim_start_matches(|c: char| c.is_whitespace() || c == '"')
            .starts_with(FORMULA)
        {
            text.push('\'');
        }
        text.push_str(part);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_begins_like_a_formula_is_marked_as_text() {
        for cell in ["=1+1", "+1", "-1", "@A1", " =1", "＝1"] {
            assert_eq!(as_text(cell.into()), format!("'{cell}"));
        }
        for (cell, text) in [
            ("a=b; c", "a=b; c"),
            ("a;=1;b", "a;'=1;b"),
            ("\t=1", "\t'=1"),
            ("a\r\n@b", "a\r\n'@b"),
        ] {
            assert_eq!(as_text(cell.into()), text);
        }
    }
}
