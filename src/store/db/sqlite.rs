//! Connections to SQLite.
//!
//! The writer's statements run in `block_in_place`, which hands the worker's other tasks to another
//! thread. So a batch is loaded, decided and written on one core. Meanwhile the task's own timeouts
//! can't fire, and futures that are joined in it make no progress. A reader's queries run in
//! `spawn_blocking` instead, so that its caller can stop waiting.
//!
//! Both hand-offs cost more than most queries, and a burst of them would start hundreds of threads. So a
//! query is first tried inline, and interrupted if it turns out to be slow.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, ErrorCode, OpenFlags, ToSql};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{block_in_place, spawn_blocking};

use crate::model::lock;
use crate::store::db::columns::{Cell, Value};
use crate::store::db::early_sync::EarlySync;
use crate::store::db::pool::{ACQUIRE_TIMEOUT, PoolKind};
use crate::store::db::rows::Rows;
use crate::store::db::sql::{ALL_ROWS, placeholders};
use crate::store::{Error, Result};

/// How long a statement waits for a lock that another process holds.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// The writer checkpoints a WAL of this size.
const MAX_WAL_BYTES: i64 = 32 << 20;
const PREPARED_STATEMENTS: usize = 200;
/// A statement for this many rows takes a third less time than one statement per row.
/// A longer one gains nothing.
const ROWS_PER_STATEMENT: usize = 50;
/// How long a query may hold up the other tasks of its thread.
const MAX_INLINE_TIME: Duration = Duration::from_micros(300);
/// A query with more arguments than this, or a longer one such as a list of keys, is not tried inline.
const MAX_INLINE_ARGUMENTS: usize = 100;
const MAX_INLINE_ARGUMENT_BYTES: usize = 2000;
const INSTRUCTIONS_PER_TIME_CHECK: i32 = 200;

/// `page_size` applies only to a new database. `temp_store` keeps the undo journal of each long
/// statement out of a file.
const SETTINGS: &str =
    "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY";

const FILE_IS_GONE: &str =
    "the database's file has been deleted or replaced; restore it, and restart the service";

#[cfg(unix)]
fn inode(path: &Path) -> Option<u64> {
    path.metadata()
        .ok()
        .as_ref()
        .map(std::os::unix::fs::MetadataExt::ino)
}

/// Windows does not let an open database be deleted.
#[cfg(not(unix))]
fn inode(_: &Path) -> Option<u64> {
    None
}

pub(super) struct Pool {
    path: PathBuf,
    /// The file that `path` named when the pool was made.
    inode: Option<u64>,
    kind: PoolKind,
    early_sync: Arc<EarlySync>,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<rusqlite::Connection>>,
}

impl Pool {
    pub fn new(path: PathBuf, kind: PoolKind) -> Arc<Self> {
        Arc::new(Self {
            inode: inode(&path),
            early_sync: EarlySync::new(&path),
            path,
            kind,
            permits: Arc::new(Semaphore::new(kind.pool_size() as usize)),
            idle: Mutex::default(),
        })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<Connection> {
        let permit = tokio::time::timeout(ACQUIRE_TIMEOUT, self.permits.clone().acquire_owned());
        let permit = permit.await.map_err(|_| sqlx::Error::PoolTimedOut)?;
        let permit = permit.map_err(|_| sqlx::Error::PoolClosed)?;
        // SQLite would go on committing to a deleted file, and all of that would be lost.
        if inode(&self.path) != self.inode {
            return Err(Error::Database(FILE_IS_GONE.to_owned()));
        }
        let idle = lock(&self.idle).pop();
        let connection = idle.map_or_else(|| block_in_place(|| self.connect()), Ok)?;
        Ok(Connection(Arc::new(CheckedOut {
            connection: Mutex::new(Some(connection)),
            pool: self.clone(),
            _permit: permit,
        })))
    }

    /// A connection for sqlx's migrator, outside the pool.
    pub async fn connect_migrator(self: &Arc<Self>) -> Result<SqliteConnection> {
        // The pool's own connection sets the page size, which is fixed once there is a table.
        drop(self.acquire().await?);
        let options = SqliteConnectOptions::new()
            .filename(&self.path)
            .busy_timeout(LOCK_TIMEOUT);
        Ok(options.disable_statement_logging().connect().await?)
    }

    /// Waits until no connection is in use.
    pub async fn close(&self) {
        let _all = self.permits.acquire_many(self.kind.pool_size()).await;
        self.permits.close();
        block_in_place(|| lock(&self.idle).clear());
    }

    fn connect(&self) -> rusqlite::Result<rusqlite::Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        connection.busy_timeout(LOCK_TIMEOUT)?;
        connection.execute_batch(SETTINGS)?;
        let page_size: i64 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        connection.pragma_update(None, "wal_autocheckpoint", MAX_WAL_BYTES / page_size)?;
        // A reader's cache is small, as a pass over all things fills it and every commit empties it.
        let is_writer = self.kind == PoolKind::Write;
        let cache_kibibytes = if is_writer { 16 << 10 } else { 2 << 10 };
        connection.pragma_update(None, "cache_size", -cache_kibibytes)?;
        if is_writer {
            // A larger transaction may outgrow the cache, rather than write some pages twice.
            connection.pragma_update(None, "cache_spill", -2 * cache_kibibytes)?;
            // `begin` does the waiting, so that its caller can give up.
            connection.busy_timeout(Duration::ZERO)?;
        }
        Ok(connection)
    }
}

