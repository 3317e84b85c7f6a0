//! Polling a source on request.

use std::time::Duration;

use crate::engine::health::Status;
use crate::model::{Id, Time};
use crate::services::access::AdminRights;
use crate::services::{Result, ServiceError, Services};

/// A poll that has been started.
pub(crate) struct RequestedPoll {
    source: Id,
    requested_at: Time,
}

/// Starts a poll, and does not wait for it.
pub(crate) fn poll(services: &Services, _: &AdminRights, name: &str) -> Result<RequestedPoll> {
    services.require_ready()?;
    let running = services
        .runtime
        .running_source(name)
        .ok_or(ServiceError::NotFound("running source"))?;
    if running.source().every().is_none() {
        let kind = running.source().kind();
        return Err(ServiceError::Invalid(format!(
            "a source of kind {kind} can't be polled"
        )));
    }
    let requested = RequestedPoll {
        source: running.id(),
        requested_at: Time::now(),
    };
    running.poll_now();
    Ok(requested)
}

impl RequestedPoll {
    /// Waits until the poll's outcome is stored, and returns whether it succeeded. It watches the
    /// database, since another node may run the poll.
    pub async fn finished(self, services: &Services) -> Result<bool> {
        loop {
            let record = services.store.read().await?.source(self.source).await?;
            if record.polled_at >= Some(self.requested_at) {
                return Ok(record.health.status != Status::Failing);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
