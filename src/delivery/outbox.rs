//! [`Outbox`]: what the rest of the service sees of delivery.

use std::collections::HashMap;
use std::sync::Arc;

use prometheus_client::registry::Registry;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::attempts::Recorder;
use super::channel::{RenderedTemplates, SendOutcome, Sender};
use super::compose::Composer;
use super::dispatcher::Dispatcher;
use super::mail_queue::MailQueue;
use super::metrics::DeliveryMetrics;
use super::scheduler::MAX_CONCURRENT_MAILS;
use super::sending::{LatencyObserver, ReportSender, recipient};
use super::urls::Urls;
use super::{pull, queue};
use crate::engine::Language;
use crate::model::{Id, Span, Time};
use crate::sources::PulledChange;
use crate::store::{
    Channel, Owner, ReportRecord, ReportedNotice, Result, Store, SubscriptionRecord,
};

/// Sends the stored reports and system mail.
pub(crate) struct Outbox {
    store: Store,
    language: Arc<Language>,
    recorder: Recorder,
    reports: Arc<ReportSender>,
}

impl Outbox {
    pub fn new(
        store: Store,
        sender: Sender,
        urls: Urls,
        language: Arc<Language>,
        retry_delays: Vec<Span>,
        on_sent: LatencyObserver,
        registry: &mut Registry,
    ) -> Self {
        let reports = ReportSender {
            composer: Composer {
                store: store.clone(),
                urls: urls.clone(),
                language: language.clone(),
            },
            sender,
            on_sent,
            metrics: DeliveryMetrics::new(registry),
            mail_permits: Semaphore::new(MAX_CONCURRENT_MAILS),
        };
        Self {
            store,
            language,
            recorder: Recorder { retry_delays, urls },
            reports: Arc::new(reports),
        }
    }

    pub fn sender(&self) -> &Sender {
        &self.reports.sender
    }

    /// Sends a sample report immediately, bypassing the queue.
    pub async fn test(&self, channel: &Channel, owner: &Owner) -> SendOutcome {
        let refusal = async { queue::refusal(&mut self.store.read().await?, channel).await };
        match refusal.await {
            Ok(None) => {}
            Ok(Some(refusal)) => return refusal,
            Err(error) => {
                tracing::error!(%error, "the database failed on a channel's test");
                return SendOutcome::retry("not sent: the database failed".to_owned());
            }
        }
        let report = self.reports.composer.sample(channel, owner, Time::now());
        self.sender().send(&recipient(channel), &report).await
    }

    /// What their subscriptions' templates give for these notices of a report, by notice.
    pub fn render_templates(
        &self,
        report: &ReportRecord,
        channel: &Channel,
        notices: &[ReportedNotice],
        subscriptions: &HashMap<Id, SubscriptionRecord>,
    ) -> HashMap<Id, RenderedTemplates> {
        let composer = &self.reports.composer;
        composer.render_templates(report, channel, notices, subscriptions)
    }

    /// Serves a link: marks the report `stored` as delivered, and returns the next report's ID and
    /// changes for the downstream installation `node`.
    pub async fn pull(
        &self,
        channel: &Channel,
        stored: Option<Id>,
        node: &str,
    ) -> Result<Option<(Id, Vec<PulledChange>)>> {
        let Some(report) = pull::advance(&self.store, &self.recorder, channel, stored).await?
        else {
            return Ok(None);
        };
        let changes = pull::changes(&self.store, &self.language, report, node).await?;
        Ok(Some((report, changes)))
    }

    /// Runs on every node until `stop`, and then until the attempts in flight are recorded. `store`
    /// is fenced, so it commits nothing once this node has been evicted.
    pub async fn run(&self, store: Store, stop: &CancellationToken) {
        let mail = MailQueue {
            store: &store,
            sender: self.sender(),
            retry_delays: &self.recorder.retry_delays,
        };
        let dispatcher = Dispatcher::new(&store, &self.recorder, &self.reports);
        let mail_queued = Notify::new();
        tokio::join!(
            dispatcher.run(&mail_queued, stop),
            mail.run(&mail_queued, stop)
        );
    }
}
