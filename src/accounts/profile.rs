//! A user's own settings, and leaving.

use std::net::IpAddr;

use jiff::tz::TimeZone;

use super::{Accounts, Refusal, Result};
use crate::model::Span;
use crate::notify::Frequency;
use crate::store::{Owner, User};

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProfileChange {
    /// How long a notice waits for companions, such as `10s`.
    #[schema(value_type = Option<String>)]
    pub gather: Option<Span>,
    /// The least time between two reports, such as `5m`.
    #[schema(value_type = Option<String>)]
    pub frequency: Option<Frequency>,
    /// An IANA name, such as `Europe/Rome`.
    pub time_zone: Option<String>,
}

impl Accounts {
    pub async fn change_profile(&self, user: &User, change: ProfileChange) -> Result<Owner> {
        let time_zone = change.time_zone.as_deref().map(time_zone).transpose()?;
        let mut tx = self.store.write().await?;
        let mut owner = tx.owner(user.id).await?;
        owner.profile.gather = change.gather.unwrap_or(owner.profile.gather);
        owner.profile.frequency = change.frequency.unwrap_or(owner.profile.frequency);
        owner.time_zone = time_zone.unwrap_or(owner.time_zone);
        tx.put_owner(&owner).await?;
        tx.commit().await?;
        Ok(owner)
    }

    pub async fn delete_account(&self, user: &User, password: &str, client: IpAddr) -> Result<()> {
        self.confirm_password(user, password, client).await?;
        self.delete_user(user.id).await.map(drop)
    }
}

/// The zone's name as the database of zones spells it.
fn time_zone(name: &str) -> Result<String> {
    let zone = TimeZone::get(name.trim()).ok();
    zone.and_then(|zone| zone.iana_name().map(str::to_owned))
        .ok_or_else(|| {
            Refusal::Invalid(format!(
                "time_zone: {name:?} is not known; write it as Europe/Rome"
            ))
        })
}
