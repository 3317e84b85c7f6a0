//! [`Db`], a connection that runs statements, also over many keys or rows at once.
//!
//! The functions that call sqlx return boxed futures. As `async fn`, the driver's code would be
//! compiled again for each of their callers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, SqlSafeStr, Transaction};

use crate::model::Id;
use crate::store::db::columns::{Argument, Cell, Column, Columns, Record, Stored, decode_row, get};
use crate::store::db::connections::Connections;
use crate::store::db::outdated_caches::OutdatedCaches;
use crate::store::db::sql::{
    insert_statement, placeholders, postgres_arrays, sqlite_keys, sqlite_values,
};
use crate::store::{Error, Result};

type Statement = Query<'static, Any, AnyArguments>;

/// Statements come in a few fixed sizes, so that they stay prepared.
const KEYS_PER_STATEMENT: [usize; 5] = [1, 10, 100, 250, 500];
const ROWS_PER_STATEMENT: [usize; 6] = [1, 5, 25, 100, 250, 500];
/// As many events of the largest size still fit into one of PostgreSQL's values, of at most 1 GB.
const ROWS_PER_ARRAY: usize = 250;

fn padded_size(sizes: &[usize], len: usize) -> usize {
    (sizes.iter().copied().find(|size| *size >= len)).unwrap_or(len)
}

fn cells(arguments: &[&dyn Argument]) -> Vec<Cell> {
    arguments.iter().map(|argument| argument.cell()).collect()
}

/// A connection to read from.
pub(crate) struct Db {
    handle: Handle,
    connections: Arc<Connections>,
    pub(in crate::store) outdated: OutdatedCaches,
}

type Writing = Transaction<'static, Any>;

enum Handle {
    Reader(PoolConnection<Any>),
    Writer(Writing),
    /// A statement started in the background owns the transaction. The mutex only makes this `Sync`.
    Busy(Mutex<BoxFuture<'static, sqlx::Result<Writing>>>),
    /// A statement started in the background has failed.
    RolledBack,
}

impl Db {
    fn new(handle: Handle, connections: &Arc<Connections>) -> Self {
        let connections = connections.clone();
        Self {
            handle,
            connections,
            outdated: OutdatedCaches::default(),
        }
    }

    /// The SQL is the store's own text; values only ever come as cells.
    fn statement(&mut self, sql: &str, cells: Vec<Cell>) -> Statement {
        self.outdated.add_statement(sql);
        let query = sqlx::query(AssertSqlSafe(sql));
        cells.into_iter().fold(query, |query, cell| match cell {
            Cell::Integer(number) => query.bind(number),
            // Inside an `Option`, sqlx would copy the text.
            Cell::Text(Some(text)) => query.bind(text.into_owned()),
            Cell::Text(None) => query.bind(None::<String>),
        })
    }

