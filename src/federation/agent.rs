//! The agent: runs the site's DIAS node, measures its values, publishes its results, and leaves at
//! shutdown.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::HeaderMap;
use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::config::FederationSettings;
use super::local::{LocalValues, state_of};
use super::publish::ResultPublisher;
use super::snapshot::FederationStatus;
use super::state::AgentState;
use super::transport::{self, PeerRejection};
use crate::dias::{self, DiasMessage, OutgoingMessage, ShortName};
use crate::model::lock;
use crate::runtime::{QualityObservation, Runtime};
use crate::store::{self, Store};

/// A node that reaches no backup in this many attempts is retracted after the grace, as if it had
/// crashed.
const LEAVE_ATTEMPTS: usize = 4;
const LEAVE_TIMEOUT: Duration = Duration::from_millis(750);

/// This site's member of the federation.
pub(crate) struct Federation {
    pub(super) settings: FederationSettings,
    pub(super) state: Mutex<AgentState>,
}

impl Federation {
    /// The agent does nothing until it is [run](Self::run).
    pub fn new(settings: FederationSettings) -> Self {
        let state = Mutex::new(AgentState::new(&settings));
        Self { settings, state }
    }

    /// Whether a request is a peer's message, judging by its path and its signed header.
    pub fn is_from_peer(&self, path: &str, headers: &HeaderMap) -> bool {
        let client = self.settings.client.as_ref();
        client.is_some_and(|client| transport::is_signed_request(&client.key, path, headers))
    }