/// An `Arc`, because a query in `spawn_blocking` may outlive its caller.
pub(super) struct Connection(Arc<CheckedOut>);

/// Dropping it rolls back any transaction, and returns the connection to its pool.
struct CheckedOut {
    /// `None` only while it is dropped.
    connection: Mutex<Option<rusqlite::Connection>>,
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    /// Takes the write lock.
    pub async fn begin(&mut self) -> Result<()> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match self
                .0
                .with(|connection| run(connection, "BEGIN IMMEDIATE", &[]))
            {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && Instant::now() < deadline =>
                {
                    tokio::time::sleep(LOCK_RETRY_INTERVAL).await
                }
                begun => return Ok(begun?),
            }
        }
    }

    pub async fn fetch(&mut self, sql: &str, cells: &[Cell]) -> Result<Rows> {
        // A long series of quick queries must let other tasks run.
        tokio::task::coop::consume_budget().await;
        let is_short = |text: &str| text.len() <= MAX_INLINE_ARGUMENT_BYTES;
        if cells.len() <= MAX_INLINE_ARGUMENTS
            && cells.iter().filter_map(Cell::text).all(is_short)
            && let Some(rows) = self.0.with(|one| fetch_if_quick(one, sql, cells))?
        {
            return Ok(rows);
        }
        if self.0.pool.kind == PoolKind::Write {
            return Ok(self.blocking(|connection| read_rows(prepare(connection, sql, cells)?))?);
        }
        let (checked_out, sql, cells) = (self.0.clone(), sql.to_owned(), cells.to_vec());
        let query = move || checked_out.with(|one| read_rows(prepare(one, &sql, &cells)?));
        let rows = spawn_blocking(query).await;
        Ok(rows.map_err(|error| Error::Database(error.to_string()))??)
    }

    /// Returns how many rows it changed.
    pub fn execute(&mut self, sql: &str, cells: &[Cell]) -> Result<u64> {
        Ok(self.blocking(|connection| run(connection, sql, cells).map(|()| connection.changes()))?)
    }

    /// Runs a statement that contains [`ALL_ROWS`] over rows of `width` cells each.
    pub fn execute_for_rows(&mut self, sql: &str, width: usize, cells: &[Cell]) -> Result<()> {
        let single_rows = cells.len() % (width * ROWS_PER_STATEMENT);
        let (chunks, single_rows) = cells.split_at(cells.len() - single_rows);
        Ok(self.blocking(|connection| {
            if !chunks.is_empty() {
                run_in_chunks(connection, sql, width, chunks)?;
            }
            if !single_rows.is_empty() {
                let sql = sql.replace(ALL_ROWS, &format!("VALUES {}", placeholders(0, width)));
                let mut statement = prepare(connection, &sql, &[])?;
                for row in single_rows.chunks(width) {
                    bind(&mut statement, 1, row)?;
                    statement.raw_execute()?;
                }
            }
            Ok(())
        })?)
    }

    /// Writes the transaction's pages so far to the WAL, and syncs that in the background.
    pub fn sync_early(&mut self) -> Result<()> {
        if self.0.pool.early_sync.is_worthwhile() {
            self.blocking(rusqlite::Connection::cache_flush)?;
            self.0.pool.early_sync.start();
        }
        Ok(())
    }

    fn blocking<T>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        block_in_place(|| self.0.with(|connection| work(connection)))
    }
}

impl CheckedOut {
    fn with<T>(&self, work: impl FnOnce(&mut rusqlite::Connection) -> T) -> T {
        let mut connection = lock(&self.connection);
        work((connection.as_mut()).expect("only `drop` takes the connection"))
    }
}

