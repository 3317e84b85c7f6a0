//! Activating a channel, which for an email address needs its reader's confirmation.

use crate::delivery::queue_system_mail;
use crate::model::{Id, Time};
use crate::services::rate_limits::{self, LimitedAction};
use crate::services::{Result, Services, access, tokens};
use crate::store::{Channel, ChannelState, Db, Purpose, Tx, User};

/// Activates a channel. Its owner's subscriptions catch up, so that it is notified of the incidents
/// that opened meanwhile.
pub(super) async fn activate(tx: &mut Tx, channel: &mut Channel) -> Result<()> {
    channel.state = ChannelState::Active;
    (
        channel.problem,
        channel.failing_since,
        channel.failure_notified,
    ) = (None, None, false);
    Ok(tx.renew_subscriptions_of(channel.owner).await?)
}

pub(super) async fn request_verification(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    channel: &mut Channel,
) -> Result<()> {
    rate_limits::consume_in(
        services,
        tx,
        LimitedAction::Confirmation(user.id, &channel.address),
    )
    .await?;
    (channel.state, channel.problem) = (ChannelState::Unverified, None);
    let subject = channel.id.to_string();
    let (_, secret) =
        tokens::issue(tx, Purpose::Channel, Some(user.id), &subject, Time::now()).await?;
    let paragraphs = vec![
        format!(
            "{} would like Pathbell to send reports to this address.",
            user.email
        ),
        "Nothing is sent unless you confirm. If this means nothing to you, ignore it.".to_owned(),
    ];
    let action = (
        "Confirm this address",
        services
            .settings
            .urls
            .page(format_args!("/links/verify/{secret}")),
    );
    let subject = "Confirm your address for Pathbell's reports".to_owned();
    Ok(queue_system_mail(tx, &channel.address, subject, paragraphs, Some(action)).await?)
}

/// The unverified channel that the verification link with this secret was mailed to.
pub(crate) async fn to_verify(services: &Services, secret: &str) -> Result<Channel> {
    Ok(
        awaiting_verification(&mut services.store.read().await?, secret)
            .await?
            .0,
    )
}

pub(crate) async fn verify(services: &Services, secret: &str) -> Result<Channel> {
    let mut tx = services.store.write().await?;
    let (mut channel, token) = awaiting_verification(&mut tx, secret).await?;
    activate(&mut tx, &mut channel).await?;
    tx.put_channel(&channel).await?;
    tx.delete_token(token).await?;
    tx.commit().await?;
    Ok(channel)
}

/// The channel that a verification link is for, and the ID of the link's token.
async fn awaiting_verification(db: &mut Db, secret: &str) -> Result<(Channel, Id)> {
    let token = tokens::find_link(db, &[Purpose::Channel], secret).await?;
    let id = token.subject.parse().map_err(|_| tokens::INVALID_LINK)?;
    let channel = db.channel(Id(id)).await?;
    let channel = channel.filter(|channel| channel.state == ChannelState::Unverified);
    let channel = channel.ok_or(tokens::INVALID_LINK)?;
    access::check_link_holder(db, &channel).await?;
    // The user who asked for the verification may be a member of the team that owns the channel.
    let requester = tokens::active_user(db, &token).await?;
    requester.ok_or(tokens::INVALID_LINK)?;
    Ok((channel, token.id))
}
