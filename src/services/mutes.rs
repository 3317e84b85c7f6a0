//! Setting and ending mutes.

use super::teams::owner_named;
use super::{Refusal, Result, Services, short_text};
use crate::model::{Id, Namespaces, Time};
use crate::store::{Mute, User};

/// Each is evaluated on every event that its owner's subscriptions match.
const MAX_MUTES: usize = 100;

pub(crate) struct NewMute {
    pub team: Option<Id>,
    pub xpath: String,
    pub comment: String,
    /// Now, if `None`.
    pub starts_at: Option<Time>,
    pub ends_at: Time,
}

impl Services {
    /// Those of the user and of their teams that are in force or planned.
    pub async fn mutes(&self, user: &User) -> Result<Vec<Mute>> {
        let mut db = self.store.read().await?;
        let owners = db.owners_for(user.id).await?;
        Ok(db.unexpired_mutes(&owners, Time::now()).await?)
    }

    pub async fn add_mute(&self, user: &User, new: NewMute) -> Result<Mute> {
        let now = Time::now();
        let starts_at = new.starts_at.unwrap_or(now);
        if new.ends_at <= starts_at.max(now) {
            return Err(Refusal::Invalid(
                "ends_at: must be in the future, and after the start".into(),
            ));
        }
        let parsed = self.language.parse(&new.xpath, &Namespaces::new(), false);
        parsed.map_err(|error| Refusal::Invalid(format!("xpath: {error}")))?;
        let mut tx = self.store.write().await?;
        let owner = owner_named(&mut tx, user, new.team).await?;
        if tx.unexpired_mutes(&[owner], now).await?.len() >= MAX_MUTES {
            return Err(Refusal::Forbidden(format!(
                "at most {MAX_MUTES} mutes can be in force or planned"
            )));
        }
        let mute = Mute {
            id: tx.next_id(),
            owner,
            xpath: new.xpath,
            comment: short_text("comment", &new.comment, 500)?,
            author: user.email.clone(),
            starts_at,
            ends_at: new.ends_at,
        };
        tx.put_mute(&mute, now).await?;
        tx.commit().await?;
        Ok(mute)
    }

    /// What it has kept back and still matches is told at once.
    pub async fn end_mute(&self, user: &User, id: Id) -> Result<()> {
        let mute = self
            .mutes(user)
            .await?
            .into_iter()
            .find(|mute| mute.id == id)
            .ok_or(Refusal::NotFound("mute"))?;
        let now = Time::now();
        let mut tx = self.store.write().await?;
        tx.put_mute(
            &Mute {
                ends_at: now,
                ..mute
            },
            now,
        )
        .await?;
        Ok(tx.commit().await?)
    }
}
