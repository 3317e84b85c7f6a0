//! The sources that admins add at run time.

use crate::model::Id;
use crate::store::db::columns::{columns, from_row};
use crate::store::{Db, Result, Tx};

/// A table and column that identify Pathbell's own database, or a copy of it.
pub(crate) const MARKER_COLUMN: (&str, &str) = ("installation", "link_key");

pub(crate) struct SavedSource {
    pub id: Id,
    pub name: String,
    /// The `[[source]]` table as JSON, including credentials.
    pub settings: String,
}

from_row! { SavedSource { id, name, settings } }

impl Db {
    /// The oldest first.
    pub async fn saved_sources(&mut self) -> Result<Vec<SavedSource>> {
        let sql = "SELECT * FROM saved_sources ORDER BY id";
        self.all(sql, &[]).await
    }

    pub async fn saved_source(&mut self, name: &str) -> Result<Option<SavedSource>> {
        let sql = "SELECT * FROM saved_sources WHERE name = $1";
        self.optional(sql, &[&name]).await
    }
}

impl Tx {
    /// Adds a source, or replaces the one with its ID.
    pub async fn put_saved_source(&mut self, source: &SavedSource) -> Result<()> {
        let fixed = columns! { source { id } };
        let updated = columns! { source { name, settings } };
        self.upsert("saved_sources", "id", fixed, updated).await
    }

    pub async fn delete_saved_source(&mut self, id: Id) -> Result<()> {
        let sql = "DELETE FROM saved_sources WHERE id = $1";
        self.run(sql, &[&id]).await
    }
}
