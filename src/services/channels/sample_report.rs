//! Testing a channel with a sample report.

use super::lookup::get;
use crate::model::{Id, Time};
use crate::services::rate_limits::{self, LimitedAction};
use crate::services::{Result, ServiceError, Services};
use crate::store::{Channel, ChannelState, User};

/// The outcome of sending a sample report.
pub(crate) struct TestOutcome {
    pub channel: Id,
    pub delivered: bool,
    /// The receiver's answer, or the error.
    pub detail: String,
}

pub(crate) async fn test(services: &Services, user: &User, id: Id) -> Result<TestOutcome> {
    let channel = get(services, user, id).await?;
    if channel.state != ChannelState::Active {
        return Err(ServiceError::Invalid(format!(
            "the channel is {}; only an active one can be tested",
            channel.state
        )));
    }
    rate_limits::consume(services, LimitedAction::ChannelTest(user.id)).await?;
    let owner = services.store.read().await?.owner(channel.owner).await?;
    let outcome = services.outbox.test(&channel, &owner).await;
    if outcome.is_delivered() && channel.failing_since.is_some() {
        end_failure(services, &channel).await?;
    }
    Ok(TestOutcome {
        channel: id,
        delivered: outcome.is_delivered(),
        detail: outcome.detail().to_owned(),
    })
}

/// After a good test, the channel no longer counts as failing, and its waiting reports are tried at
/// once.
async fn end_failure(services: &Services, tested: &Channel) -> Result<()> {
    let mut tx = services.store.write().await?;
    let is_as_tested = |one: &Channel| (one.state, &one.address) == (tested.state, &tested.address);
    if let Some(mut channel) = tx.channel(tested.id).await?.filter(is_as_tested) {
        (channel.problem, channel.failing_since) = (None, None);
        channel.failure_notified = false;
        tx.put_channel(&channel).await?;
        tx.retry_reports_now(channel.id, Time::now()).await?;
        tx.wake_channel(channel.id).await?;
    }
    Ok(tx.commit().await?)
}
