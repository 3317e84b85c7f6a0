//! Creating a user. Registration, invitations and the command line all do it here.

use super::audit::{self, Actor};
use super::{Result, ServiceError};
use crate::delivery::channel::parse_address;
use crate::engine::{Profile, health};
use crate::model::{ChannelKind, Time};
use crate::store::{Channel, Owner, Purpose, Subscription, SubscriptionRecord, Tx};
pub(crate) use crate::store::{User, UserStatus};

/// An email address in the lowercase form under which accounts are stored.
pub(crate) fn normalize_email(text: &str) -> Result<String> {
    let address = parse_address(&text.to_lowercase()).map_err(ServiceError::Invalid)?;
    Ok(address.to_string())
}

/// Adds a user, with their own address as a first channel.
pub(crate) async fn create(
    tx: &mut Tx,
    actor: Actor<'_>,
    email: &str,
    admin: bool,
    status: UserStatus,
    profile: Profile,
) -> Result<User> {
    let (email, now) = (normalize_email(email)?, Time::now());
    if tx.user_by_email(&email).await?.is_some() {
        return Err(ServiceError::Invalid(format!(
            "{email} has an account already"
        )));
    }
    let user = User {
        id: tx.next_id(),
        email,
        password_hash: None,
        admin,
        status,
        created_at: now,
        groups: Default::default(),
        access: None,
        page_version: None,
    };
    tx.delete_links(Purpose::Registration, &user.email).await?;
    let time_zone = "UTC".to_owned();
    tx.put_owner(&Owner {
        id: user.id,
        profile,
        time_zone,
    })
    .await?;
    tx.put_user(&user).await?;
    audit::change(tx, actor, None, Some(&user)).await?;
    let address = user.email.clone();
    let channel = Channel::new(
        tx.next_id(),
        user.id,
        ChannelKind::Email,
        address.clone(),
        address,
    );
    tx.put_channel(&channel).await?;
    if admin {
        subscribe_to_health(tx, &channel, now).await?;
    }
    Ok(user)
}

/// Subscribes an admin to the health of sources, so that they are notified of outages by default.
pub(super) async fn subscribe_to_health(tx: &mut Tx, channel: &Channel, now: Time) -> Result<()> {
    let settings = Subscription {
        event_type: Some(health::EVENT_TYPE.to_owned()),
        ..Subscription::new(
            "Sources in trouble",
            health::UNHEALTHY_XPATH,
            vec![channel.id],
        )
    };
    let record = SubscriptionRecord::new(tx.next_id(), channel.owner, settings, now);
    Ok(tx.put_subscriptions(&mut [record], now).await?)
}
