//! Finding, opening and migrating the database.

use std::fmt;
use std::fs::{File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyPool, AssertSqlSafe, ConnectOptions, Connection, Executor, SqlSafeStr};
use url::{Position, Url};

use crate::model::{Id, IdPrefix, Time};
use crate::net::database_url;
use crate::store::db::columns::record;
use crate::store::db::connections::Connections;
use crate::store::{Db, Error, Result, Shared, Signals, Store};

/// A released one never changes: its checksum is stored.
const MIGRATIONS: &[(&str, &str)] = &[
    (
        "schema",
        include_str!("../../../migrations/0001_schema.sql"),
    ),
    (
        "outbox",
        include_str!("../../../migrations/0002_outbox.sql"),
    ),
    ("names", include_str!("../../../migrations/0003_names.sql")),
];

const NEWER: &str = "a newer Pathbell has written it; upgrade this one";

/// `temp_store` keeps the undo journal of each long statement out of a file.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY";

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Location {
    /// Reads the `database` setting. A relative path starts at `folder`.
    pub fn parse(text: &str, folder: &Path) -> std::result::Result<Self, String> {
        if let Some(path) = text.strip_prefix("sqlite:") {
            return match path.strip_prefix("//").unwrap_or(path) {
                "" | ":memory:" => Err("name a file, as in sqlite:pathbell.db".into()),
                path if path.contains('?') => Err("sqlite:FILE takes no parameters".into()),
                path => Ok(Self::Sqlite(folder.join(path))),
            };
        }
        match text.split_once(':') {
            Some(("postgres" | "postgresql", _)) => database_url(text).map(Self::Postgres),
            _ => Err("write sqlite:FILE or postgres://USER:PASSWORD@HOST/DATABASE".into()),
        }
    }

    /// Claims a SQLite file for one service, until the file returned is closed or the process dies.
    pub fn claim(&self) -> Result<Option<File>> {
        let Self::Sqlite(path) = self else {
            return Ok(None);
        };
        let failed = |error| self.unusable(error);
        create_if_missing(path).map_err(failed)?;
        // A lock on the database itself would interfere with SQLite's own.
        let path = path
            .canonicalize()
            .map_err(failed)?
            .with_added_extension("lock");
        let lock = private_file(&path).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::Error(error)) => Err(failed(error)),
            Err(TryLockError::WouldBlock) => Err(self
                .unusable("another Pathbell is serving it, and only one may; stop that one first")),
        }
    }

    /// Whether the database is there, found without changing it. It is an error if it can't be
    /// created, or is a newer version's.
    pub async fn probe(&self) -> Result<bool> {
        sqlx::any::install_default_drivers();
        let (url, is_migrated) = match self {
            Self::Sqlite(path) if path.exists() => (
                self.file_url(path)?,
                "SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'",
            ),
            Self::Sqlite(path) if path.parent().is_some_and(Path::is_dir) => return Ok(false),
            Self::Sqlite(_) => return Err(self.unusable("its folder does not exist")),
            Self::Postgres(url) => (
                url.clone(),
                "SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL",
            ),
        };
        let mut connection = AnyConnectOptions::from_url(&url)?.connect().await?;
        let newer = sqlx::query("SELECT 1 FROM _sqlx_migrations WHERE version > $1")
            .bind(MIGRATIONS.len() as i64);
        let is_newer = connection.fetch_optional(is_migrated).await?.is_some()
            && connection.fetch_optional(newer).await?.is_some();
        connection.close().await?;
        match is_newer {
            true => Err(self.unusable(NEWER)),
            false => Ok(true),
        }
    }

    fn file_url(&self, path: &Path) -> Result<Url> {
        let path = std::path::absolute(path).map_err(|error| self.unusable(error))?;
        Ok(SqliteConnectOptions::new().filename(path).to_url_lossy())
    }

    fn unusable(&self, cause: impl fmt::Display) -> Error {
        Error::Unusable(format!("database {self}: {cause}"))
    }

    /// `on_postgres` is SQL for each new connection.
    pub(in crate::store) fn pool(&self, connections: u32, on_postgres: String) -> Result<AnyPool> {
        let pool = AnyPoolOptions::new().max_connections(connections);
        let (pool, url) = match self {
            Self::Sqlite(path) => {
                let pool = pool
                    .test_before_acquire(false)
                    .after_connect(|connection, _| {
                        Box::pin(async move { connection.execute(SQLITE_SETTINGS).await.map(drop) })
                    });
                (pool, self.file_url(path)?)
            }
            Self::Postgres(url) => {
                let pool = pool.after_connect(move |connection, _| {
                    let settings = AssertSqlSafe(on_postgres.clone());
                    Box::pin(async move { connection.execute(settings).await.map(drop) })
                });
                (pool, url.clone())
            }
        };
        let options = AnyConnectOptions::from_url(&url)?.disable_statement_logging();
        Ok(pool
            .acquire_timeout(Duration::from_secs(20))
            .connect_lazy_with(options))
    }
}

