//! Moving an installation from SQLite to PostgreSQL.
//!
//! One snapshot of the file is read, and never written. One transaction of the server takes all
//! rows, reads them back, and commits only if they are the same.

mod catalog;
mod rows;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::path::Path;

use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, SqliteConnection};
use url::Url;

use super::{Error, Location, Purpose, Result, Store};
use crate::net::PostgresProxy;
use catalog::Table;

const VERSION: &str = "SELECT max(version) FROM _sqlx_migrations";

/// Lifts the server's timeouts, which are meant for shorter work.
const TIMEOUTS: &str = "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = 0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Copying,
    Verifying,
}

/// Progress: `rows` more rows of a table have passed a stage.
pub(crate) struct Step<'a> {
    pub stage: Stage,
    pub table: &'a str,
    pub rows: u64,
}

#[derive(Debug)]
pub(crate) struct Moved {
    pub tables: usize,
    /// Texts in which NUL, which PostgreSQL can't hold, became U+FFFD.
    pub sanitized_texts: u64,
    /// Tables that something else has added to the file.
    pub skipped_tables: Vec<String>,
}

/// A move that is ready to run. No service can start on the file until it is dropped.
pub(crate) struct Transfer {
    source: SqliteConnection,
    target: PgConnection,
    destination: Location,
    tables: Vec<Table>,
    skipped_tables: Vec<String>,
    _claim: Option<File>,
}

impl Transfer {
    /// Checks both ends, and gives the target empty tables if it has none.
    pub async fn prepare(file: &Path, url: &Url) -> Result<Self> {
        let origin = Location::Sqlite(file.to_owned());
        let destination = Location::Postgres(url.clone());
        if !file.is_file() {
            return Err(origin.unusable("there is no such file"));
        }
        let claim = origin.claim()?;
        let (mut source, version) = open_source(file)
            .await
            .map_err(|error| origin.in_error(error))?;
        let mut target = open_target(url)
            .await
            .map_err(|error| destination.in_error(error))?;
        let current: i64 = sqlx::query_scalar(VERSION).fetch_one(&mut target).await?;
        if version != current {
            let advice = match version < current {
                true => "an older Pathbell has written it; serve it once with this one",
                false => "a newer Pathbell has written it; upgrade this one",
            };
            return Err(origin.unusable(advice));
        }
        let (tables, skipped_tables) = catalog::read(&mut source, &mut target)
            .await
            .map_err(|error| origin.in_error(error))?;
        Ok(Self {
            source,
            target,
            destination,
            tables,
            skipped_tables,
            _claim: claim,
        })
    }

    /// The total number of rows. Each passes both stages.
    pub fn rows(&self) -> u64 {
        self.tables.iter().map(|table| table.rows).sum()
    }

    pub async fn run(mut self, mut on_step: impl FnMut(Step)) -> Result<Moved> {
        let sanitized_texts = self
            .fill_target(&mut on_step)
            .await
            .map_err(|error| self.destination.in_error(error))?;
        // The move is committed, so errors in closing don't matter.
        self.source.close().await.ok();
        self.target.close().await.ok();
        Ok(Moved {
            tables: self.tables.len(),
            sanitized_texts,
            skipped_tables: self.skipped_tables,
        })
    }

    /// Returns how many texts were mended.
    async fn fill_target(&mut self, on_step: &mut impl FnMut(Step)) -> Result<u64> {
        let all = catalog::list(self.tables.iter().map(|table| &table.name));
        let mut tx = self.target.begin().await?;
        execute(&mut tx, format!("{TIMEOUTS}; LOCK TABLE {all}")).await?;
        require_unused(&mut tx).await?;
        execute(&mut tx, format!("TRUNCATE {all}")).await?;

        let mut advance = |stage, table: &Table, rows| {
            let table = &table.name;
            on_step(Step { stage, table, rows });
        };
        let (mut digests, mut sanitized_texts) = (Vec::new(), 0);
        for table in &self.tables {
            let on_rows = |rows| advance(Stage::Copying, table, rows);
            let copied = rows::copy(table, &mut self.source, &mut tx, on_rows).await?;
            digests.push(copied.digest);
            sanitized_texts += copied.sanitized_texts;
        }
        for (table, sent) in self.tables.iter().zip(digests) {
            let on_rows = |rows| advance(Stage::Verifying, table, rows);
            let arrived = rows::digest(table, &mut tx, on_rows).await?;
            if arrived != sent || arrived.rows != table.rows {
                return Err(Error::Database(format!(
                    "the {} rows that arrived in the table {} differ from the file's {}",
                    arrived.rows, table.name, table.rows
                )));
            }
        }
        // Without statistics, the first queries would be planned for empty tables.
        execute(&mut tx, format!("ANALYZE {all}")).await?;
        tx.commit().await?;
        Ok(sanitized_texts)
    }
}

/// Begins the snapshot, and returns the version of its schema.
async fn open_source(file: &Path) -> Result<(SqliteConnection, i64)> {
    let options = SqliteConnectOptions::new().filename(file).read_only(true);
    let mut source = options.disable_statement_logging().connect().await?;
    sqlx::raw_sql("BEGIN").execute(&mut source).await?;
    let is_ours = "SELECT count(*) = 2 FROM sqlite_schema
                   WHERE name IN ('installation', '_sqlx_migrations')";
    if !sqlx::query_scalar(is_ours).fetch_one(&mut source).await? {
        return Err(Error::Database("it holds no installation".into()));
    }
    let version = sqlx::query_scalar(VERSION).fetch_one(&mut source).await?;
    Ok((source, version))
}

async fn open_target(url: &Url) -> Result<PgConnection> {
    let proxy = PostgresProxy::in_utc(url)?;
    let options = PgConnectOptions::from_url(proxy.url())?.disable_statement_logging();
    let mut target = options.connect().await?;
    // Check first: opening the store would upgrade the tables of an unrelated installation.
    let has_tables = "SELECT to_regclass('installation') IS NOT NULL";
    if sqlx::query_scalar(has_tables)
        .fetch_one(&mut target)
        .await?
    {
        require_unused(&mut target).await?;
        require_stopped(&mut target).await?;
    }
    let store = Store::open(&Location::Postgres(url.clone())).await?;
    store.close().await;
    Ok(target)
}

/// A service that was only started has stored its sources and a link for the first admin. That
/// may be replaced; whatever a person has made may not.
async fn require_unused(target: &mut PgConnection) -> Result<()> {
    let is_used = "SELECT EXISTS (SELECT FROM owners) OR EXISTS (SELECT FROM saved_sources)
                   OR EXISTS (SELECT FROM tokens WHERE purpose <> $1)";
    let is_used = sqlx::query_scalar(is_used).bind(Purpose::Setup.into_str());
    if is_used.fetch_one(target).await? {
        let advice = "it holds an installation already; name an empty database";
        return Err(Error::Database(advice.into()));
    }
    Ok(())
}

/// A running service would go on with the ID prefix and link key that the move replaces.
async fn require_stopped(target: &mut PgConnection) -> Result<()> {
    let is_served = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
                     AND application_name ~ '^pathbell [0-9a-f]+$')";
    if sqlx::query_scalar(is_served).fetch_one(target).await? {
        let advice = "a Pathbell is connected to it; stop that one";
        return Err(Error::Database(advice.into()));
    }
    Ok(())
}

/// The SQL has nothing but our own text and quoted names.
async fn execute(target: &mut PgConnection, sql: String) -> Result<()> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(target).await?;
    Ok(())
}
