//! Sending what is due: one task for each channel that has work, so that none waits for another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Links;
use super::channel::{Courier, Destination, Outcome, Report};
use super::metrics::Metrics;
use super::queue::Dispatch;
use crate::engine::Language;
use crate::model::{ChannelKind, Id, Span, Time};
use crate::store::{Channel, ChannelState, Owner, Result, Store};

/// Each holds a socket, and a process commonly has 1,024.
const CHANNELS_AT_ONCE: usize = 400;
/// As many as the mailer has connections, so that no mail spends its time limit waiting for one.
const MAILS_AT_ONCE: usize = 8;
const LOOK_AGAIN: Span = Span(500);

/// Told of a subscription's notice that has been sent, and how long after its event.
pub(crate) type LatencyObserver = Box<dyn Fn(Id, Span) + Send + Sync>;

pub(crate) struct Outbox {
    pub(super) store: Store,
    pub(super) courier: Courier,
    pub(super) links: Links,
    pub(super) language: Arc<Language>,
    pub(super) retry: Vec<Span>,
    on_sent: LatencyObserver,
    metrics: Metrics,
    /// Channels queue here for the database, so that a push waits behind one of them at most.
    turn: Mutex<()>,
    mails: Semaphore,
}

impl Outbox {
    pub fn new(
        store: Store,
        courier: Courier,
        links: Links,
        language: Arc<Language>,
        retry: Vec<Span>,
        on_sent: LatencyObserver,
        registry: &mut Registry,
    ) -> Self {
        Self {
            store,
            courier,
            links,
            language,
            retry,
            on_sent,
            metrics: Metrics::new(registry),
            turn: Mutex::new(()),
            mails: Semaphore::new(MAILS_AT_ONCE),
        }
    }

    pub fn courier(&self) -> &Courier {
        &self.courier
    }

    /// Sends a sample report at once, outside the queue.
    pub async fn test(&self, channel: &Channel, owner: &Owner) -> Outcome {
        self.send(channel, &self.sample(channel, owner, Time::now()))
            .await
    }

    /// Runs until `stop`, and then until the attempts under way are recorded. Every node does.
    pub async fn send_reports(self: &Arc<Self>, store: Store, stop: &CancellationToken) {
        let mut tasks = JoinSet::new();
        let mut busy: HashMap<Id, tokio::task::Id> = HashMap::new();
        while !stop.is_cancelled() {
            let now = Time::now();
            let mut wake_at = now + LOOK_AGAIN;
            let channels = async {
                self.store
                    .read()
                    .await?
                    .channels_with_work(store.node(), busy.len() as i64 + 50)
                    .await
            };
            let channels = channels
                .await
                .inspect_err(|error| tracing::error!(%error, "the database failed on the outbox"));
            let mut channels = channels.unwrap_or_default();
            if store.is_shared() {
                // Nodes that went in the same order would keep finding that the other was first.
                fastrand::shuffle(&mut channels);
            }
            for channel in channels {
                if busy.contains_key(&channel.id) || busy.len() >= CHANNELS_AT_ONCE {
                    continue;
                }
                wake_at = wake_at.min(channel.due_at);
                if channel.due_at <= now {
                    let task = tasks.spawn(self.clone().drain(
                        store.clone(),
                        channel.id,
                        channel.due_at == Time::default(),
                        stop.clone(),
                    ));
                    busy.insert(channel.id, task.id());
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

    /// Sends a channel's reports in order, for as long as one is due. If it is `urgent`, its first
    /// goes ahead of the other channels'.
    async fn drain(
        self: Arc<Self>,
        store: Store,
        channel: Id,
        mut urgent: bool,
        stop: CancellationToken,
    ) {
        // An outcome is kept until it is stored, so that a database outage repeats no report.
        let mut last: Option<(Id, Outcome)> = None;
        loop {
            let step = async {
                let next = {
                    let _turn = if urgent {
                        None
                    } else {
                        Some(self.turn.lock().await)
                    };
                    self.advance(&store, channel, last.as_ref(), Time::now())
                        .await?
                };
                last = None;
                if let Some(dispatch) = next.filter(|_| !stop.is_cancelled()) {
                    let urgent = std::mem::take(&mut urgent);
                    let outcome = self.attempt(&store, &dispatch, urgent).await?;
                    last = Some((dispatch.report.id, outcome));
                }
                Result::Ok(())
            };
            match step.await {
                Ok(()) if last.is_none() => return,
                Ok(()) => {}
                Err(error) => {
                    tracing::error!(%error, %channel, "the database failed on the outbox");
                    let pause = tokio::time::sleep(Duration::from_secs(1));
                    if stop.run_until_cancelled(pause).await.is_none() {
                        return;
                    }
                }
            }
        }
    }

    async fn attempt(
        &self,
        store: &Store,
        Dispatch {
            report,
            channel,
            owner,
        }: &Dispatch,
        urgent: bool,
    ) -> Result<Outcome> {
        if channel.state != ChannelState::Active {
            let detail = format!("not sent: the channel is {}", channel.state);
            return Ok(Outcome::Refused { detail });
        }
        let (composed, origins) = self.compose(report, channel, owner).await?;
        let _connection = match channel.kind {
            ChannelKind::Email if !urgent => self.mails.acquire().await.ok(),
            _ => None,
        };
        let started = Instant::now();
        let outcome = store.while_sure(self.send(channel, &composed)).await;
        self.metrics
            .attempt_seconds
            .observe(started.elapsed().as_secs_f64());
        let label = match &outcome {
            Outcome::Delivered { .. } => {
                let oldest = composed
                    .notices
                    .first()
                    .map_or(report.created_at, |notice| notice.at);
                self.metrics
                    .notice_delay_seconds
                    .observe((Time::now() - oldest).duration().as_secs_f64());
                for (subscription, origin) in origins {
                    (self.on_sent)(subscription, Time::now() - origin);
                }
                "delivered"
            }
            Outcome::Retry { detail, .. }
            | Outcome::Refused { detail }
            | Outcome::Gone { detail } => {
                tracing::warn!(report = composed.id, kind = %channel.kind, "not delivered: {detail}");
                "failed"
            }
        };
        self.metrics
            .attempts
            .get_or_create(&[("kind", channel.kind.into_str()), ("outcome", label)])
            .inc();
        Ok(outcome)
    }

    async fn send(&self, channel: &Channel, report: &Report) -> Outcome {
        let still_signs = channel
            .old_secret_until
            .is_some_and(|until| Time::now() < until);
        let old_secret = channel.old_secret.iter().filter(|_| still_signs);
        let destination = Destination {
            kind: channel.kind,
            address: channel.address.clone(),
            secrets: channel.secret.iter().chain(old_secret).cloned().collect(),
        };
        self.courier.send(&destination, report).await
    }
}
