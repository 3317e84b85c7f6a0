//! A running source. Every node takes its pushes, one has the lease to [read](super::reading) it,
//! and one that of each of its [subjects](super::subject).

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::intake::Intake;
use super::writer::EVENTS_PER_BATCH;
use super::{reading, subject};
use crate::model::{Id, Time, lock};
use crate::sources::{Kind, Source, View};
use crate::store::{LeaseKey, Result, Store};

const PUSHES_WAITING: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PushError {
    #[error("too many pushes are waiting for this source")]
    Busy,
    /// Part of the view may be stored. Pushing it again does no harm.
    #[error("the view could not be stored")]
    NotStored,
}

struct Push {
    /// With the store that admitted it. With none, it only waits for those before it.
    view: Option<(View, Store)>,
    began: Time,
    stored: oneshot::Sender<()>,
    /// The sender's share of memory, which the view holds for as long as it waits.
    _allowance: Box<dyn Send + Sync>,
}

pub(crate) struct Feed {
    intake: Intake,
    pushes: mpsc::Sender<Push>,
    /// Since when pushes could be stored without a break. A thing is not absent while nobody listens.
    hearing_since: Mutex<Time>,
    pub(super) stop: CancellationToken,
    stopped: CancellationToken,
}

impl Feed {
    pub(super) fn start(intake: Intake, tasks: &TaskTracker, stop: CancellationToken) -> Arc<Self> {
        let (pushes, inbox) = mpsc::channel(PUSHES_WAITING);
        let feed = Arc::new(Self {
            intake,
            pushes,
            hearing_since: Mutex::default(),
            stop,
            stopped: CancellationToken::new(),
        });
        tasks.spawn(feed.clone().run(inbox));
        feed
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.intake.source
    }

    /// The ID of its record in the store.
    pub fn id(&self) -> Id {
        self.intake.id
    }

    /// Has the node that reads it start a poll, and does not wait for that.
    pub fn poll_now(self: Arc<Self>) {
        tokio::spawn(async move {
            let cluster = &self.intake.writer.cluster;
            if cluster.call::<()>(reading_of(self.id()), ()).await.is_err() {
                tracing::warn!(
                    source = self.source().name(),
                    "no node could be asked to poll it"
                );
            }
        });
    }

    /// Returns once the view is durable. `allowance` is dropped when the view is.
    pub async fn push(
        &self,
        view: View,
        admitted: Store,
        allowance: impl Send + Sync + 'static,
    ) -> std::result::Result<(), PushError> {
        let (push, confirmed) = self.enclose(Some((view, admitted)), allowance);
        self.pushes.try_send(push).map_err(|_| PushError::Busy)?;
        confirmed.await.map_err(|_| PushError::NotStored)
    }

    /// Returns once the pushes that are waiting on this node have had their turn.
    pub(super) async fn flush(&self) {
        let (push, confirmed) = self.enclose(None, ());
        self.pushes.send(push).await.ok();
        confirmed.await.ok();
    }

    pub(super) fn note_deafness(&self) {
        *lock(&self.hearing_since) = self.intake.writer.now();
    }

    pub(super) fn hearing_since(&self) -> Time {
        *lock(&self.hearing_since)
    }

    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    fn enclose(
        &self,
        view: Option<(View, Store)>,
        allowance: impl Send + Sync + 'static,
    ) -> (Push, oneshot::Receiver<()>) {
        let (stored, confirmed) = oneshot::channel();
        let push = Push {
            view,
            began: self.intake.writer.now(),
            stored,
            _allowance: Box::new(allowance),
        };
        (push, confirmed)
    }

    async fn run(self: Arc<Self>, inbox: mpsc::Receiver<Push>) {
        let _signal_end = self.stopped.clone().drop_guard();
        let (intake, source) = (&self.intake, self.source());
        let is_work = source.every().is_some() || source.kind() == Kind::Broker;
        let read = |store, calls| reading::run(&self, intake.on(store), calls);
        let cluster = &intake.writer.cluster;
        let follow = |name: &String| {
            let (duty, stop) = (
                LeaseKey {
                    source: intake.id,
                    name: name.clone(),
                },
                &self.stop,
            );
            let name = name.clone();
            cluster.lead(duty, true, stop, move |store, _| {
                subject::run(intake.on(store), name.clone(), stop.clone())
            })
        };
        tokio::join!(
            self.take_pushes(inbox),
            cluster.lead(reading_of(intake.id), is_work, &self.stop, read),
            join_all(source.subjects().iter().map(follow)),
        );
    }

    /// Pushes that have been waiting together share a commit.
    async fn take_pushes(&self, mut inbox: mpsc::Receiver<Push>) {
        let size = |push: &Push| {
            push.view
                .as_ref()
                .map_or(0, |(view, _)| view.events.len())
                .max(1)
        };
        while let Some(Some(first)) = self.stop.run_until_cancelled(inbox.recv()).await {
            let mut events = size(&first);
            let mut pushes = vec![first];
            while events < EVENTS_PER_BATCH
                && let Ok(push) = inbox.try_recv()
            {
                events += size(&push);
                pushes.push(push);
            }
            if let Err(error) = self.store(pushes).await {
                self.note_deafness();
                tracing::error!(source = self.source().name(), %error, "pushes could not be stored");
            }
        }
    }

    async fn store(&self, mut pushes: Vec<Push>) -> Result<()> {
        let newest = pushes
            .iter()
            .rev()
            .find_map(|push| Some(push.view.as_ref()?.1.clone()));
        if let Some(store) = newest {
            pushes.retain(|push| {
                push.view
                    .as_ref()
                    .is_none_or(|(_, admitted)| admitted.node() == store.node())
            });
            let views: Vec<&View> = pushes
                .iter()
                .flat_map(|push| &push.view)
                .map(|(view, _)| view)
                .collect();
            self.intake
                .on(store)
                .take_pushes(&views, pushes[0].began)
                .await?;
        }
        for push in pushes {
            push.stored.send(()).ok();
        }
        Ok(())
    }
}

pub(super) fn reading_of(source: Id) -> LeaseKey {
    LeaseKey {
        source,
        name: String::new(),
    }
}
