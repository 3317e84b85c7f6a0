//! The channels, subscriptions and mutes that a user manages with a rules file.

use std::collections::HashMap;

use crate::model::Id;
use crate::store::db::columns::row;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

#[derive(Clone, PartialEq)]
pub(crate) struct Managed {
    /// The ID of the channel, subscription or mute.
    pub id: Id,
    /// Its name in the file.
    pub name: String,
    pub file: String,
    pub applied_by: Id,
    /// False if it was made by hand, before a file named it.
    pub is_created: bool,
}

from_row! { Managed { id, name, file, applied_by, is_created } }

impl Db {
    /// The records of those of these IDs that a file manages.
    pub async fn managed(&mut self, ids: &[Id]) -> Result<HashMap<Id, Managed>> {
        let sql = "SELECT * FROM managed WHERE id IN (…)";
        let found: Vec<Managed> = self.all_in(sql, &[], ids).await?;
        Ok(found.into_iter().map(|one| (one.id, one)).collect())
    }
}

impl Tx {
    pub async fn put_managed(&mut self, records: &[Managed]) -> Result<()> {
        let rows = records
            .iter()
            .map(|one| row![one.id, one.name, one.file, one.applied_by, one.is_created]);
        let sql = "INSERT INTO managed (id, name, file, applied_by, is_created) VALUES (…)
                   ON CONFLICT (id) DO UPDATE SET name = excluded.name, file = excluded.file, applied_by = excluded.applied_by";
        self.run_rows(sql, rows.collect()).await
    }

    pub async fn delete_managed(&mut self, ids: &[Id]) -> Result<()> {
        self.run_in("DELETE FROM managed WHERE id IN (…)", &[], ids)
            .await
    }
}
