//! Tracking whether a channel works, and mailing its owner when it does not.

use super::channel::{SendOutcome, display_address};
use super::system_mail::queue_system_mail;
use super::urls::Urls;
use crate::model::{Id, Span, Time};
use crate::store::{Channel, ChannelState, Result, Tx};

/// How long a channel may fail before its owner is notified, unless a report is refused or
/// uses up its retries sooner.
const NOTIFY_OWNER_AFTER: Span = Span::hours(1);

/// Leaves a deleted channel only what its old reports show.
pub(crate) fn erase_credentials(channel: &mut Channel) {
    channel.address = display_address(channel.kind, &channel.address);
    (channel.secret, channel.old_secret) = (None, None);
    channel.settings.clear();
}

/// Makes the front of a channel's queue due, whatever its schedule says.
pub(super) async fn end_backoff(tx: &mut Tx, channel: Id, now: Time) -> Result<()> {
    let Some(mut front) = tx.pending_reports(channel, 1).await?.pop() else {
        return Ok(());
    };
    front.schedule.due_at = front.schedule.due_at.min(now);
    tx.put_reports(&[front]).await
}

/// Updates a channel after an attempt. `is_exhausted` says that its report has used up its retries.
pub(super) async fn update(
    tx: &mut Tx,
    urls: &Urls,
    channel: &mut Channel,
    outcome: &SendOutcome,
    is_exhausted: bool,
    now: Time,
) -> Result<()> {
    let (delivered, detail) = (outcome.is_delivered(), outcome.detail());
    if channel.state != ChannelState::Active || (delivered && channel.failing_since.is_none()) {
        return Ok(());
    }
    if delivered {
        (
            channel.problem,
            channel.failing_since,
            channel.failure_notified,
        ) = (None, None, false);
        end_backoff(tx, channel.id, now).await?;
        return tx.put_channel(channel).await;
    }
    channel.problem = Some(detail.to_owned());
    let failing_since = *channel.failing_since.get_or_insert(now);
    if let SendOutcome::Gone { .. } = outcome {
        (channel.state, channel.failure_notified) = (ChannelState::Disabled, false);
    }
    let is_final = matches!(
        outcome,
        SendOutcome::Refused { .. } | SendOutcome::Gone { .. }
    );
    if !channel.failure_notified
        && (is_final || is_exhausted || now - failing_since >= NOTIFY_OWNER_AFTER)
    {
        channel.failure_notified = true;
        notify_owner(tx, urls, channel, outcome).await?;
    }
    tx.put_channel(channel).await
}

async fn notify_owner(
    tx: &mut Tx,
    urls: &Urls,
    channel: &Channel,
    outcome: &SendOutcome,
) -> Result<()> {
    let (what, consequence) = match outcome {
        SendOutcome::Gone { .. } => (
            "has been disabled",
            "Its reports wait until you enable it again.",
        ),
        SendOutcome::Refused { .. } => (
            "is failing",
            "That report was refused, so it is not tried again. You can send it again from the history.",
        ),
        _ => (
            "is failing",
            "Its reports wait, and are sent in order as soon as it works again.",
        ),
    };
    let detail = outcome.detail();
    let paragraphs = vec![
        format!(
            "Reports do not reach {}. The last attempt ended with: {detail}",
            display_address(channel.kind, &channel.address)
        ),
        consequence.to_owned(),
    ];
    let subject = format!("Your channel “{}” {what}", channel.name);
    for address in tx
        .addresses_of(channel.owner)
        .await?
        .iter()
        .filter(|address| **address != channel.address)
    {
        let action = ("See your channels", urls.page("/channels"));
        queue_system_mail(
            tx,
            address,
            subject.clone(),
            paragraphs.clone(),
            Some(action),
        )
        .await?;
    }
    Ok(())
}
