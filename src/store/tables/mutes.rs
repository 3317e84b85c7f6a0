//! Mutes: periods in which an owner gets no new notices about the things that match a condition.

use crate::model::{Id, Time};
use crate::store::db::columns::{columns, from_row};
use crate::store::{Db, Result, Tx};

#[derive(Clone, Debug)]
pub(crate) struct Mute {
    pub id: Id,
    pub owner: Id,
    pub xpath: String,
    pub comment: String,
    /// The address of whoever set it.
    pub author: String,
    pub starts_at: Time,
    pub ends_at: Time,
}

from_row! { Mute { id, owner, xpath, comment, author, starts_at, ends_at } }

impl Db {
    /// These owners' mutes that are in force or planned.
    pub async fn unexpired_mutes(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        let sql = "SELECT * FROM mutes WHERE owner IN (…) AND ends_at > $1 ORDER BY id";
        self.all_in(sql, &[&now], owners).await
    }

    pub async fn mutes_in_force(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        let mut mutes = self.unexpired_mutes(owners, now).await?;
        mutes.retain(|mute| mute.starts_at <= now);
        Ok(mutes)
    }
}

impl Tx {
    /// Adds or replaces a mute, and makes its owner's muted incidents due for another check.
    pub async fn put_mute(&mut self, mute: &Mute, now: Time) -> Result<()> {
        let fixed = columns! { mute { id, owner } };
        let updated = columns! { mute { xpath, comment, author, starts_at, ends_at } };
        self.upsert("mutes", "id", fixed, updated).await?;
        let sql = "UPDATE incidents SET due_at = $2 WHERE owner = $1 AND closed_at IS NULL AND muted_until IS NOT NULL";
        self.run(sql, &[&mute.owner, &now]).await
    }
}
