//! Running statements, also over many keys or rows at once.

use std::borrow::Cow;
use std::fmt::Write;

use sqlx::AssertSqlSafe;

use crate::model::Id;
use crate::store::db::columns::{Argument, Cell, Column, Record, Single};
use crate::store::db::connections::Statement;
use crate::store::{Db, Result};

/// Statements come in a few fixed sizes, so that they stay prepared.
const KEYS_PER_STATEMENT: [usize; 5] = [1, 10, 100, 250, 500];
const ROWS_PER_STATEMENT: [usize; 6] = [500, 250, 50, 10, 3, 1];
/// Each set of shared columns is a statement of its own, to prepare and to keep.
const ROWS_WORTH_SHARING: usize = 50;

/// The SQL is the store's own text; values only ever come as cells.
fn query(sql: &str, cells: impl IntoIterator<Item = Cell>) -> Statement {
    let query = sqlx::query(AssertSqlSafe(sql));
    cells.into_iter().fold(query, |query, cell| match cell {
        Cell::Integer(number) => query.bind(number),
        Cell::Text(text) => query.bind(text.map(Cow::into_owned)),
    })
}

fn cells(arguments: &[&dyn Argument]) -> Vec<Cell> {
    arguments.iter().map(|argument| argument.cell()).collect()
}

/// `($4, $5, $6)`, for three after three.
fn placeholders(before: usize, count: usize) -> String {
    let mut list = String::from("(");
    for number in 1..=count {
        let end = if number == count { ")" } else { ", " };
        write!(list, "${}{end}", before + number).ok();
    }
    list
}

/// Parameters without numbers take the first values, so the numbered ones move behind the keys.
fn sqlite_keys(sql: &str, keys: usize) -> String {
    let mut parts = sql.split('$');
    let mut renumbered = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let number: usize = part[..part.len() - rest.len()].parse().unwrap_or_default();
        write!(renumbered, "${}{rest}", keys + number).ok();
    }
    renumbered.replace("(…)", &format!("({})", vec!["?"; keys].join(",")))
}

fn postgres_values<const WIDTH: usize>(rows: Vec<[Cell; WIDTH]>) -> (String, Vec<Cell>) {
    let tuples: Vec<String> = (0..rows.len())
        .map(|row| placeholders(row * WIDTH, WIDTH))
        .collect();
    let sql = format!("VALUES {}", tuples.join(", "));
    (sql, rows.into_iter().flatten().collect())
}

