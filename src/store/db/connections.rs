//! The connection pools, and the detection of connections that have died silently.

use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use sqlx::AnyPool;

use crate::model::lock;
use crate::store::db::secret_key::SecretKey;
use crate::store::{Error, Location, Result};

/// How long a statement may run before PostgreSQL is asked whether it is still executing it.
const LIVENESS_INTERVAL: Duration = Duration::from_secs(4);

/// Locking relies on each statement seeing the latest commits. The timeout ends the transaction of a
/// frozen process when no other node is there to do so.
const POSTGRES_SETTINGS: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5min'; SET jit = off; SET client_min_messages = warning";
/// A writer looks rows up by key. A plan that scans, made while a table was small, would be kept
/// while a large view fills it.
const POSTGRES_WRITER_SETTINGS: &str =
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

pub(in crate::store) struct Connections {
    pub location: Location,
    /// The connections' `application_name` in PostgreSQL.
    pub process: String,
    /// Set once the store is unlocked, if its secrets are encrypted.
    pub secret_key: OnceLock<SecretKey>,
    pools: Mutex<Pools>,
}

#[derive(Clone)]
pub(in crate::store) struct Pools {
    /// Has one connection, for which writers queue in order.
    pub writer: AnyPool,
    pub readers: AnyPool,
    /// For single statements that must not queue behind readers or writers, and need not be durable.
    pub priority: AnyPool,
    made_at: Instant,
}

const SQLITE_WRITER_CACHE: &str = "PRAGMA cache_size = -32768";
/// Small, because a pass over all things fills each reader's, and every commit empties it again.
const SQLITE_READER_CACHE: &str = "PRAGMA cache_size = -2048";

impl Pools {
    fn new(location: &Location, process: &str) -> Result<Self> {
        let settings = format!("SET application_name = '{process}'; {POSTGRES_SETTINGS}");
        Ok(Self {
            writer: location.pool(
                1,
                SQLITE_WRITER_CACHE,
                format!("{settings}; {POSTGRES_WRITER_SETTINGS}"),
            )?,
            priority: location.pool(
                3,
                SQLITE_READER_CACHE,
                format!("{settings}; SET synchronous_commit = off"),
            )?,
            readers: location.pool(8, SQLITE_READER_CACHE, settings)?,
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
            secret_key: OnceLock::new(),
        }))
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self.location, Location::Sqlite(_))
    }

    pub fn pools(&self) -> Pools {
        lock(&self.pools).clone()
    }

    /// Abandons all connections for new pools. The OS can take many minutes to notice a dead one.
    pub fn reconnect(&self) {
        if let Ok(pools) = Pools::new(&self.location, &self.process) {
            *lock(&self.pools) = pools;
        }
    }

    /// The age of the pools. Any older connection of this process has been abandoned.
    pub fn age(&self) -> Duration {
        self.pools().made_at.elapsed()
    }

    pub async fn close(&self) {
        let pools = self.pools();
        for pool in [pools.priority, pools.readers, pools.writer] {
            pool.close().await;
        }
    }

    /// Awaits a statement for as long as the server is executing it. After a failover or the loss of
    /// the server's host, neither a response nor an error would ever arrive.
    pub async fn watch<T>(&self, answer: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        if self.is_sqlite() {
            return Ok(answer.await?);
        }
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
            let pool = self.pools().priority;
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
