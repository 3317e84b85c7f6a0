//! [`Db`], a connection that runs statements, also over many keys or rows at once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::Id;
use crate::store::db::columns::{Argument, Cell, Column, Columns, without_nul};
use crate::store::db::connections::{Connection, Connections};
use crate::store::db::outdated_caches::OutdatedCaches;
use crate::store::db::pool::PoolKind;
use crate::store::db::rows::{FromRow, Rows};
use crate::store::db::sql::{insert_statement, placeholders};
use crate::store::{Error, Result};

/// Statements come in a few fixed sizes, so that they stay prepared.
const KEYS_PER_STATEMENT: [usize; 5] = [1, 10, 100, 250, 500];
/// [`Db::without_absent_keys`] gives up after one row for this many keys, so that trying costs little.
const KEYS_PER_SCANNED_ROW: usize = 5;
const MIN_KEYS_TO_SCAN: usize = 100;

fn cells(arguments: &[&dyn Argument]) -> Vec<Cell> {
    arguments.iter().map(|argument| argument.cell()).collect()
}

fn key_cells(keys: &[impl Argument]) -> Vec<Cell> {
    keys.iter().map(Argument::cell).collect()
}

fn decode<T: FromRow>(results: &[Rows]) -> Result<Vec<T>> {
    let rows = results.iter().flat_map(Rows::iter);
    rows.map(|row| T::from_row(&row)).collect()
}

/// A connection to read from.
pub(crate) struct Db {
    connection: Connection,
    connections: Arc<Connections>,
    pub(in crate::store) outdated: OutdatedCaches,
}

impl Db {
    pub(in crate::store) async fn acquire(
        connections: &Arc<Connections>,
        kind: PoolKind,
    ) -> Result<Self> {
        Ok(Self {
            connection: connections.acquire(kind).await?,
            connections: connections.clone(),
            outdated: OutdatedCaches::default(),
        })
    }

    /// Begins a write transaction. `on_postgres` begins it there, and may go on to take locks.
    pub(in crate::store) async fn begin(
        connections: &Arc<Connections>,
        on_postgres: &str,
    ) -> Result<Self> {
        let mut db = Self::acquire(connections, PoolKind::Write).await?;
        db.connection.begin(on_postgres).await?;
        Ok(db)
    }

    pub(in crate::store) async fn commit(mut self) -> Result<()> {
        self.connection.commit().await
    }

    /// Starts to write the transaction so far to disk, which shortens its commit. Call it between two
    /// tables' rows: a page that changes again afterwards is written twice.
    pub(in crate::store) fn sync_early(&mut self) -> Result<()> {
        self.connection.sync_early()
    }

    pub(in crate::store) fn connections(&self) -> &Connections {
        &self.connections
    }

    async fn fetch(&mut self, sql: &str, cells: Vec<Cell>) -> Result<Rows> {
        self.outdated.add_statement(sql);
        self.connection.fetch(sql, &cells).await
    }

