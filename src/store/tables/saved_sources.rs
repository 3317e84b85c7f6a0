//! The sources that admins add at run time.

use crate::model::Id;
use crate::store::db::columns::columns;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

/// A table and column that identify Pathbell's own database, or a copy of it.
pub(crate) const MARKER_COLUMN: (&str, &str) = ("installation", "link_key");

#[derive(PartialEq)]
pub(crate) struct SavedSource {
    pub id: Id,
    pub name: String,
    /// The `[[source]]` table as JSON, including credentials.
    pub settings: String,
    /// The same without credentials, and stored in clear, for when the secret key is lost.
    pub without_secrets: String,
}

from_row! { SavedSource { id, name, settings, without_secrets } }

impl Db {
    /// The oldest first.
    pub async fn saved_sources(&mut self) -> Result<Vec<SavedSource>> {
        let sql = "SELECT * FROM saved_sources ORDER BY id";
        let found = self.all(sql, &[]).await?;
        self.decrypt_sources(found)
    }

    pub async fn saved_source(&mut self, name: &str) -> Result<Option<SavedSource>> {
        let sql = "SELECT * FROM saved_sources WHERE name = $1";
        let found = self.all(sql, &[&name]).await?;
        Ok(self.decrypt_sources(found)?.pop())
    }

    fn decrypt_sources(&self, mut sources: Vec<SavedSource>) -> Result<Vec<SavedSource>> {
        for source in &mut sources {
            self.decrypt(&mut source.settings)?;
        }
        Ok(sources)
    }
}

impl Tx {
    /// Adds a source, or replaces the one with its ID.
    pub async fn put_saved_source(&mut self, source: &SavedSource) -> Result<()> {
        let settings = self.encrypt(&source.settings)?;
        let fixed = columns! { source { id } };
        let updated = columns! { source { name, without_secrets }; settings = settings };
        self.upsert("saved_sources", "id", fixed, updated).await
    }

    pub async fn delete_saved_source(&mut self, id: Id) -> Result<()> {
        let sql = "DELETE FROM saved_sources WHERE id = $1";
        self.run(sql, &[&id]).await
    }
}