impl Drop for CheckedOut {
    fn drop(&mut self) {
        let is_reusable = |connection: &rusqlite::Connection| {
            connection.is_autocommit() || run(connection, "ROLLBACK", &[]).is_ok()
        };
        let connection = lock(&self.connection).take().filter(is_reusable);
        lock(&self.pool.idle).extend(connection);
    }
}

/// The store's SQL has PostgreSQL's `$1`, which SQLite would number by its first appearance. No other
/// `$` may occur in it.
fn prepare<'c>(
    connection: &'c rusqlite::Connection,
    sql: &str,
    cells: &[Cell],
) -> rusqlite::Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
    let used = cells.iter().take(statement.parameter_count());
    bind(&mut statement, 1, used)?;
    Ok(statement)
}

fn bind<'a>(
    statement: &mut CachedStatement,
    first_parameter: usize,
    cells: impl IntoIterator<Item = &'a Cell>,
) -> rusqlite::Result<()> {
    ((first_parameter..).zip(cells))
        .try_for_each(|(at, cell)| statement.raw_bind_parameter(at, cell))
}

/// `None` if the query takes too long. Also for one that writes, since interrupting that would roll
/// back its transaction.
fn fetch_if_quick(
    connection: &mut rusqlite::Connection,
    sql: &str,
    cells: &[Cell],
) -> rusqlite::Result<Option<Rows>> {
    if !prepare(connection, sql, &[])?.readonly() {
        return Ok(None);
    }
    let deadline = Instant::now() + MAX_INLINE_TIME;
    let is_late = move || Instant::now() > deadline;
    connection.progress_handler(INSTRUCTIONS_PER_TIME_CHECK, Some(is_late))?;
    let rows = prepare(connection, sql, cells).and_then(read_rows);
    connection.progress_handler(0, None::<fn() -> bool>)?;
    match rows {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
            Ok(None)
        }
        rows => rows.map(Some),
    }
}

fn read_rows(mut statement: CachedStatement) -> rusqlite::Result<Rows> {
    let (mut result, mut rows) = (None, statement.raw_query());
    while let Some(row) = rows.next()? {
        let columns = row.as_ref();
        let result = result.get_or_insert_with(|| Rows::with_columns(columns.column_names()));
        for column in 0..columns.column_count() {
            result.push(match row.get_ref(column)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => Value::Integer(number),
                other => other.as_str().map_or(Value::Unsupported, Value::Text),
            });
        }
    }
    Ok(result.unwrap_or_default())
}

/// Runs a statement to its end, and ignores any rows.
fn run(connection: &rusqlite::Connection, sql: &str, cells: &[Cell]) -> rusqlite::Result<()> {
    let mut statement = prepare(connection, sql, cells)?;
    let mut rows = statement.raw_query();
    while rows.next()?.is_some() {}
    Ok(())
}

/// Runs a statement for [`ROWS_PER_STATEMENT`] rows at a time. Binding is much of the cost of a row,
/// so a value that all rows share is bound once.
fn run_in_chunks(
    connection: &rusqlite::Connection,
    sql: &str,
    width: usize,
    cells: &[Cell],
) -> rusqlite::Result<()> {
    // The first column always counts as varying, so that `VALUES` is never empty.
    let is_shared = |column: &usize| {
        *column > 0 && (cells.chunks(width)).all(|row| row[*column] == cells[*column])
    };
    let (shared, varying): (Vec<usize>, Vec<usize>) = (0..width).partition(is_shared);
    let select = |column| match varying.binary_search(&column) {
        Ok(position) => format!("r.column{} AS column{}", position + 1, column + 1),
        Err(_) => format!("? AS column{}", column + 1),
    };
    let columns = Vec::from_iter((0..width).map(select)).join(", ");
    let tuple = format!("({}?)", "?,".repeat(varying.len() - 1));
    let values = [tuple.as_str(); ROWS_PER_STATEMENT].join(",");
    // Without the WHERE, SQLite would read the ON of an upsert as that of a join.
    let rows = format!("SELECT {columns} FROM (VALUES {values}) AS r WHERE TRUE");

    let mut statement = prepare(connection, &sql.replace(ALL_ROWS, &rows), &[])?;
    bind(&mut statement, 1, shared.iter().map(|at| &cells[*at]))?;
    for chunk in cells.chunks(width * ROWS_PER_STATEMENT) {
        let cells = (chunk.chunks(width)).flat_map(|row| varying.iter().map(|at| &row[*at]));
        bind(&mut statement, 1 + shared.len(), cells)?;
        statement.raw_execute()?;
    }
    Ok(())
}

impl ToSql for Cell {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Integer(Some(number)) => ValueRef::Integer(*number),
            Self::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
            Self::Integer(None) | Self::Text(None) => ValueRef::Null,
        }))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}
