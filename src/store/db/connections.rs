//! The pools, a connection taken from one, and giving up on those that have died without a word.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, SqlSafeStr, Transaction};

use crate::model::lock;
use crate::store::{Error, Location, Result};

/// How long a statement runs before PostgreSQL is asked whether it knows of it.
const PATIENCE: Duration = Duration::from_secs(4);

/// The locks need each statement to see the latest commits. The time limit is for when no node is
/// there to end a transaction whose process is frozen.
const POSTGRES_SETTINGS: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5min'; SET jit = off; SET client_min_messages = warning";
/// A writer looks rows up by key. A plan that scans, made while a table was small, would be kept
/// while a large view fills it.
const POSTGRES_WRITER_SETTINGS: &str =
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

pub(in crate::store) type Statement = Query<'static, Any, AnyArguments>;

pub(in crate::store) struct Connections {
    pub location: Location,
    /// What they are called in PostgreSQL.
    pub process: String,
    pools: Mutex<Pools>,
}

#[derive(Clone)]
pub(in crate::store) struct Pools {
    /// Has one connection, for which writers queue in order.
    pub writer: AnyPool,
    readers: AnyPool,
    aside: AnyPool,
    made_at: Instant,
}

impl Pools {
    fn new(location: &Location, process: &str) -> Result<Self> {
        let settings = format!("SET application_name = '{process}'; {POSTGRES_SETTINGS}");
        Ok(Self {
            writer: location.pool(1, format!("{settings}; {POSTGRES_WRITER_SETTINGS}"))?,
            aside: location.pool(3, format!("{settings}; SET synchronous_commit = off"))?,
            readers: location.pool(8, settings)?,
            made_at: Instant::now(),
        })
    }
}

impl Connections {
    pub fn new(location: &Location) -> Result<Arc<Self>> {
        let process = format!("pathbell {:016x}", fastrand::u64(..));
        Ok(Arc::new(Self {
            pools: Mutex::new(Pools::new(location, &process)?),
            location: location.clone(),
            process,
        }))
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self.location, Location::Sqlite(_))
    }

    pub fn pools(&self) -> Pools {
        lock(&self.pools).clone()
    }

    pub async fn reader(self: &Arc<Self>) -> Result<Db> {
        let connection = self.pools().readers.acquire().await?;
        Ok(self.db(Handle::Reader(connection)))
    }

    /// For single statements that must not queue behind readers or writers, and need not be durable.
    pub async fn aside(self: &Arc<Self>) -> Result<Db> {
        let connection = self.pools().aside.acquire().await?;
        Ok(self.db(Handle::Reader(connection)))
    }

    pub async fn begin(self: &Arc<Self>, statement: &str) -> Result<Db> {
        let connection = self.pools().writer.acquire().await?;
        let begin = Transaction::begin(connection, Some(AssertSqlSafe(statement).into_sql_str()));
        Ok(self.db(Handle::Writer(self.watch(begin).await?)))
    }

    /// Leaves all present connections to their fate, which can take the system many minutes to learn.
    pub fn reconnect(&self) {
        if let Ok(pools) = Pools::new(&self.location, &self.process) {
            *lock(&self.pools) = pools;
        }
    }

    /// Any connection of this process that is older than this has been given up.
    pub fn age(&self) -> Duration {
        self.pools().made_at.elapsed()
    }

    pub async fn close(&self) {
        let pools = self.pools();
        for pool in [pools.aside, pools.readers, pools.writer] {
            pool.close().await;
        }
    }

    fn db(self: &Arc<Self>, handle: Handle) -> Db {
        Db {
            handle,
            connections: self.clone(),
        }
    }

    /// Waits for an answer for as long as the server is at work on one. After a failover, or the loss
    /// of its host, none comes, and nothing says so.
    async fn watch<T>(&self, answer: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        if self.is_sqlite() {
            return Ok(answer.await?);
        }
        let mut answer = pin!(answer);
        if let Ok(answer) = tokio::time::timeout(PATIENCE, &mut answer).await {
            return Ok(answer?);
        }
        tokio::select! {
            biased;
            answer = answer => Ok(answer?),
            () = Box::pin(self.until_forgotten()) => {
                self.reconnect();
                Err(Error::Database("the connection has died".to_owned()))
            }
        }
    }

    /// Returns when the server twice in a row has no long statement of this process, or does not say.
    async fn until_forgotten(&self) {
        const LONG_STATEMENTS: &str = "SELECT 1 FROM pg_stat_activity
            WHERE application_name = current_setting('application_name') AND state NOT LIKE 'idle%'
              AND coalesce(query_start < now() - interval '2s', TRUE)";
        let mut misses = 0;
        while misses < 2 {
            let next = tokio::time::Instant::now() + PATIENCE;
            let pool = self.pools().aside;
            let found =
                tokio::time::timeout_at(next, sqlx::query(LONG_STATEMENTS).fetch_optional(&pool));
            misses = if matches!(found.await, Ok(Ok(Some(_)))) {
                0
            } else {
                misses + 1
            };
            tokio::time::sleep_until(next).await;
        }
    }
}

/// A connection to read from.
pub(crate) struct Db {
    handle: Handle,
    connections: Arc<Connections>,
}

type Writing = Transaction<'static, Any>;

enum Handle {
    Reader(PoolConnection<Any>),
    Writer(Writing),
    /// A statement that nobody waits for yet has the transaction. The lock only makes this `Sync`.
    Busy(Mutex<BoxFuture<'static, sqlx::Result<Writing>>>),
    /// That statement failed.
    RolledBack,
}

impl Db {
    pub(in crate::store) fn is_sqlite(&self) -> bool {
        self.connections.is_sqlite()
    }

    pub(in crate::store) async fn fetch(&mut self, statement: Statement) -> Result<Vec<AnyRow>> {
        let (connection, connections) = self.idle().await?;
        connections.watch(statement.fetch_all(connection)).await
    }

    /// Returns how many rows it changed.
    pub(in crate::store) async fn execute(&mut self, statement: Statement) -> Result<u64> {
        let (connection, connections) = self.idle().await?;
        Ok(connections
            .watch(statement.execute(connection))
            .await?
            .rows_affected())
    }

    /// Starts a statement, so that the next can be made ready while the database works. In a
    /// transaction, its failure is that of the next statement or the commit.
    pub(in crate::store) async fn start(&mut self, statement: Statement) -> Result<()> {
        self.idle().await?;
        match std::mem::replace(&mut self.handle, Handle::RolledBack) {
            Handle::Writer(mut writing) => {
                let mut running =
                    async move { statement.execute(&mut *writing).await.map(|_| writing) }.boxed();
                self.handle = match (&mut running).now_or_never() {
                    Some(done) => Handle::Writer(done?),
                    None => Handle::Busy(Mutex::new(running)),
                };
                Ok(())
            }
            other => {
                self.handle = other;
                self.execute(statement).await.map(drop)
            }
        }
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
}
