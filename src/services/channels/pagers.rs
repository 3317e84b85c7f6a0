//! Keeping a pager able to resolve its open pages.

use crate::model::Receiver;
use crate::services::{Result, ServiceError};
use crate::store::{Channel, ChannelState, Db};

/// A page can be resolved only through the key that triggered it, so a pager must keep its key while
/// pages are open. A disabled or failing pager is exempt: its key may be what is wrong.
pub(in crate::services) async fn check_no_open_pages(
    db: &mut Db,
    channel: &Channel,
    advice: &str,
) -> Result<()> {
    if is_working_pager(channel) && db.has_open_pages(channel).await? {
        return Err(ServiceError::Invalid(format!(
            "the pager “{}” has open pages, which would never be resolved; {advice}",
            channel.name
        )));
    }
    Ok(())
}

pub(super) fn is_working_pager(channel: &Channel) -> bool {
    channel.kind.receiver() == Receiver::Pager
        && channel.state == ChannelState::Active
        && channel.failing_since.is_none()
}
