//! Deleting a channel.

use super::lookup::{find, is_own_address};
use super::pagers::is_working_pager;
use crate::delivery::{erase_credentials, mail_owner};
use crate::model::{Id, Span, Time};
use crate::services::{Result, ServiceError, Services, audit, warnings};
use crate::store::{Channel, ChannelState, Tx, User};

/// How long a deleted pager keeps its key, to resolve its pages.
const TIME_TO_RESOLVE: Span = Span::hours(24);

/// Returns warnings about the subscriptions that depended on the channel.
pub(crate) async fn delete(services: &Services, user: &User, id: Id) -> Result<Vec<String>> {
    let mut tx = services.store.write().await?;
    let channel = find(&mut tx, user, id).await?;
    let warnings = delete_in(&mut tx, user, channel).await?;
    tx.commit().await?;
    Ok(warnings)
}

pub(in crate::services) async fn delete_in(
    tx: &mut Tx,
    user: &User,
    mut channel: Channel,
) -> Result<Vec<String>> {
    if channel.owner == user.id && is_own_address(user, &channel) {
        return Err(ServiceError::Invalid(
            "your own address stays a channel; disable it instead".into(),
        ));
    }
    audit::change(tx, user, Some(&channel), None).await?;
    mark_deleted(tx, &mut channel).await
}

/// Marks a channel as deleted, and erases its credentials. The row stays, since old reports refer
/// to it. A pager keeps its key for now, and resolves its open pages. If subscriptions depended on the
/// channel, it mails warnings to the owner and returns them.
pub(in crate::services) async fn mark_deleted(
    tx: &mut Tx,
    channel: &mut Channel,
) -> Result<Vec<String>> {
    let warnings = warnings::of_deletion(tx, channel).await?;
    if !warnings.is_empty() {
        let subject = "A subscription has lost its last channel";
        let mut paragraphs = vec![format!("The channel “{}” is deleted.", channel.name)];
        paragraphs.extend(warnings.iter().cloned());
        mail_owner(tx, channel.owner, subject, paragraphs, None).await?;
    }
    if is_working_pager(channel) && tx.has_open_pages(channel).await? {
        tx.resolve_pages(channel, Time::now()).await?;
        channel.old_secret_until = Some(Time::now() + TIME_TO_RESOLVE);
    } else {
        erase_credentials(channel);
    }
    channel.state = ChannelState::Deleted;
    tx.put_channel(channel).await?;
    tx.drop_channel_from_subscriptions(channel.owner, channel.id)
        .await?;
    Ok(warnings)
}