    pub(in crate::store) fn reader(connections: &Arc<Connections>) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let connection = connections.pools().readers.acquire().await?;
            Ok(Self::new(Handle::Reader(connection), connections))
        })
    }

    pub(in crate::store) fn priority(
        connections: &Arc<Connections>,
    ) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let connection = connections.pools().priority.acquire().await?;
            Ok(Self::new(Handle::Reader(connection), connections))
        })
    }

    pub(in crate::store) fn begin<'a>(
        connections: &'a Arc<Connections>,
        sql: &'a str,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let connection = connections.pools().writer.acquire().await?;
            let begin = Transaction::begin(connection, Some(AssertSqlSafe(sql).into_sql_str()));
            let writing = connections.watch(begin).await?;
            Ok(Self::new(Handle::Writer(writing), connections))
        })
    }

    pub(in crate::store) fn connections(&self) -> &Connections {
        &self.connections
    }

    fn fetch(&mut self, sql: &str, cells: Vec<Cell>) -> BoxFuture<'_, Result<Vec<AnyRow>>> {
        let statement = self.statement(sql, cells);
        Box::pin(async move {
            let (connection, connections) = self.idle().await?;
            connections.watch(statement.fetch_all(connection)).await
        })
    }

    /// Returns how many rows it changed.
    fn execute(&mut self, sql: &str, cells: Vec<Cell>) -> BoxFuture<'_, Result<u64>> {
        let statement = self.statement(sql, cells);
        Box::pin(async move {
            let (connection, connections) = self.idle().await?;
            Ok(connections
                .watch(statement.execute(connection))
                .await?
                .rows_affected())
        })
    }

    /// Starts a statement without awaiting it, so that the next can be built meanwhile. In a
    /// transaction, its error is returned by the next statement or the commit.
    fn start(&mut self, sql: &str, cells: Vec<Cell>) -> BoxFuture<'_, Result<()>> {
        let statement = self.statement(sql, cells);
        Box::pin(async move {
            self.idle().await?;
            match std::mem::replace(&mut self.handle, Handle::RolledBack) {
                Handle::Writer(mut writing) => {
                    let mut running =
                        async move { statement.execute(&mut *writing).await.map(|_| writing) }
                            .boxed();
                    self.handle = match (&mut running).now_or_never() {
                        Some(done) => Handle::Writer(done?),
                        None => Handle::Busy(Mutex::new(running)),
                    };
                    Ok(())
                }
                other => {
                    self.handle = other;
                    let (connection, connections) = self.idle().await?;
                    connections
                        .watch(statement.execute(connection))
                        .await
                        .map(drop)
                }
            }
        })
    }

    pub(in crate::store) async fn commit(mut self) -> Result<()> {
        self.idle().await?;
        match self.handle {
            Handle::Writer(writing) => self.connections.watch(writing.commit()).await,
            _ => Ok(()),
        }
    }

    async fn idle(&mut self) -> Result<(&mut AnyConnection, &Connections)> {
        if let Handle::Busy(running) = &mut self.handle {
            let running = running.get_mut().unwrap_or_else(PoisonError::into_inner);
            let done = self.connections.watch(running).await;
            self.handle = Handle::RolledBack;
            self.handle = Handle::Writer(done?);
        }
        match &mut self.handle {
            Handle::Reader(connection) => Ok((connection, &self.connections)),
            Handle::Writer(writing) => Ok((writing, &self.connections)),
            _ => Err(Error::Database("the transaction has failed".to_owned())),
        }
    }

    pub(in crate::store) async fn run(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        self.count_changed(sql, arguments).await.map(drop)
    }

    /// Runs a statement, and returns how many rows it changed.
    pub(in crate::store) async fn count_changed(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<u64> {
        self.execute(sql, cells(arguments)).await
    }

    pub(in crate::store) async fn insert(&mut self, table: &str, columns: Columns) -> Result<()> {
        let (sql, cells) = insert_statement(table, columns);
        self.execute(&sql, cells).await.map(drop)
    }

    /// Inserts a row. If its `key` exists, sets the `updated` columns and keeps the `fixed` ones.
    pub(in crate::store) async fn upsert(
        &mut self,
        table: &str,
        key: &str,
        mut fixed: Columns,
        updated: Columns,
    ) -> Result<()> {
        let assign = |(name, _): &(&str, Cell)| format!("{name} = excluded.{name}");
        let assignments = Vec::from_iter(updated.iter().map(assign)).join(", ");
        fixed.extend(updated);
        let (insert, cells) = insert_statement(table, fixed);
        let sql = format!("{insert} ON CONFLICT ({key}) DO UPDATE SET {assignments}");
        self.execute(&sql, cells).await.map(drop)
    }

    pub(in crate::store) fn is_sqlite(&self) -> bool {
        self.connections.is_sqlite()
    }

    /// Whether a query returns any row.
    pub(in crate::store) async fn exists(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<bool> {
        Ok(!self.fetch(sql, cells(arguments)).await?.is_empty())
    }

    /// The first column of each row.
    pub(in crate::store) async fn values<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let rows: Vec<(Stored<T>,)> = self.all(sql, arguments).await?;
        Ok(rows.into_iter().map(|(Stored(value),)| value).collect())
    }

    /// The first column of the only row.
    pub(in crate::store) async fn value<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<T> {
        let (Stored(value),) = self.one(sql, arguments).await?;
        Ok(value)
    }

    pub(in crate::store) async fn all<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        let rows = self.fetch(sql, cells(arguments)).await?;
        rows.iter().map(decode_row).collect()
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

    /// Runs a statement that says `IN (…)` over all the keys, which must be distinct.
    pub(in crate::store) async fn all_in<T: Record>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<Vec<T>> {
        let rows = self.rows_in(sql, arguments, keys).await?;
        rows.iter().map(decode_row).collect()
    }

    async fn rows_in(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<Vec<AnyRow>> {
        let [.., max_keys] = KEYS_PER_STATEMENT;
        let is_sqlite = self.connections.is_sqlite();
        let mut rows = Vec::new();
        for keys in keys.chunks(max_keys) {
            let size = padded_size(&KEYS_PER_STATEMENT, keys.len());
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
            rows.extend(self.fetch(&sql, bound).await?);
        }
        Ok(rows)
    }

    /// As [`all_in`](Self::all_in), with the rows grouped by the ID in the column `by`.
    pub(in crate::store) async fn all_grouped<T: Record>(
        &mut self,
        sql: &str,
        by: &str,
        arguments: &[&dyn Argument],
        keys: &[Id],
    ) -> Result<HashMap<Id, Vec<T>>> {
        let mut groups: HashMap<Id, Vec<T>> = HashMap::new();
        for row in self.rows_in(sql, arguments, keys).await? {
            (groups.entry(get(&row, by)?).or_default()).push(decode_row(&row)?);
        }
        Ok(groups)
    }

    /// As [`all_in`](Self::all_in), for a query by a text column that comes second in its index. The keys
    /// are bound as one JSON array, which is faster than a parameter for each.
    pub(in crate::store) async fn all_by_key<T: Record>(
        &mut self,
        sql: &str,
        first: &dyn Argument,
        keys: &[&str],
    ) -> Result<Vec<T>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let sql = match self.connections.is_sqlite() {
            true => sql.replace("(…)", "(SELECT value FROM json_each($2))"),
            // With `IN` and no fresh statistics, PostgreSQL would seek by the first column alone.
            false => format!(
                "SELECT found.* FROM json_array_elements_text(CAST($2 AS json)) AS wanted, LATERAL ({} OFFSET 0) AS found",
                sql.replace("IN (…)", "= wanted.value")
            ),
        };
        let keys =
            serde_json::to_string(keys).map_err(|error| Error::Database(error.to_string()))?;
        self.all(&sql, &[first, &keys]).await
    }

    /// As [`all_in`](Self::all_in), for a statement that returns nothing.
    pub(in crate::store) async fn run_in(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<()> {
        self.all_in::<()>(sql, arguments, keys).await?;
        Ok(())
    }

    /// Runs a statement that says `VALUES (…)` over all the rows.
    pub(in crate::store) async fn run_rows<const WIDTH: usize>(
        &mut self,
        sql: &str,
        mut rows: Vec<[Cell; WIDTH]>,
    ) -> Result<()> {
        let with_values = |values: String| sql.replace("VALUES (…)", &values);
        if !self.connections.is_sqlite() {
            for rows in rows.chunks(ROWS_PER_ARRAY) {
                let (values, bound) = match rows {
                    [only] => (format!("VALUES {}", placeholders(0, WIDTH)), only.to_vec()),
                    _ => postgres_arrays(rows),
                };
                self.start(&with_values(values), bound).await?;
            }
            return Ok(());
        }
        let [.., max_rows] = ROWS_PER_STATEMENT;
        for rows in rows.chunks_mut(max_rows) {
            let (values, bound) = sqlite_values(rows, padded_size(&ROWS_PER_STATEMENT, rows.len()));
            self.start(&with_values(values), bound).await?;
        }
        Ok(())
    }
}