/// Leaves out the password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url) => {
                let host = &url[Position::BeforeHost..Position::AfterPath];
                write!(f, "postgres://{host}")
            }
        }
    }
}

/// Opens a file; a new one is for its owner alone, since the database holds channels' secrets.
fn private_file(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

/// Leaves an existing file alone: closing any handle of it would drop this process's SQLite locks.
fn create_if_missing(path: &Path) -> std::io::Result<()> {
    if !path.exists() {
        private_file(path)?;
    }
    Ok(())
}

struct Installation {
    id_prefix: String,
    link_key: String,
}

record!(Installation {
    id_prefix,
    link_key
});

impl Store {
    /// Opens the database, and creates or upgrades its tables.
    pub async fn open(location: &Location) -> Result<Self> {
        Self::connect(location).await.map_err(|error| match error {
            Error::Unusable(_) => error,
            _ => location.unusable(error),
        })
    }

    async fn connect(location: &Location) -> Result<Self> {
        // A pool would try until its time is up, and then not say why.
        location.probe().await?;
        if let Location::Sqlite(path) = location {
            create_if_missing(path).map_err(|error| location.unusable(error))?;
        }
        let connections = Connections::new(location)?;
        migrator(location)
            .run(&connections.pools().writer)
            .await
            .map_err(|error| match error {
                MigrateError::VersionMissing(_) => location.unusable(NEWER),
                _ => location.unusable(error),
            })?;
        let installation = connections.reader().await?.installation().await?;
        Ok(Self(
            Arc::new(Shared {
                connections,
                posting: Default::default(),
                id_prefix: IdPrefix(installation.id_prefix),
                link_key: installation.link_key,
                signals: Signals::default(),
            }),
            None,
        ))
    }
}

impl Db {
    async fn installation(&mut self) -> Result<Installation> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| Error::Unusable(error.to_string()))?;
        let prefix: String = std::iter::repeat_with(|| fastrand::digit(36))
            .take(6)
            .collect();
        self.run(
            // A conflict would wait for whoever has the row, which may be a node that is lost.
            "INSERT INTO installation (id, id_prefix, link_key, next_id)
             SELECT 1, $1, $2, 1 WHERE NOT EXISTS (SELECT 1 FROM installation)
             ON CONFLICT DO NOTHING",
            &[&prefix, &BASE64_URL_SAFE_NO_PAD.encode(key)],
        )
        .await?;
        self.run(
            "UPDATE installation SET next_id = $1, is_backup = 0 WHERE is_backup = 1 AND next_id < $1",
            &[&Id::above_all_before(Time::now())],
        )
        .await?;
        self.one("SELECT id_prefix, link_key FROM installation", &[])
            .await
    }
}

fn migrator(location: &Location) -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        // A checkout with CRLF must give the same checksum.
        let sql = sql.replace('\r', "");
        let sql = match location {
            // Only a key declared INTEGER is the row's own ID, and so needs no index.
            Location::Sqlite(_) => sql.replace("BIGINT", "INTEGER"),
            Location::Postgres(_) => sql,
        };
        let sql = AssertSqlSafe(sql).into_sql_str();
        Migration::new(version, (*name).into(), MigrationType::Simple, sql, false)
    });
    Migrator::with_migrations(migrations.collect())
}
