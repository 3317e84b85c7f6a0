//! Windows in which an owner wants to hear nothing new of the things that meet a condition.

use crate::model::{Id, Time};
use crate::store::db::columns::record;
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

record!(Mute {
    id,
    owner,
    xpath,
    comment,
    author,
    starts_at,
    ends_at
});

impl Db {
    /// Those of these owners that are in force or planned.
    pub async fn unexpired_mutes(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        self.all_in(
            "SELECT * FROM mutes WHERE owner IN (…) AND ends_at > $1 ORDER BY id",
            &[&now],
            owners,
        )
        .await
    }

    pub async fn mutes_in_force(&mut self, owners: &[Id], now: Time) -> Result<Vec<Mute>> {
        let mut mutes = self.unexpired_mutes(owners, now).await?;
        mutes.retain(|mute| mute.starts_at <= now);
        Ok(mutes)
    }
}

impl Tx {
    /// Adds or replaces a mute. What its owner's mutes keep back is looked at again.
    pub async fn put_mute(&mut self, mute: &Mute, now: Time) -> Result<()> {
        self.run(
            "INSERT INTO mutes (id, owner, xpath, comment, author, starts_at, ends_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (id) DO UPDATE SET xpath = $3, comment = $4, author = $5, starts_at = $6, ends_at = $7",
            &[&mute.id, &mute.owner, &mute.xpath, &mute.comment, &mute.author, &mute.starts_at, &mute.ends_at],
        )
        .await?;
        self.run(
            "UPDATE incidents SET due_at = $2 WHERE owner = $1 AND closed_at IS NULL AND muted_until IS NOT NULL",
            &[&mute.owner, &now],
        )
        .await
        .map(drop)
    }
}