    /// Returns how many rows it changed.
    async fn execute(&mut self, sql: &str, cells: Vec<Cell>) -> Result<u64> {
        self.outdated.add_statement(sql);
        self.connection.execute(sql, &cells).await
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
        let rows: Vec<(T,)> = self.all(sql, arguments).await?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    /// The first column of the only row.
    pub(in crate::store) async fn value<T: Column>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<T> {
        let (value,) = self.one(sql, arguments).await?;
        Ok(value)
    }

    pub(in crate::store) async fn all<T: FromRow>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Vec<T>> {
        decode(&[self.fetch(sql, cells(arguments)).await?])
    }

    /// Runs a query once for each owner, bound as `$1` before `arguments`, and concatenates the rows.
    ///
    /// With `owner = $1` both databases read an index on `(owner, …)` in order, and stop at the
    /// `LIMIT`. With `owner IN (…)` PostgreSQL would sort all the owners' rows first.
    pub(in crate::store) async fn all_by_owner<T: FromRow>(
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

    pub(in crate::store) async fn optional<T: FromRow>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<Option<T>> {
        Ok(self.all(sql, arguments).await?.into_iter().next())
    }

    pub(in crate::store) async fn one<T: FromRow>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
    ) -> Result<T> {
        Ok(self
            .optional(sql, arguments)
            .await?
            .ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Runs a statement that contains `IN (…)` over all the keys, which must be distinct.
    pub(in crate::store) async fn all_in<T: FromRow>(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<Vec<T>> {
        decode(
            &self
                .fetch_in(sql, cells(arguments), key_cells(keys))
                .await?,
        )
    }

    async fn fetch_in(
        &mut self,
        sql: &str,
        arguments: Vec<Cell>,
        keys: Vec<Cell>,
    ) -> Result<Vec<Rows>> {
        let [.., max_keys] = KEYS_PER_STATEMENT;
        let mut results = Vec::new();
        for keys in keys.chunks(max_keys) {
            let fits = |size: &usize| *size >= keys.len();
            let size = KEYS_PER_STATEMENT
                .into_iter()
                .find(fits)
                .unwrap_or(max_keys);
            let sql = sql.replace("(…)", &placeholders(arguments.len(), size));
            let cells = arguments.iter().chain(keys.iter().cycle().take(size));
            results.push(self.fetch(&sql, cells.cloned().collect()).await?);
        }
        Ok(results)
    }

    /// As [`all_in`](Self::all_in), with the rows grouped by the ID in the column `by`.
    pub(in crate::store) async fn all_grouped<T: FromRow>(
        &mut self,
        sql: &str,
        by: &str,
        arguments: &[&dyn Argument],
        keys: &[Id],
    ) -> Result<HashMap<Id, Vec<T>>> {
        let mut groups: HashMap<Id, Vec<T>> = HashMap::new();
        let results = self
            .fetch_in(sql, cells(arguments), key_cells(keys))
            .await?;
        for row in results.iter().flat_map(Rows::iter) {
            (groups.entry(row.get(by)?).or_default()).push(T::from_row(&row)?);
        }
        Ok(groups)
    }

    /// Leaves out keys that are certainly not stored. New keys often lie close together, as serial numbers
    /// and times do, and then a short scan of an index replaces a seek for each.
    ///
    /// `scan` selects the stored keys `BETWEEN $1 AND $2 LIMIT $3`, and may use `more` from `$4` on.
    pub(in crate::store) async fn without_absent_keys<'k>(
        &mut self,
        scan: &str,
        more: &[&dyn Argument],
        keys: &[&'k str],
    ) -> Result<Vec<&'k str>> {
        let mut keys = keys.to_vec();
        // PostgreSQL orders text by a collation, and not as Rust does.
        if !self.is_sqlite() || keys.len() < MIN_KEYS_TO_SCAN {
            return Ok(keys);
        }
        let as_stored = || keys.iter().map(|key| without_nul(key));
        let [least, greatest] =
            [as_stored().min(), as_stored().max()].map(Option::unwrap_or_default);
        let limit = (keys.len() / KEYS_PER_SCANNED_ROW) as i64;
        let range: [&dyn Argument; 3] = [&&*least, &&*greatest, &limit];
        let stored: Vec<String> = self.values(scan, &[&range[..], more].concat()).await?;
        if (stored.len() as i64) < limit {
            let stored = foldhash::HashSet::from_iter(stored.iter().map(String::as_str));
            keys.retain(|key| stored.contains(&*without_nul(key)));
        }
        Ok(keys)
    }

    /// As [`all_in`](Self::all_in), for a query by `$1` and a text column, which share an index of the
    /// table after its first `FROM`. The keys, which must be distinct, are bound as one JSON array, which
    /// is faster than a parameter for each.
    pub(in crate::store) async fn all_by_key<T: FromRow>(
        &mut self,
        sql: &str,
        first: &dyn Argument,
        keys: &[&str],
    ) -> Result<Vec<T>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let sql = match self.connections.is_sqlite() {
            // With `IN`, SQLite would first copy the keys into a temporary index.
            true => sql.replace("IN (…)", "= wanted").replacen(
                "FROM",
                "FROM (SELECT value AS wanted FROM json_each($2)) CROSS JOIN",
                1,
            ),
            // With `IN` and no fresh statistics, PostgreSQL would seek by `$1` alone.
            false => format!(
                "SELECT found.* FROM json_array_elements_text(CAST($2 AS json)) AS wanted, LATERAL ({} OFFSET 0) AS found",
                sql.replace("IN (…)", "= wanted.value")
            ),
        };
        let keys = Vec::from_iter(keys.iter().map(|key| without_nul(key)));
        let keys =
            serde_json::to_string(&keys).map_err(|error| Error::Database(error.to_string()))?;
        self.all(&sql, &[first, &keys]).await
    }

    /// As [`all_in`](Self::all_in), for a statement that returns nothing.
    pub(in crate::store) async fn run_in(
        &mut self,
        sql: &str,
        arguments: &[&dyn Argument],
        keys: &[impl Argument],
    ) -> Result<()> {
        self.fetch_in(sql, cells(arguments), key_cells(keys))
            .await
            .map(drop)
    }

    /// Runs a statement that contains `VALUES (…)` over all the rows.
    pub(in crate::store) async fn run_rows<const WIDTH: usize>(
        &mut self,
        sql: &str,
        rows: Vec<[Cell; WIDTH]>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.outdated.add_statement(sql);
        self.connection
            .execute_for_rows(sql, WIDTH, rows.as_flattened())
            .await
    }
}
