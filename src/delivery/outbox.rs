//! The scheduling loop: one task for each queue that has work, so that none waits for another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::channel::{ChannelKindExt, Recipient, SendOutcome, Sender, Transport};
use super::compose::Composer;
use super::metrics::DeliveryMetrics;
use super::pull;
use super::queue::{self, Outgoing, OutgoingReport, QueueId, Queues};
use super::urls::Urls;
use crate::engine::Language;
use crate::model::{Id, Span, Time};
use crate::sources::PulledChange;
use crate::store::{Channel, Owner, QueuedMail, Result, Store};

/// Each channel's task holds a socket, and a process is commonly limited to 1,024.
const MAX_CONCURRENT_CHANNELS: usize = 400;
/// The size of the SMTP pool, so that no report spends its timeout waiting for a connection.
const MAX_CONCURRENT_MAILS: usize = 8;
/// How often the database is checked for work that other processes have committed.
const POLL_INTERVAL: Span = Span(500);

/// Called for each delivered notice, with its subscription and the time since its event.
pub(crate) type LatencyObserver = Box<dyn Fn(Id, Span) + Send + Sync>;

/// Sends the stored reports and system mail.
pub(crate) struct Outbox {
    store: Store,
    language: Arc<Language>,
    queues: Queues,
    composer: Composer,
    sender: Sender,
    on_sent: LatencyObserver,
    metrics: DeliveryMetrics,
    /// Tasks take this before the database's write lock, so a push waits behind one of them at most.
    write_gate: Mutex<()>,
    mail_permits: Semaphore,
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
        Self {
            composer: Composer {
                store: store.clone(),
                urls: urls.clone(),
                language: language.clone(),
            },
            queues: Queues { retry_delays, urls },
            store,
            language,
            sender,
            on_sent,
            metrics: DeliveryMetrics::new(registry),
            write_gate: Mutex::new(()),
            mail_permits: Semaphore::new(MAX_CONCURRENT_MAILS),
        }
    }

    pub fn sender(&self) -> &Sender {
        &self.sender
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
        let report = self.composer.sample(channel, owner, Time::now());
        self.sender.send(&recipient(channel), &report).await
    }

    /// Serves a link: marks the report `stored` as delivered, and returns the next report's ID and
    /// changes for the downstream installation `node`.
    pub async fn pull(
        &self,
        channel: &Channel,
        stored: Option<Id>,
        node: &str,
    ) -> Result<Option<(Id, Vec<PulledChange>)>> {
        let Some(report) = pull::advance(&self.store, &self.queues, channel, stored).await? else {
            return Ok(None);
        };
        let changes = pull::changes(&self.store, &self.language, report, node).await?;
        Ok(Some((report, changes)))
    }

    /// Runs on every node until `stop`, and then until the attempts in flight are recorded. `store`
    /// is fenced, so it commits nothing once this node has been evicted.
    pub async fn run(self: &Arc<Self>, store: Store, stop: &CancellationToken) {
        let mut tasks = JoinSet::new();
        let mut busy: HashMap<QueueId, tokio::task::Id> = HashMap::new();
        while !stop.is_cancelled() {
            let now = Time::now();
            let mut wake_at = now + POLL_INTERVAL;
            let queues = async {
                let mut db = self.store.read().await?;
                queue::with_work(&mut db, store.node(), busy.len() as i64 + 50).await
            };
            let mut queues = queues.await.unwrap_or_else(|error| {
                tracing::error!(%error, "the database failed on the outbox");
                Vec::new()
            });
            if store.is_shared() {
                // Nodes that used the same order would compete for the same claims.
                fastrand::shuffle(&mut queues);
            }
            for (queue, due_at) in queues {
                let is_full = queue != QueueId::SystemMail && busy.len() >= MAX_CONCURRENT_CHANNELS;
                if is_full || busy.contains_key(&queue) {
                    continue;
                }
                wake_at = wake_at.min(due_at);
                if due_at <= now {
                    let urgent = due_at == Time::default();
                    let drain = self
                        .clone()
                        .drain(store.clone(), queue, urgent, stop.clone());
                    busy.insert(queue, tasks.spawn(drain).id());
                }
            }
            let mut ended = tokio::select! {
                ended = tasks.join_next_with_id(), if !tasks.is_empty() => ended,
                () = self.store.signals().outbox.notified() => None,
                () = tokio::time::sleep((wake_at - Time::now()).duration()) => None,
                () = stop.cancelled() => None,
            };
            while let Some(task) = ended.take().or_else(|| tasks.try_join_next_with_id()) {
                let task = task.map_or_else(|failure| failure.id(), |(id, ())| id);
                busy.retain(|_, running| *running != task);
            }
        }
        while tasks.join_next().await.is_some() {}
    }

    /// Sends from a queue in order, for as long as its front is due. System mail, and the first
    /// report of an `urgent` channel, skip the wait for `write_gate` and `mail_permits`.
    async fn drain(
        self: Arc<Self>,
        store: Store,
        queue: QueueId,
        mut urgent: bool,
        stop: CancellationToken,
    ) {
        // An outcome is kept until it is recorded, so that a database outage sends nothing twice.
        let mut last: Option<(Outgoing, SendOutcome)> = None;
        loop {
            let step = async {
                let skips_gate = urgent || queue == QueueId::SystemMail;
                let gate = if skips_gate {
                    None
                } else {
                    Some(self.write_gate.lock().await)
                };
                let next = self
                    .queues
                    .advance(&store, queue, last.as_ref(), Time::now())
                    .await?;
                drop(gate);
                last = None;
                if let Some(next) = next.filter(|_| !stop.is_cancelled()) {
                    let urgent = std::mem::take(&mut urgent);
                    let outcome = match &next {
                        Outgoing::Report(report) => {
                            self.send_report(&store, report, urgent).await?
                        }
                        Outgoing::SystemMail(mail) => self.send_system_mail(&store, mail).await,
                    };
                    last = Some((next, outcome));
                }
                Result::Ok(())
            };
            match step.await {
                Ok(()) if last.is_none() => return,
                Ok(()) => {}
                Err(error) => {
                    tracing::error!(%error, ?queue, "the database failed on the outbox");
                    let pause = tokio::time::sleep(Duration::from_secs(1));
                    if stop.run_until_cancelled(pause).await.is_none() {
                        return;
                    }
                }
            }
        }
    }

    async fn send_report(
        &self,
        store: &Store,
        outgoing: &OutgoingReport,
        urgent: bool,
    ) -> Result<SendOutcome> {
        let OutgoingReport {
            report,
            channel,
            owner,
        } = outgoing;
        let (report, origins) = self.composer.compose(report, channel, owner).await?;
        let _permit = match channel.kind.info().transport {
            Transport::Mail if !urgent => self.mail_permits.acquire().await.ok(),
            _ => None,
        };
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

    async fn send_system_mail(&self, store: &Store, queued: &QueuedMail) -> SendOutcome {
        let mail = match serde_json::from_str(&queued.content) {
            Ok(mail) => mail,
            Err(error) => return SendOutcome::refused(error.to_string()),
        };
        let id = store.id_prefix().show(queued.id);
        let send = self.sender.send_system_mail(&queued.address, &id, &mail);
        store.while_member(send).await
    }
}

fn recipient(channel: &Channel) -> Recipient {
    let still_signs = channel
        .old_secret_until
        .is_some_and(|until| Time::now() < until);
    let old_secret = channel.old_secret.iter().filter(|_| still_signs);
    Recipient {
        kind: channel.kind,
        address: channel.address.clone(),
        secrets: channel.secret.iter().chain(old_secret).cloned().collect(),
        settings: channel.settings.clone(),
    }
}
