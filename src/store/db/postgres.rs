//! Connections to PostgreSQL, and the detection of connections that have died silently.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Executor, PgConnection, PgPool, Postgres, Row,
    SqlSafeStr, TypeInfo,
};
use url::Url;

use crate::model::lock;
use crate::net::PostgresProxy;
use crate::store::db::columns::{Cell, Value};
use crate::store::db::pool::{ACQUIRE_TIMEOUT, PoolKind};
use crate::store::db::rows::Rows;
use crate::store::db::sql::ALL_ROWS;
use crate::store::{Error, Result};

/// How long a statement may run before PostgreSQL is asked whether it is still executing it.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(4);
/// This many events of the largest size fit in one array, which PostgreSQL limits to 1 GB.
const ROWS_PER_ARRAY: usize = 250;

/// Locking relies on each statement seeing the latest commits. The timeout ends the transaction of a
/// frozen process when no other node is there to do so.
const SETTINGS: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5min'; SET jit = off; SET client_min_messages = warning";
/// A writer looks rows up by key. A plan that scans, made while a table was small, would be kept
/// while a large view fills it.
const WRITER_SETTINGS: &str =
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

type Statement = Query<'static, Postgres, PgArguments>;
type Transaction = sqlx::Transaction<'static, Postgres>;

/// A pool for each [`PoolKind`].
pub(super) struct Pools {
    url: Url,
    application_name: String,
    /// With the time at which they were made.
    pools: Mutex<([PgPool; 3], Instant)>,
}

impl Pools {
    pub fn new(url: &Url, application_name: &str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            pools: Mutex::new((new_pools(url, application_name)?, Instant::now())),
            url: url.clone(),
            application_name: application_name.to_owned(),
        }))
    }

    pub fn pool(&self, kind: PoolKind) -> PgPool {
        lock(&self.pools).0[kind as usize].clone()
    }

    pub async fn acquire(self: &Arc<Self>, kind: PoolKind) -> Result<Connection> {
        Ok(Connection {
            state: State::Autocommit(self.pool(kind).acquire().await?),
            pools: self.clone(),
        })
    }

    /// Abandons all connections for new pools. The OS can take many minutes to notice a dead one.
    pub fn reconnect(&self) {
        if let Ok(pools) = new_pools(&self.url, &self.application_name) {
            *lock(&self.pools) = (pools, Instant::now());
        }
    }

    /// The age of the pools. Any older connection of this process has been abandoned.
    pub fn age(&self) -> Duration {
        lock(&self.pools).1.elapsed()
    }

    /// Awaits a statement for as long as the server is executing it. After a failover or the loss of
    /// the server's host, neither a response nor an error would ever arrive.
    async fn watch<T>(&self, answer: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let mut answer = pin!(answer);
        if let Ok(answer) = tokio::time::timeout(LIVENESS_INTERVAL, &mut answer).await {
            return Ok(answer?);
        }
        tokio::select! {
            biased;
            answer = answer => Ok(answer?),
            () = Box::pin(self.until_connection_lost()) => {
                self.reconnect();
                Err(Error::Database("the connection has died".to_owned()))
            }
        }
    }

    /// Returns once two checks in a row fail, or find no long-running statement of this process.
    async fn until_connection_lost(&self) {
        const LONG_STATEMENTS: &str = "SELECT 1 FROM pg_stat_activity
            WHERE application_name = current_setting('application_name') AND state NOT LIKE 'idle%'
              AND coalesce(query_start < now() - interval '2s', TRUE)";
        let mut misses = 0;
        while misses < 2 {
            let next = tokio::time::Instant::now() + LIVENESS_INTERVAL;
            let pool = self.pool(PoolKind::Priority);
            let found =
                tokio::time::timeout_at(next, sqlx::query(LONG_STATEMENTS).fetch_optional(&pool));
            misses = match found.await {
                Ok(Ok(Some(_))) => 0,
                _ => misses + 1,
            };
            tokio::time::sleep_until(next).await;
        }
    }
}

fn new_pools(url: &Url, application_name: &str) -> Result<[PgPool; 3]> {
    let proxy = Arc::new(PostgresProxy::in_utc(url)?);
    let options = PgConnectOptions::from_url(proxy.url())?.disable_statement_logging();
    Ok(PoolKind::ALL.map(|kind| {
        let own_settings = match kind {
            PoolKind::Read => "",
            PoolKind::Priority => "SET synchronous_commit = off",
            PoolKind::Write => WRITER_SETTINGS,
        };
        let settings =
            format!("SET application_name = '{application_name}'; {SETTINGS}; {own_settings}");
        let proxy = proxy.clone();
        PgPoolOptions::new()
            .max_connections(kind.pool_size())
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .after_connect(move |connection, _| {
                // The pool owns this closure, which keeps the proxy open for it.
                let _proxy = &proxy;
                let settings = AssertSqlSafe(settings.clone());
                Box::pin(async move { connection.execute(settings).await.map(drop) })
            })
            .connect_lazy_with(options.clone())
    }))
}

pub(super) struct Connection {
    state: State,
    pools: Arc<Pools>,
}

