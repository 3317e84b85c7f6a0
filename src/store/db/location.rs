//! Where the database is, and what can be done to it without opening a store.

use std::fmt;
use std::fs::{File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};

use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{ConnectOptions, Connection, Database, Executor, FromRow, Postgres, Sqlite};
use tempfile::NamedTempFile;
use url::{Position, Url};

use crate::net::{PostgresProxy, database_url};
use crate::store::db::migrations::{MIGRATIONS, NEWER};
use crate::store::{Error, Result};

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

    /// Locks a SQLite file for one service, until the returned file is closed or the process ends.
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

    /// Whether the database exists, without changing it. Fails if it can't be created, or if a newer
    /// version has written it.
    pub async fn probe(&self) -> Result<bool> {
        const VERSION: &str = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
        if let Self::Sqlite(path) = self
            && !path.exists()
        {
            return match path.parent().is_some_and(Path::is_dir) {
                true => Ok(false),
                false => Err(self.unusable("its folder does not exist")),
            };
        }
        let version: Option<i64> = self.value_if_migrated(VERSION).await?;
        match version > Some(MIGRATIONS.len() as i64) {
            true => Err(self.unusable(NEWER)),
            false => Ok(true),
        }
    }

    /// A query's first value, over a connection of its own. `None` for a database without tables.
    pub(in crate::store) async fn value_if_migrated<T>(
        &self,
        sql: &'static str,
    ) -> Result<Option<T>>
    where
        (T,): for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow>,
    {
        match self {
            Self::Sqlite(path) => {
                let options = SqliteConnectOptions::new().filename(self.absolute(path)?);
                let is_migrated = "SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'";
                first_value_if::<Sqlite, T>(options.connect().await?, is_migrated, sql).await
            }
            Self::Postgres(url) => {
                let proxy = PostgresProxy::in_utc(url)?;
                let options = PgConnectOptions::from_url(proxy.url())?;
                let is_migrated = "SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL";
                first_value_if::<Postgres, T>(options.connect().await?, is_migrated, sql).await
            }
        }
    }

    /// Writes the copy beside `target` and renames it, so that `target` is never half a backup. The
    /// database is not upgraded, as the copy may be the way back to an older version.
    pub async fn back_up(&self, target: &Path) -> Result<()> {
        let Self::Sqlite(original) = self else {
            let advice = "this copies SQLite databases; back PostgreSQL up with its own pg_dump";
            return Err(Error::Unusable(advice.into()));
        };
        let failed = |cause: String| Error::Unusable(format!("{}: {cause}", target.display()));
        if target.exists() {
            return Err(failed("it exists already; name a new file".into()));
        }
        let folder = target.parent().unwrap_or(target);
        if !folder.join(".").is_dir() {
            return Err(failed("its folder does not exist".into()));
        }
        let draft = NamedTempFile::with_suffix_in(".partial", folder)
            .map_err(|error| failed(error.kind().to_string()))?;
        let copied = copy_sqlite(original, draft.path()).await;
        copied.map_err(|error| failed(error.to_string()))?;
        let renamed = draft.persist(target);
        renamed.map(drop).map_err(|error| failed(error.to_string()))
    }

    /// SQLite would take a relative path that begins with `file:` for a URI.
    pub(super) fn absolute(&self, path: &Path) -> Result<PathBuf> {
        std::path::absolute(path).map_err(|error| self.unusable(error))
    }

    /// Names this database in an error that does not name one yet.
    pub(in crate::store) fn in_error(&self, error: Error) -> Error {
        match error {
            Error::Unusable(_) => error,
            _ => self.unusable(error),
        }
    }

    pub(in crate::store) fn unusable(&self, cause: impl fmt::Display) -> Error {
        Error::Unusable(format!("database {self}: {cause}"))
    }
}

/// The first value of `sql`, if the query `condition` gives a row.
async fn first_value_if<D: Database, T>(
    mut connection: D::Connection,
    condition: &'static str,
    sql: &'static str,
) -> Result<Option<T>>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    (T,): for<'r> FromRow<'r, D::Row>,
{
    let row = match connection.fetch_optional(condition).await? {
        Some(_) => connection.fetch_optional(sql).await?,
        None => None,
    };
    connection.close().await?;
    let values = row.as_ref().map(<(T,)>::from_row).transpose()?;
    Ok(values.map(|(value,)| value))
}

/// Omits the password.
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
pub(in crate::store) fn create_if_missing(path: &Path) -> std::io::Result<()> {
    if !path.exists() {
        private_file(path)?;
    }
    Ok(())
}

/// Marks the copy as a backup, so that its IDs skip ahead when it is restored.
async fn copy_sqlite(from: &Path, to: &Path) -> sqlx::Result<()> {
    let mut original = SqliteConnectOptions::new().filename(from).connect().await?;
    sqlx::query("VACUUM INTO $1")
        .bind(to.to_string_lossy())
        .execute(&mut original)
        .await?;
    original.close().await?;
    let mut copy = SqliteConnectOptions::new().filename(to).connect().await?;
    sqlx::query("UPDATE installation SET is_backup = 1")
        .execute(&mut copy)
        .await?;
    copy.close().await
}
