//! The pools and the connections of either database, behind one interface.
//!
//! The functions return boxed futures. As `async fn`, both drivers' code would be compiled again for
//! each of their callers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sqlx::Connection as _;
use sqlx::migrate::MigrateError;

use super::{postgres, sqlite};
use crate::store::db::columns::Cell;
use crate::store::db::migrations::{NEWER, migrator};
use crate::store::db::pool::PoolKind;
use crate::store::db::rows::Rows;
use crate::store::db::secret_key::SecretKey;
use crate::store::{Location, Result};

pub(in crate::store) struct Connections {
    pub location: Location,
    /// The connections' `application_name` in PostgreSQL.
    pub process: String,
    /// Set once the store is unlocked, if its secrets are encrypted.
    pub secret_key: OnceLock<SecretKey>,
    pools: Pools,
}

enum Pools {
    /// One for each [`PoolKind`].
    Sqlite([Arc<sqlite::Pool>; 3]),
    Postgres(Arc<postgres::Pools>),
}

impl Connections {
    pub fn new(location: &Location) -> Result<Arc<Self>> {
        let process = format!("pathbell {:016x}", fastrand::u64(..));
        let pools = match location {
            Location::Sqlite(path) => {
                let path = location.absolute(path)?;
                Pools::Sqlite(PoolKind::ALL.map(|one| sqlite::Pool::new(path.clone(), one)))
            }
            Location::Postgres(url) => Pools::Postgres(postgres::Pools::new(url, &process)?),
        };
        Ok(Arc::new(Self {
            location: location.clone(),
            process,
            secret_key: OnceLock::new(),
            pools,
        }))
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self.pools, Pools::Sqlite(_))
    }

    /// Creates or upgrades the tables.
    pub async fn migrate(&self) -> Result<()> {
        let migrator = migrator(self.is_sqlite());
        let migrated = match &self.pools {
            Pools::Sqlite(pools) => {
                let mut connection = pools[PoolKind::Write as usize].connect_migrator().await?;
                let migrated = migrator.run(&mut connection).await;
                connection.close().await?;
                migrated
            }
            Pools::Postgres(pools) => migrator.run(&pools.pool(PoolKind::Write)).await,
        };
        migrated.map_err(|error| match error {
            MigrateError::VersionMissing(_) => self.location.unusable(NEWER),
            _ => self.location.unusable(error),
        })
    }

    pub(super) fn acquire(&self, kind: PoolKind) -> BoxFuture<'_, Result<Connection>> {
        Box::pin(async move {
            Ok(match &self.pools {
                Pools::Sqlite(pools) => Connection::Sqlite(pools[kind as usize].acquire().await?),
                Pools::Postgres(pools) => Connection::Postgres(pools.acquire(kind).await?),
            })
        })
    }

    /// Abandons all connections to a server, for when it has stopped answering on them.
    pub fn reconnect(&self) {
        if let Pools::Postgres(pools) = &self.pools {
            pools.reconnect();
        }
    }

    /// The age of the pools. Any older connection of this process has been abandoned.
    pub fn age(&self) -> Duration {
        match &self.pools {
            Pools::Sqlite(_) => Duration::ZERO,
            Pools::Postgres(pools) => pools.age(),
        }
    }

    pub async fn close(&self) {
        for kind in PoolKind::ALL {
            match &self.pools {
                Pools::Sqlite(pools) => pools[kind as usize].close().await,
                Pools::Postgres(pools) => pools.pool(kind).close().await,
            }
        }
    }
}

pub(super) enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Connection),
}

impl Connection {
    /// `on_postgres` begins the transaction there, and may go on to take locks.
    pub fn begin<'a>(&'a mut self, on_postgres: &'a str) -> BoxFuture<'a, Result<()>> {
        match self {
            Self::Sqlite(own) => own.begin().boxed(),
            Self::Postgres(own) => own.begin(on_postgres).boxed(),
        }
    }

    pub fn commit(&mut self) -> BoxFuture<'_, Result<()>> {
        match self {
            Self::Sqlite(own) => async { own.execute("COMMIT", &[]).map(drop) }.boxed(),
            Self::Postgres(own) => own.commit().boxed(),
        }
    }

    /// PostgreSQL's server writes its WAL in the background by itself.
    pub fn sync_early(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(own) => own.sync_early(),
            Self::Postgres(_) => Ok(()),
        }
    }

    pub fn fetch<'a>(&'a mut self, sql: &'a str, cells: &'a [Cell]) -> BoxFuture<'a, Result<Rows>> {
        match self {
            Self::Sqlite(own) => own.fetch(sql, cells).boxed(),
            Self::Postgres(own) => own.fetch(sql, cells).boxed(),
        }
    }

    /// Returns how many rows it changed.
    pub fn execute<'a>(
        &'a mut self,
        sql: &'a str,
        cells: &'a [Cell],
    ) -> BoxFuture<'a, Result<u64>> {
        match self {
            Self::Sqlite(own) => async { own.execute(sql, cells) }.boxed(),
            Self::Postgres(own) => own.execute(sql, cells).boxed(),
        }
    }

    /// `cells` has the rows one after another.
    pub fn execute_for_rows<'a>(
        &'a mut self,
        sql: &'a str,
        width: usize,
        cells: &'a [Cell],
    ) -> BoxFuture<'a, Result<()>> {
        match self {
            Self::Sqlite(own) => async move { own.execute_for_rows(sql, width, cells) }.boxed(),
            Self::Postgres(own) => own.execute_for_rows(sql, width, cells).boxed(),
        }
    }
}