enum State {
    Autocommit(PoolConnection<Postgres>),
    InTransaction(Transaction),
    /// A statement started in the background owns the transaction. The mutex only makes this `Sync`.
    Busy(Mutex<BoxFuture<'static, sqlx::Result<Transaction>>>),
    /// The transaction has been committed, or has failed.
    Ended,
}

impl Connection {
    /// `sql` begins the transaction, and may go on to take locks.
    pub async fn begin(&mut self, sql: &str) -> Result<()> {
        let State::Autocommit(connection) = std::mem::replace(&mut self.state, State::Ended) else {
            return Err(Error::Database(
                "a transaction has begun already".to_owned(),
            ));
        };
        let begin = Transaction::begin(connection, Some(AssertSqlSafe(sql).into_sql_str()));
        self.state = State::InTransaction(self.pools.watch(begin).await?);
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.finish_pending().await?;
        match std::mem::replace(&mut self.state, State::Ended) {
            State::InTransaction(transaction) => self.pools.watch(transaction.commit()).await,
            _ => Err(no_transaction()),
        }
    }

    pub async fn fetch(&mut self, sql: &str, cells: &[Cell]) -> Result<Rows> {
        let (connection, pools) = self.finish_pending().await?;
        let fetched = (pools.watch(statement(sql, cells).fetch_all(connection))).await?;
        let columns = fetched.first().map_or(&[][..], PgRow::columns);
        let mut rows = Rows::with_columns(columns.iter().map(Column::name));
        for row in &fetched {
            for column in columns {
                let at = column.ordinal();
                rows.push(match column.type_info().name() {
                    "INT8" | "INT4" | "INT2" => (row.try_get_unchecked::<Option<i64>, _>(at)?)
                        .map_or(Value::Null, Value::Integer),
                    "TEXT" | "VARCHAR" | "NAME" => (row
                        .try_get_unchecked::<Option<&str>, _>(at)?)
                    .map_or(Value::Null, Value::Text),
                    _ => Value::Unsupported,
                });
            }
        }
        Ok(rows)
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, sql: &str, cells: &[Cell]) -> Result<u64> {
        let (connection, pools) = self.finish_pending().await?;
        let done = pools.watch(statement(sql, cells).execute(connection));
        Ok(done.await?.rows_affected())
    }

    /// Runs a statement that contains [`ALL_ROWS`] over rows of `width` cells each. Each column is bound
    /// as an array, so that one plan serves any number of rows.
    pub async fn execute_for_rows(
        &mut self,
        sql: &str,
        width: usize,
        cells: &[Cell],
    ) -> Result<()> {
        let columns = (1..=width).map(|number| format!("unnest(${number}) AS column{number}"));
        let rows = format!("SELECT {}", Vec::from_iter(columns).join(", "));
        let sql = sql.replace(ALL_ROWS, &rows);
        for chunk in cells.chunks(width * ROWS_PER_ARRAY) {
            let mut statement = statement(&sql, &[]);
            for (at, first) in chunk[..width].iter().enumerate() {
                let column = chunk[at..].iter().step_by(width);
                statement = match first {
                    Cell::Integer(_) => statement.bind(Vec::from_iter(column.map(Cell::integer))),
                    Cell::Text(_) => statement.bind(Vec::from_iter(column.map(Cell::text))),
                };
            }
            self.start(statement).await?;
        }
        Ok(())
    }

    /// Starts a statement of the transaction without awaiting it, so that the next can be built
    /// meanwhile. Its error is returned by the next statement or the commit.
    async fn start(&mut self, statement: Statement) -> Result<()> {
        self.finish_pending().await?;
        let State::InTransaction(mut transaction) =
            std::mem::replace(&mut self.state, State::Ended)
        else {
            return Err(no_transaction());
        };
        let mut running = Box::pin(async move {
            let done = statement.execute(&mut *transaction).await;
            done.map(|_| transaction)
        });
        self.state = match (&mut running).now_or_never() {
            Some(done) => State::InTransaction(done?),
            None => State::Busy(Mutex::new(running)),
        };
        Ok(())
    }

    /// Waits for any statement that runs in the background.
    async fn finish_pending(&mut self) -> Result<(&mut PgConnection, &Pools)> {
        if let State::Busy(running) = &mut self.state {
            let running = running.get_mut().unwrap_or_else(PoisonError::into_inner);
            let done = self.pools.watch(running).await;
            self.state = State::Ended;
            self.state = State::InTransaction(done?);
        }
        match &mut self.state {
            State::Autocommit(connection) => Ok((connection, &self.pools)),
            State::InTransaction(transaction) => Ok((transaction, &self.pools)),
            _ => Err(Error::Database("the transaction has failed".to_owned())),
        }
    }
}

fn no_transaction() -> Error {
    Error::Database("no transaction has begun".to_owned())
}

/// The SQL is the store's own text; values only ever come as cells.
fn statement(sql: &str, cells: &[Cell]) -> Statement {
    let query = sqlx::query(AssertSqlSafe(sql));
    cells.iter().fold(query, |query, cell| match cell {
        Cell::Integer(number) => query.bind(number),
        Cell::Text(_) => query.bind(cell.text()),
    })
}
