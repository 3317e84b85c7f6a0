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

/// Binds each column as one array, so that one plan serves any number of rows. sqlx's `Any` driver
/// binds no arrays, so they travel as texts. There must be at least two rows, as PostgreSQL splits
/// the empty text into no values.
pub(super) fn postgres_arrays<const WIDTH: usize>(rows: &[[Cell; WIDTH]]) -> (String, Vec<Cell>) {
    let absent_from_texts = |first: char| {
        let (mut marker, texts) = (
            String::from(first),
            rows.iter().flatten().filter_map(Cell::text),
        );
        for text in texts.filter(|text| text.contains(first)) {
            while text.contains(&marker) {
                marker.push(fastrand::alphanumeric());
            }
        }
        marker
    };
    let [separator, null] = ['\x1f', '\x1e'].map(absent_from_texts);
    let (mut columns, mut bound) = (Vec::new(), Vec::new());
    for column in 0..WIDTH {
        let mut joined = String::new();
        for row in rows {
            match &row[column] {
                Cell::Integer(Some(number)) => _ = write!(joined, "{number}"),
                cell => joined.push_str(cell.text().unwrap_or(&null)),
            }
            joined.push_str(&separator);
        }
        joined.truncate(joined.len() - separator.len());
        bound.push(Cell::Text(Some(joined.into())));
        let is_integer = matches!(rows[0][column], Cell::Integer(_));
        let array_type = if is_integer { "bigint[]" } else { "text[]" };
        let (own, separator, null) = (column + 1, WIDTH + 1, WIDTH + 2);
        let array = format!("string_to_array(${own}, ${separator}, ${null})");
        columns.push(format!(
            "unnest(CAST({array} AS {array_type})) AS column{own}"
        ));
    }
    bound.extend([separator, null].map(|marker| Cell::Text(Some(marker.into()))));
    (format!("SELECT {}", columns.join(", ")), bound)
}

/// Binding is much of the cost of a row. So a value that many rows all share is bound once, and
/// parameters have no numbers, which SQLite finds by a linear search.
/// Rows of NULLs pad the statement to `size`, so that it stays prepared, and a `LIMIT` drops them.
pub(super) fn sqlite_values<const WIDTH: usize>(
    rows: &mut [[Cell; WIDTH]],
    size: usize,
) -> (String, Vec<Cell>) {
    const NULL: Cell = Cell::Integer(None);

    let is_shared = |column: &usize| {
        *column > 0
            && rows.len() >= ROWS_WORTH_SHARING
            && rows.iter().all(|row| row[*column] == rows[0][*column])
    };
    let (shared, varying): (Vec<usize>, Vec<usize>) = (0..WIDTH).partition(is_shared);
    let select = |column| match varying.binary_search(&column) {
        Ok(position) => format!("r.column{} AS column{}", position + 1, column + 1),
        Err(_) => format!("? AS column{}", column + 1),
    };
    let columns = Vec::from_iter((0..WIDTH).map(select)).join(", ");
    let tuple = format!("({}?)", "?,".repeat(varying.len() - 1));
    let values = format!("{tuple},").repeat(size - 1) + &tuple;

    let parameters = shared.len() + size * varying.len();
    let mut bound = Vec::with_capacity(parameters + 1);
    bound.extend(shared.iter().map(|column| rows[0][*column].clone()));
    for row in rows.iter_mut() {
        bound.extend((varying.iter()).map(|column| std::mem::replace(&mut row[*column], NULL)));
    }
    bound.resize(parameters, NULL);
    bound.push(Cell::Integer(Some(rows.len() as i64)));
    // SQLite prepares a statement again for each value of a plain `LIMIT ?`. Without any LIMIT, it would
    // read the ON of an upsert as that of a join.
    let sql = format!("SELECT {columns} FROM (VALUES {values}) AS r LIMIT 0 + ?");
    (sql, bound)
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
