//! A consistent copy of a SQLite database that is in use.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tempfile::NamedTempFile;

use crate::store::{Error, Location, Result};

impl Location {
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
        let copied = copy(original, draft.path()).await;
        copied.map_err(|error| failed(error.to_string()))?;
        let renamed = draft.persist(target);
        renamed.map(drop).map_err(|error| failed(error.to_string()))
    }
}

async fn copy(from: &Path, to: &Path) -> sqlx::Result<()> {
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
