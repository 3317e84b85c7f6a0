//! Finding the channels that a user may see.

use crate::delivery::channel::{ChannelKindExt, Transport};
use crate::model::Id;
use crate::services::subscription_json::DefaultChannels;
use crate::services::{Result, ServiceError, Services, access};
use crate::store::{Channel, ChannelState, Db, Page, User};

pub(crate) async fn list(services: &Services, user: &User, page: Page) -> Result<Vec<Channel>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.channels_of_owners(&owners, page).await?)
}

pub(crate) async fn get(services: &Services, user: &User, id: Id) -> Result<Channel> {
    find(&mut services.store.read().await?, user, id).await
}

pub(in crate::services) async fn find(db: &mut Db, user: &User, id: Id) -> Result<Channel> {
    let (owners, channel) = (access::owners(db, user).await?, db.channel(id).await?);
    channel
        .filter(|channel| owners.contains(&channel.owner) && channel.state != ChannelState::Deleted)
        .ok_or(ServiceError::NotFound("channel"))
}

/// The channel for the user's own address and, for each of their teams, those for the members'
/// addresses.
pub(crate) async fn defaults(services: &Services, user: &User) -> Result<DefaultChannels> {
    let mut db = services.store.read().await?;

    let mut defaults = DefaultChannels::new();
    for owner in access::owners(&mut db, user).await? {
        let channels = db.email_channels_of(owner).await?;
        let addresses = db.addresses_of(owner).await?;
        let own = channels
            .iter()
            .filter(|channel| addresses.contains(&channel.address));
        defaults.insert(
            Some(owner).filter(|owner| *owner != user.id),
            own.map(|channel| channel.id).collect(),
        );
    }
    Ok(defaults)
}

pub(super) fn is_email(channel: &Channel) -> bool {
    channel.kind.info().transport == Transport::Mail
}

pub(super) fn is_own_address(user: &User, channel: &Channel) -> bool {
    is_email(channel) && channel.address == user.email
}
