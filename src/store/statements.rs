//! Running statements, also over many keys or rows at once.

use std::borrow::Cow;

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::columns::{Argument, Cell, Column, Record, Single};
use super::{Db, Result};

/// Statements come in a few fixed sizes, so that they stay prepared.
const KEYS_A_STATEMENT: [usize; 3] = [1, 10, 100];
const ROWS_A_STATEMENT: [usize; 5] = [250, 50, 10, 3, 1];

/// The SQL is the store's own text; values only ever come as cells.
fn query(sql: &str, cells: impl IntoIterator<Item = Cell>) -> Query<'static, Any, AnyArguments> {
    let query = sqlx::query(AssertSqlSafe(sql));
    cells.into_iter().fold(query, |query, cell| match cell {
        Cell::Integer(number) => query.bind(number),
        Cell::Text(text) => query.bind(text),
    })
}

fn cells(arguments: &[&dyn Argument]) -> Vec<Cell> {
    arguments.iter().map(|argument| argument.cell()).collect()
}

/// `($4, $5, $6)`, for three after three.
fn placeholders(before: usize, count: usize) -> String {
    let numbered: Vec<String> = (1..=count).map(|n| format!("${}", before + n)).collect();
    format!("({})", numbered.join(", "))
}

impl Db {
    /// Returns how many rows it changed.
    pub(super) async fn run(&mut self, sql: &str, arguments: &[&dyn Argument]) -> Result<u64> {
        let done = query(sql, cells(arguments))
            .execute(self.connection())
            .await?;
        Ok(done.rows_affected())
    }

    pub(super) async fn all<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let sql = self.with_teams(sql, arguments).await?;
        let rows = query(&sql, cells(arguments))
            .fetch_all(self.connection())
            .await?;
        rows.iter().map(T::from_row).collect()
    }

    /// Widens `IN ($n and teams)` to the IDs of that user's teams. With none it is a plain equality,
    /// and either way the planner knows how short the list is.
    async fn with_teams<'s>(
        &mut self,
        sql: &'s str,
        arguments: &[&dyn Argument],
    ) -> Result<Cow<'s, str>> {
        const MARK: &str = " and teams)";
        let number = sql
            .split_once(MARK)
            .and_then(|(before, _)| before.rsplit('$').next()?.parse::<usize>().ok());
        let Some(user) = number.map(|number| arguments[number - 1].cell()) else {
            return Ok(sql.into());
        };
        let teams = query("SELECT team FROM members WHERE user_id = $1", [user])
            .fetch_all(self.connection())
            .await?;
        let teams: Result<String> = teams
            .iter()
            .map(|row| Ok(format!(", {}", i64::read(row, "team")?)))
            .collect();
        Ok(sql.replace(MARK, &(teams? + ")")).into())
    }

    pub(super) async fn optional<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Option<T>> {
        Ok(self.all(sql, arguments).await?.into_iter().next())
    }

    pub(super) async fn one<T: Record>(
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
    pub(super) async fn values<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let rows: Vec<Single<T>> = self.all(sql, arguments).await?;
        Ok(rows.into_iter().map(|row| row.0).collect())
    }

    /// The column `value` of the one row.
    pub(super) async fn value<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<T> {
        Ok(self.one::<Single<T>>(sql, arguments).await?.0)
    }

    /// Runs a statement that says `IN (…)` over all the keys, which must be distinct.
    pub(super) async fn all_in<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<Vec<T>> {
        let [.., most] = KEYS_A_STATEMENT;
        let mut records = Vec::new();
        for keys in keys.chunks(most) {
            let size = KEYS_A_STATEMENT
                .into_iter()
                .find(|size| *size >= keys.len())
                .unwrap_or(most);
            let mut bound = cells(arguments);
            bound.extend(keys.iter().cycle().take(size).map(Argument::cell));
            let sql = sql.replace("(…)", &placeholders(arguments.len(), size));
            let rows = query(&sql, bound).fetch_all(self.connection()).await?;
            for row in &rows {
                records.push(T::from_row(row)?);
            }
        }
        Ok(records)
    }

    /// As [`all_in`](Self::all_in), for a statement that returns nothing.
    pub(super) async fn run_in(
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
    pub(super) async fn run_rows<const WIDTH: usize>(
        &mut self,
        sql: &str,
        rows: Vec<[Cell; WIDTH]>,
    ) -> Result<()> {
        // SQLite finds each `$n` by a linear search, and `?` at once.
        let unnumbered = (self.connection().backend_name() == "SQLite")
            .then(|| format!("({})", ["?"; WIDTH].join(",")));
        let mut rows = rows.into_iter();
        for size in ROWS_A_STATEMENT {
            if rows.len() < size {
                continue;
            }
            let tuples: Vec<String> = (0..size)
                .map(|row| {
                    unnumbered
                        .clone()
                        .unwrap_or_else(|| placeholders(row * WIDTH, WIDTH))
                })
                .collect();
            let sql = sql.replace("(…)", &tuples.join(", "));
            while rows.len() >= size {
                let bound = rows.by_ref().take(size).flatten();
                query(&sql, bound).execute(self.connection()).await?;
            }
        }
        Ok(())
    }
}

/// A row for [`Db::run_rows`].
macro_rules! row {
    ($($value:expr),+ $(,)?) => {
        [$($crate::store::columns::Argument::cell(&$value)),+]
    };
}

pub(super) use row;
