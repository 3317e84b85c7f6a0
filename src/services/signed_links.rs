//! The links in reports that acknowledge an incident or unsubscribe a channel.
//!
//! They need no sign-in. The signature shows that the link was sent to a channel, and whoever reads
//! that channel may follow it, unless the channel belongs to a disabled user.

use super::audit::{self, Actor};
use super::{Result, ServiceError, Services, access, incidents};
use crate::delivery::SignedAction;
use crate::engine::Phase;
use crate::model::{ChannelKind, Id, Time};
use crate::store::{Channel, ChannelState, ListedIncident};

pub(crate) const BROKEN_LINK: &str = "link; perhaps it was cut short";

/// The channel that a link with a valid signature was sent to.
async fn recipient(services: &Services, action: SignedAction, signature: &str) -> Result<Channel> {
    let (SignedAction::Acknowledge { channel, .. } | SignedAction::Unsubscribe { channel }) =
        action;
    let (urls, mut db) = (&services.settings.urls, services.store.read().await?);
    let channel = db.channel(channel).await?.filter(|channel| {
        urls.verify(
            action,
            services.id_prefix(),
            channel.address_version,
            signature,
        )
    });
    let channel = channel.ok_or(ServiceError::NotFound(BROKEN_LINK))?;
    access::check_link_holder(&mut db, &channel).await?;
    Ok(channel)
}

/// An acknowledgement link whose signature has been verified.
pub(crate) struct AcknowledgeLink {
    channel: Channel,
    incident: Id,
}

impl AcknowledgeLink {
    /// Fails for a deleted channel, since deleting a channel is how its owner revokes the links.
    pub async fn verify(
        services: &Services,
        channel: Id,
        incident: Id,
        signature: &str,
    ) -> Result<Self> {
        let channel = recipient(
            services,
            SignedAction::Acknowledge { channel, incident },
            signature,
        )
        .await?;
        match channel.state {
            ChannelState::Deleted => Err(ServiceError::NotFound(
                "link any more, as its channel is deleted",
            )),
            _ => Ok(Self { channel, incident }),
        }
    }

    pub async fn incident(&self, services: &Services) -> Result<ListedIncident> {
        let mut db = services.store.read().await?;
        let listed = db.incident(&[self.channel.owner], self.incident).await?;
        listed.ok_or(ServiceError::NotFound("incident any more"))
    }

    pub async fn team_name(&self, services: &Services) -> Result<Option<String>> {
        team_name(services, &self.channel).await
    }

    /// Returns whether the incident was still open.
    pub async fn acknowledge(
        self,
        services: &Services,
        comment: &str,
        until: Option<Time>,
    ) -> Result<bool> {
        let Self { channel, incident } = self;
        let by = match channel.kind {
            ChannelKind::Email => channel.address,
            _ => format!("a reader of {}", channel.name),
        };
        let done = incidents::acknowledge_for(
            services,
            &[channel.owner],
            &[incident],
            &by,
            comment,
            until,
        )
        .await?;
        Ok(done
            .iter()
            .all(|listed| listed.incident.state.phase == Phase::Open))
    }
}

pub(crate) async fn channel_to_unsubscribe(
    services: &Services,
    channel: Id,
    signature: &str,
) -> Result<Channel> {
    recipient(services, SignedAction::Unsubscribe { channel }, signature).await
}

/// The name of the team that owns a channel which a signed link has led to.
pub(crate) async fn team_name(services: &Services, channel: &Channel) -> Result<Option<String>> {
    let mut db = services.store.read().await?;
    Ok(db.team_name(channel.owner).await?)
}

/// Disables the channel.
pub(crate) async fn unsubscribe(services: &Services, id: Id, signature: &str) -> Result<Channel> {
    channel_to_unsubscribe(services, id, signature).await?;
    let mut tx = services.store.write().await?;
    let mut channel = tx
        .channel(id)
        .await?
        .ok_or(ServiceError::NotFound("channel"))?;
    if channel.state == ChannelState::Active {
        let before = channel.clone();
        channel.state = ChannelState::Disabled;
        channel.problem = Some("unsubscribed by the link in a mail".to_owned());
        tx.put_channel(&channel).await?;
        let reader = Actor::Visitor("a reader of its reports");
        audit::change(&mut tx, reader, Some(&before), Some(&channel)).await?;
    }
    tx.commit().await?;
    Ok(channel)
}
