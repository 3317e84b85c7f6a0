//! Builds the parts of SQL text that depend on the number of values.

use std::fmt::Write;

use crate::store::db::columns::{Cell, Columns};

/// PostgreSQL's clock, in Unix milliseconds.
pub(in crate::store) const NOW: &str =
    "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

/// Stands for the rows in a statement over many rows.
pub(super) const ALL_ROWS: &str = "VALUES (…)";

/// `placeholders(3, 3)` is `($4, $5, $6)`.
pub(super) fn placeholders(before: usize, count: usize) -> String {
    let mut list = String::from("(");
    for number in 1..=count {
        let end = if number == count { ")" } else { ", " };
        write!(list, "${}{end}", before + number).ok();
    }
    list
}

/// The pattern with which `LIKE … ESCAPE '\'` finds this text anywhere.
pub(in crate::store) fn containing(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('%', r"\%")
        .replace('_', r"\_");
    format!("%{escaped}%")
}

pub(super) fn insert_statement(table: &str, columns: Columns) -> (String, Vec<Cell>) {
    let (names, cells): (Vec<&str>, Vec<Cell>) = columns.into_iter().unzip();
    let (names, values) = (names.join(", "), placeholders(0, cells.len()));
    let sql = format!("INSERT INTO {table} ({names}) VALUES {values}");
    (sql, cells)
}