    /// The route for peers' messages. It is empty without a secret.
    pub fn router<S: Clone + Send + Sync + 'static>(self: &Arc<Self>) -> Router<S> {
        let Some(client) = &self.settings.client else {
            return Router::new();
        };
        let federation = self.clone();
        transport::router(
            client.key.clone(),
            Box::new(move |message| federation.receive(message)),
        )
    }

    pub(super) fn receive(
        &self,
        message: DiasMessage,
    ) -> Result<Option<DiasMessage>, PeerRejection> {
        let (mut state, sender) = (lock(&self.state), message.sender());
        if sender.name == self.settings.name && sender.address != self.settings.address {
            state.saw_duplicate_name = true;
            return Err(PeerRejection::DuplicateName);
        }
        if state.contributions.is_none() {
            return Err(PeerRejection::Starting);
        }
        Ok(dias::receive(&mut state.node, message))
    }

    pub fn snapshot(&self) -> FederationStatus {
        lock(&self.state).snapshot(&self.settings)
    }

    /// Runs until `stop`. It then leaves the federation, unless another node of the cluster takes
    /// over. The runtime must have started.
    pub async fn run(
        self: Arc<Self>,
        runtime: Arc<Runtime>,
        store: Store,
        stop: CancellationToken,
    ) {
        for warning in &self.settings.warnings {
            tracing::warn!("{warning}");
        }
        *lock(&self.state) = AgentState::new(&self.settings);
        let mut local = LocalValues::new(&self.settings, store.clone());
        let work = async {
            let mut rounds = self.rounds();
            // Measure before the first message, or a restart would briefly remove this site's
            // values everywhere.
            let mut publisher = loop {
                rounds.tick().await;
                let start = async {
                    self.measure(&mut local).await?;
                    ResultPublisher::open(&self.settings, &runtime, &store).await
                };
                if let Some(publisher) = log_error(start.await) {
                    break publisher;
                }
            };
            // The three loops run independently, so that a slow database does not make the node
            // look dead.
            let measuring = async {
                loop {
                    rounds.tick().await;
                    log_error(self.measure(&mut local).await);
                }
            };
            let publishing = async {
                let mut rounds = self.rounds();
                loop {
                    rounds.tick().await;
                    log_error(publisher.publish(&self.settings, &self.state).await);
                    self.share_global_state(&runtime);
                }
            };
            let mut protocol_task = JoinSet::new();
            let (protocol, fenced) = (self.clone().run_protocol(), store.clone());
            protocol_task.spawn(async move { fenced.while_member(protocol).await });
            tokio::join!(measuring, publishing)
        };
        stop.run_until_cancelled(work).await;
        if runtime.cluster().size() == 1 {
            self.leave().await;
        }
    }

    /// A timer for rounds. Missed rounds, as when the machine sleeps, are skipped, or they would
    /// count as the peers' silence.
    fn rounds(&self) -> Interval {
        let mut rounds = tokio::time::interval(self.settings.round.duration());
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        rounds
    }

    async fn measure(&self, local: &mut LocalValues) -> store::Result<()> {
        let contributions = local.measure().await?;
        let mut state = lock(&self.state);
        state.node.select(state_of(&contributions));
        state.contributions = Some(contributions);
        Ok(())
    }

    /// Passes the built-in aggregates to the expectation controller, so that expectations can
    /// require them.
    fn share_global_state(&self, runtime: &Runtime) {
        let sources = runtime.running_sources();
        let types = BTreeSet::from_iter(sources.iter().map(|one| one.source().event_type()));
        for event_type in types {
            let state = lock(&self.state).global_state(Some(event_type));
            if let Some(figures) = state {
                let event_type = event_type.to_owned();
                runtime.quality().observe(QualityObservation::GlobalState {
                    event_type,
                    figures,
                });
            }
        }
    }

    async fn run_protocol(self: Arc<Self>) {
        let (mut rounds, mut exchanges) = (self.rounds(), JoinSet::new());
        let mut membership = MembershipLog::default();
        loop {
            rounds.tick().await;
            while exchanges.try_join_next().is_some() {}
            let outgoing = dias::begin_round(&mut lock(&self.state).node);
            for outgoing in outgoing {
                let federation = self.clone();
                exchanges.spawn(async move { federation.exchange(outgoing).await });
            }
            membership.update(&self);
        }
    }

    async fn exchange(&self, outgoing: OutgoingMessage) {
        if let Some(client) = &self.settings.client
            && let Some(response) = client.send(outgoing).await
        {
            dias::receive(&mut lock(&self.state).node, response);
        }
    }

    async fn leave(&self) {
        lock(&self.state).node.leave();
        for _ in 0..LEAVE_ATTEMPTS {
            let outgoing = dias::begin_round(&mut lock(&self.state).node);
            let exchanges = join_all(outgoing.into_iter().map(|outgoing| self.exchange(outgoing)));
            tokio::time::timeout(LEAVE_TIMEOUT, exchanges).await.ok();
        }
        if !lock(&self.state).node.has_left() {
            tracing::info!("no peer took note of this node's leave");
        }
    }
}

fn log_error<T>(result: store::Result<T>) -> Option<T> {
    result
        .inspect_err(|error| tracing::error!(%error, "aggregates are not up to date"))
        .ok()
}

/// Logs the nodes that join and leave.
#[derive(Default)]
struct MembershipLog {
    revision: u64,
    present: BTreeSet<ShortName>,
    has_warned: bool,
}

impl MembershipLog {
    fn update(&mut self, federation: &Federation) {
        let state = lock(&federation.state);
        if state.has_duplicate_name() && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "another node is named {:?} too; set federation.node",
                federation.settings.name.as_str()
            );
        }
        let node = &state.node;
        if std::mem::replace(&mut self.revision, node.revision()) == node.revision() {
            return;
        }
        let counted = node.members().filter(|member| member.state().is_some());
        let present: BTreeSet<ShortName> = counted
            .map(|member| member.identity().name.clone())
            .collect();
        for node in present.difference(&self.present) {
            tracing::info!(node = node.as_str(), "joined the federation");
        }
        for node in self.present.difference(&present) {
            tracing::info!(node = node.as_str(), "left the federation, or fell silent");
        }
        self.present = present;
    }
}
