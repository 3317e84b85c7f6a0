//! Streams the report history as CSV.

use std::sync::Arc;

use axum::BoxError;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::services::export::{HistoryExport, Table};
use crate::services::reports::Search;
use crate::services::users::User;
use crate::web::App;

/// What will read the export.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CsvConsumer {
    Program,
    /// Gets a byte order mark, without which Excel does not read UTF-8.
    Spreadsheet,
}

/// Streams everything that a search finds, newest report first.
pub(super) fn history_csv(
    app: Arc<App>,
    user: User,
    search: Search,
    table: Table,
    reader: CsvConsumer,
) -> Response {
    let export = HistoryExport::new(user, search, table);
    let start = if reader == CsvConsumer::Spreadsheet {
        "\u{feff}"
    } else {
        ""
    };
    let header = to_csv(start, [export.columns()]);
    let rows = stream::try_unfold((app, export), async |(app, mut export)| {
        let batch = export.next_batch(&app.services).await?;
        if batch.is_empty() {
            return Ok(None);
        }
        let chunk = to_csv(
            "",
            batch
                .into_iter()
                .map(|row| row.into_iter().map(escape_formulas)),
        )?;
        Ok(Some((chunk, (app, export))))
    });
    let chunks = stream::iter([header]).chain(rows);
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

fn to_csv(
    start: &str,
    rows: impl IntoIterator<Item: IntoIterator<Item: AsRef<[u8]>>>,
) -> Result<Vec<u8>, BoxError> {
    let mut csv = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(Vec::from(start));
    for row in rows {
        csv.write_record(row)?;
    }
    Ok(csv.into_inner()?)
}

/// Prevents formula injection: a spreadsheet evaluates a cell that begins like a formula, unless an
/// apostrophe comes first. One that splits at semicolons or tabs, as is common in Europe, also
/// starts cells inside our quotes, so each such part is escaped too.
fn escape_formulas(cell: String) -> String {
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
    fn only_formulas_are_escaped() {
        for cell in ["=1+1", "+1", "-1", "@A1", " =1", "＝1"] {
            assert_eq!(escape_formulas(cell.into()), format!("'{cell}"));
        }
        for (cell, text) in [
            ("a=b; c", "a=b; c"),
            ("a;=1;b", "a;'=1;b"),
            ("\t=1", "\t'=1"),
            ("a\r\n@b", "a\r\n'@b"),
        ] {
            assert_eq!(escape_formulas(cell.into()), text);
        }
    }
}
