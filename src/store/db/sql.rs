//! Builds the parts of SQL text that depend on the database or on the number of values.

use std::fmt::Write;

use crate::store::db::columns::{Cell, Columns};

/// PostgreSQL's clock, in Unix milliseconds.
pub(in crate::store) const NOW: &str =
    "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

/// The smallest insert that binds shared values once. Each set of shared columns is one more prepared
/// statement.
const ROWS_WORTH_SHARING: usize = 50;

/// `placeholders(3, 3)` is `($4, $5, $6)`.
pub(super) fn placeholders(before: usize, count: usize) -> String {
    let mut list = String::from("(");
    for number in 1..=count {
        let end = if number == count { ")" } else { ", " };
        write!(list, "${}{end}", before + number).ok();
    }
    list
}

/// Expands `(…)` for SQLite. Unnumbered parameters bind first, so the numbered ones shift past the
/// keys.
pub(super) fn sqlite_keys(sql: &str, keys: usize) -> String {
    let mut parts = sql.split('$');
    let mut renumbered = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let number: usize = part[..part.len() - rest.len()].parse().unwrap_or_default();
        write!(renumbered, "${}{rest}", keys + number).ok();
    }
    renumbered.replace("(…)", &format!("({})", vec!["?"; keys].join(",")))
}

pub(super) fn postgres_values<const WIDTH: usize>(rows: Vec<[Cell; WIDTH]>) -> (String, Vec<Cell>) {
    let tuples: Vec<String> = (0..rows.len())
        .map(|row| placeholders(row * WIDTH, WIDTH))
        .collect();
    let sql = format!("VALUES {}", tuples.join(", "));
    (sql, rows.into_iter().flatten().collect())
}

/// Binding is much of the cost of a row. So a value that many rows all share is bound once, and
/// parameters have no numbers, which SQLite finds by a linear search.
pub(super) fn sqlite_values<const WIDTH: usize>(rows: Vec<[Cell; WIDTH]>) -> (String, Vec<Cell>) {
    let is_shared: [bool; WIDTH] = std::array::from_fn(|column| {
        column > 0
            && rows.len() >= ROWS_WORTH_SHARING
            && rows.iter().all(|row| row[column] == rows[0][column])
    });
    let (mut columns, mut bound, mut varying) = (Vec::new(), Vec::new(), 0);
    for (column, is_shared) in is_shared.into_iter().enumerate() {
        let value = if is_shared {
            bound.push(rows[0][column].clone());
            "?".to_owned()
        } else {
            varying += 1;
            format!("r.column{varying}")
        };
        columns.push(format!("{value} AS column{}", column + 1));
    }
    let tuple = format!("({})", vec!["?"; varying].join(","));
    let values = format!("VALUES {}", vec![tuple.as_str(); rows.len()].join(","));
    let cells = rows
        .into_iter()
        .flat_map(|row| row.into_iter().zip(is_shared));
    bound.extend(cells.filter_map(|(cell, is_shared)| (!is_shared).then_some(cell)));
    if varying == WIDTH {
        return (values, bound);
    }
    // Without a WHERE, the ON of an upsert would be read as that of a join.
    let columns = columns.join(", ");
    (
        format!("SELECT {columns} FROM ({values}) AS r WHERE TRUE"),
        bound,
    )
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