/// Binding is much of the cost of a row. So a value that many rows all share is bound once, and
/// parameters have no numbers, which SQLite finds by a linear search.
fn sqlite_values<const WIDTH: usize>(rows: Vec<[Cell; WIDTH]>) -> (String, Vec<Cell>) {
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

impl Db {
    /// Returns how many rows it changed.
    pub(in crate::store) async fn run(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<u64> {
        self.execute(query(sql, cells(arguments))).await
    }

    pub(in crate::store) async fn all<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let rows = self.fetch(query(sql, cells(arguments))).await?;
        rows.iter().map(T::from_row).collect()
    }

    /// Runs a query once for each owner, bound as `$1` before `arguments`, and concatenates the rows.
    ///
    /// With `owner = $1` both databases read an index on `(owner, …)` in order, and stop at the
    /// `LIMIT`. With `owner IN (…)` PostgreSQL would sort all the owners' rows first.
    pub(in crate::store) async fn all_by_owner<T: Record>(
        &mut self,
        sql: &str,
        owners: &[Id],
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for owner in owners {
            let arguments = [&[owner as &dyn Argument], arguments].concat();
            records.extend(self.all(sql, &arguments).await?);
        }
        Ok(records)
    }

    pub(in crate::store) async fn optional<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Option<T>> {
        Ok(self.all(sql, arguments).await?.into_iter().next())
    }

    pub(in crate::store) async fn one<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<T> {
        Ok(self
            .optional(sql, arguments)
            .await?
            .ok_or(sqlx::Error::RowNotFound)?)
    }

    /// The column `value` of each row.
    pub(in crate::store) async fn values<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let rows: Vec<Single<T>> = self.all(sql, arguments).await?;
        Ok(rows.into_iter().map(|row| row.0).collect())
    }

    /// The column `value` of the one row.
    pub(in crate::store) async fn value<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<T> {
        Ok(self.one::<Single<T>>(sql, arguments).await?.0)
    }

    /// Runs a statement that says `IN (…)` over all the keys, which must be distinct.
    pub(in crate::store) async fn all_in<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<Vec<T>> {
        let [.., most] = KEYS_PER_STATEMENT;
        let is_sqlite = self.is_sqlite();
        let mut records = Vec::new();
        for keys in keys.chunks(most) {
            let size = KEYS_PER_STATEMENT
                .into_iter()
                .find(|size| *size >= keys.len())
                .unwrap_or(most);
            let keys = keys.iter().cycle().take(size).map(Argument::cell);
            let (sql, bound) = match is_sqlite {
                true => (
                    sqlite_keys(sql, size),
                    Vec::from_iter(keys.chain(cells(arguments))),
                ),
                false => (
                    sql.replace("(…)", &placeholders(arguments.len(), size)),
                    cells(arguments).into_iter().chain(keys).collect(),
                ),
            };
            let rows = self.fetch(query(&sql, bound)).await?;
            for row in &rows {
                records.push(T::from_row(row)?);
            }
        }
        Ok(records)
    }

    /// As [`all_in`](Self::all_in), for a query by a text column that comes second in its index. Without
    /// fresh statistics, PostgreSQL would seek by the first column alone, and try each row on the list.
    pub(in crate::store) async fn all_by_key<T: Record>(
        &mut self,
        sql: &str,
        first: &dyn Argument,
        keys: &[&str],
    ) -> Result<Vec<T>> {
        if self.is_sqlite() || keys.is_empty() {
            return self.all_in(sql, &[first], keys).await;
        }
        let sql = format!(
            "SELECT found.* FROM json_array_elements_text(CAST($2 AS json)) AS wanted, LATERAL ({} OFFSET 0) AS found",
            sql.replace("IN (…)", "= wanted.value")
        );
        self.all(&sql, &[first, &serde_json::json!(keys).to_string()])
            .await
    }

    /// As [`all_in`](Self::all_in), for a statement that returns nothing.
    pub(in crate::store) async fn run_in(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<()> {
        self.all_in::<Single<i64>>(sql, arguments, keys)
            .await
            .map(drop)
    }

    /// Runs a statement that says `VALUES (…)` over all the rows.
    pub(in crate::store) async fn run_rows<const WIDTH: usize>(
        &mut self,
        sql: &str,
        rows: Vec<[Cell; WIDTH]>,
    ) -> Result<()> {
        let is_sqlite = self.is_sqlite();
        let mut rows = rows.into_iter();
        for size in ROWS_PER_STATEMENT {
            while rows.len() >= size {
                let rows: Vec<_> = rows.by_ref().take(size).collect();
                let (values, bound) = if is_sqlite {
                    sqlite_values(rows)
                } else {
                    postgres_values(rows)
                };
                self.start(query(&sql.replace("VALUES (…)", &values), bound))
                    .await?;
            }
        }
        Ok(())
    }
}

/// Merges the rows of [`Db::all_by_owner`]: sorts them by `key`, and keeps the first `limit`.
pub(in crate::store) fn first_by_key<T, K: Ord>(
    mut rows: Vec<T>,
    limit: i64,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    rows.sort_by_key(key);
    rows.truncate(limit.try_into().unwrap_or(usize::MAX));
    rows
}

/// A row for [`Db::run_rows`].
macro_rules! row {
    ($($value:expr),+ $(,)?) => {
        [$($crate::store::db::columns::Argument::cell(&$value)),+]
    };
}

pub(in crate::store) use row;

#[cfg(test)]
mod tests {
    use crate::store::Store;
    use crate::store::testing::on_both_databases;

    on_both_databases!(rows_arrive_whole_whatever_values_they_share);

    async fn rows_arrive_whole_whatever_values_they_share(store: Store) {
        // One statement of each size. Only the last of the first 250 has another time.
        let time = |id: i64| i64::from(id == 249);
        let rows = (0..314).map(|id: i64| row![id, time(id), "Host", format!("h{id}"), "<a/>"]);
        let mut tx = store.write().await.unwrap();
        let insert = "INSERT INTO events (id, created_at, event_type, key, xml) VALUES (…)
                      ON CONFLICT (id) DO NOTHING";
        tx.run_rows(insert, rows.collect()).await.unwrap();
        let update =
            "UPDATE events SET xml = v.column2 FROM (VALUES (…)) AS v WHERE id = v.column1";
        let rows = (0..60).map(|id: i64| row![id, "<b/>"]);
        tx.run_rows(update, rows.collect()).await.unwrap();

        let select =
            "SELECT key || event_type || xml || created_at AS value FROM events ORDER BY id";
        let stored: Vec<String> = tx.values(select, &[]).await.unwrap();
        let expected = (0..314).map(|id| {
            let xml = if id < 60 { "<b/>" } else { "<a/>" };
            format!("h{id}Host{xml}{}", time(id))
        });
        assert_eq!(stored, Vec::from_iter(expected));
    }
}
