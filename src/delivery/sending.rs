//! One attempt to deliver a claimed report.

use std::time::Instant;

use tokio::sync::Semaphore;

use super::channel::{
    Batching, ChannelKindExt, Recipient, SendOutcome, Sender, Transport, batching,
};
use super::compose::Composer;
use super::content::{self, Content};
use super::metrics::DeliveryMetrics;
use super::queue::OutgoingReport;
use super::scheduler::{MAX_BYTES_IN_FLIGHT, Permits};
use crate::model::{Id, Span, Time};
use crate::store::{Channel, Result, Store};

/// Called for each delivered notice, with its subscription and the time since its event.
pub(crate) type LatencyObserver = Box<dyn Fn(Id, Span) + Send + Sync>;

pub(super) struct ReportSender {
    pub composer: Composer,
    pub sender: Sender,
    pub on_sent: LatencyObserver,
    pub metrics: DeliveryMetrics,
    /// The SMTP pool's connections. Each owner queues for them with only so many mails.
    pub mail_permits: Semaphore,
}

impl ReportSender {
    /// `content` is the report's, if it is small and loaded already. An urgent mail skips the wait
    /// for the SMTP pool.
    pub async fn send(
        &self,
        store: &Store,
        outgoing: &OutgoingReport,
        content: Option<Content>,
        permits: &Permits,
        is_urgent: bool,
    ) -> Result<SendOutcome> {
        let OutgoingReport {
            report,
            channel,
            owner,
        } = outgoing;
        let queues_for_smtp = channel.kind.info().transport == Transport::Mail && !is_urgent;
        let _own_mail = permits.mails.acquire_many(queues_for_smtp.into()).await;
        let bytes = match content {
            Some(_) => 0,
            None => report.size.clamp(0, MAX_BYTES_IN_FLIGHT.into()) as u32,
        };
        let _bytes = permits.bytes.acquire_many(bytes).await;

        let rendering = permits.renders.acquire().await;
        let is_abridged = batching(channel.kind, &channel.settings) == Batching::Abridged;
        let content = match content {
            Some(content) => content,
            None => content::load(&mut store.read().await?, report, is_abridged).await?,
        };
        let (report, origins) = self
            .composer
            .compose(report, channel, owner, content)
            .await?;
        drop(rendering);

        let _connection = self.mail_permits.acquire_many(queues_for_smtp.into()).await;
        let (to, started) = (recipient(channel), Instant::now());
        let outcome = store.while_member(self.sender.send(&to, &report)).await;
        self.metrics
            .observe(channel.kind, &report, &outcome, started.elapsed());
        if outcome.is_delivered() {
            for (subscription, origin) in origins {
                (self.on_sent)(subscription, Time::now() - origin);
            }
        } else {
            let detail = outcome.detail();
            tracing::warn!(report = report.id, kind = %channel.kind, "not delivered: {detail}");
        }
        Ok(outcome)
    }
}

pub(super) fn recipient(channel: &Channel) -> Recipient {
    let still_signs = channel
        .old_secret_until
        .is_some_and(|until| Time::now() < until);
    let old_secret = channel.old_secret.iter().filter(|_| still_signs);
    Recipient {
        kind: channel.kind,
        address: channel.address.clone(),
        secrets: channel.secret.iter().chain(old_secret).cloned().collect(),
    }
}
