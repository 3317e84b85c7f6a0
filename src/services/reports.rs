//! Sending a report again.

use super::{Refusal, Result, Services};
use crate::model::{Id, Time};
use crate::store::{ChannelState, ReportRecord, ReportState, Schedule, User};

impl Services {
    /// Puts a report back at the front of its channel's queue, with the same IDs and a full set of retries.
    pub async fn replay(&self, user: &User, id: Id) -> Result<ReportRecord> {
        let mut tx = self.store.write().await?;
        let owners = tx.owners_for(user.id).await?;
        let mut report = tx
            .owned_report(&owners, id)
            .await?
            .ok_or(Refusal::NotFound("report"))?;
        let channel = tx.channel(report.channel).await?;
        let state = channel.map_or(ChannelState::Deleted, |channel| channel.state);
        if state != ChannelState::Active {
            return Err(Refusal::Invalid(format!("the report's channel is {state}")));
        }
        (report.state, report.finished_at) = (ReportState::Pending, None);
        report.schedule = Schedule::at_once(Time::now());
        tx.put_report(&report).await?;
        tx.wake_channel(report.channel).await?;
        tx.commit().await?;
        Ok(report)
    }
}
