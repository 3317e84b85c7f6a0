//! A user's own settings.

use jiff::tz::TimeZone;

use super::audit::{self, ProfileOf};
use super::{Result, ServiceError, Services};
use crate::engine::Frequency;
use crate::model::{Id, Span, Time};
pub(crate) use crate::store::Owner;
use crate::store::{Tx, User};

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProfileChange {
    /// How long a notice waits for others to share its report, such as `10s`.
    #[schema(value_type = Option<String>)]
    pub gather: Option<Span>,
    /// The shortest time between two reports, such as `5m`.
    #[schema(value_type = Option<String>)]
    pub frequency: Option<Frequency>,
    /// An IANA name, such as `Europe/Rome`.
    pub time_zone: Option<String>,
}

impl ProfileChange {
    /// Changes a user's profile, or a team's.
    pub(super) async fn apply(
        self,
        tx: &mut Tx,
        actor: &User,
        owner: Id,
        name: &str,
    ) -> Result<Owner> {
        let time_zone = self.time_zone.as_deref().map(time_zone).transpose()?;
        let mut owner = tx.owner(owner).await?;
        let before = ProfileOf(name, owner.clone());
        owner.profile.gather = self.gather.unwrap_or(owner.profile.gather);
        owner.profile.frequency = self.frequency.unwrap_or(owner.profile.frequency);
        if let Some(time_zone) = time_zone.filter(|new| *new != owner.time_zone) {
            owner.time_zone = time_zone;
            let now = Time::now();
            let mutes = tx.unexpired_mutes(&[owner.id], now).await?;
            for mute in mutes.iter().filter(|mute| mute.every.is_some()) {
                tx.reapply_mute(mute, now).await?;
            }
            tx.wake_incidents_with_hours(owner.id, now).await?;
        }
        tx.put_owner(&owner).await?;
        audit::change(
            tx,
            actor,
            Some(&before),
            Some(&ProfileOf(name, owner.clone())),
        )
        .await?;
        Ok(owner)
    }
}

pub(crate) async fn get(services: &Services, user: &User) -> Result<Owner> {
    Ok(services.store.read().await?.owner(user.id).await?)
}

pub(crate) async fn change(
    services: &Services,
    user: &User,
    change: ProfileChange,
) -> Result<Owner> {
    let mut tx = services.store.write().await?;
    let owner = change.apply(&mut tx, user, user.id, &user.email).await?;
    tx.commit().await?;
    Ok(owner)
}

/// The canonical IANA spelling of a time zone's name.
fn time_zone(name: &str) -> Result<String> {
    let zone = TimeZone::get(name.trim()).ok();
    zone.and_then(|zone| zone.iana_name().map(str::to_owned))
        .ok_or_else(|| {
            ServiceError::Invalid(format!(
                "time_zone: {name:?} is not known; write it as Europe/Rome"
            ))
        })
}
