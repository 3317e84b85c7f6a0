//! The task that runs the node: its rounds, its own values, its results, and its leave.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::local::{Local, state_of};
use super::results::Results;
use super::{Federation, Shared};
use crate::dias::{Name, Outgoing};
use crate::model::lock;
use crate::runtime::{Observation, Runtime};
use crate::store::{Result, Store};

/// A node that finds no carrier in this many attempts is retracted after the grace, as if it had crashed.
const LEAVE_ATTEMPTS: usize = 4;
const LEAVE_PATIENCE: Duration = Duration::from_millis(750);

impl Federation {
    /// Runs until `stop`, and then leaves the federation, unless another node of the cluster goes on.
    /// The broker must have started.
    pub async fn run(
        self: Arc<Self>,
        runtime: Arc<Runtime>,
        store: Store,
        stop: CancellationToken,
    ) {
        self.plan
            .warnings
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        *lock(&self.shared) = Shared::new(&self.plan);
        let mut local = Local::new(&self.plan, store.clone());
        let work = async {
            let mut rounds = self.rounds();
            // The node's first word must have its values, or a restart would take them out for a moment.
            let mut results = loop {
                rounds.tick().await;
                let start = async {
                    self.measure(&mut local).await?;
                    Results::open(&self, &runtime, &store).await
                };
                if let Some(results) = logged(start.await) {
                    break results;
                }
            };
            // Each has its own pace: a slow database must not make the node look dead.
            let measuring = async {
                loop {
                    rounds.tick().await;
                    logged(self.measure(&mut local).await);
                }
            };
            let publishing = async {
                let mut rounds = self.rounds();
                loop {
                    rounds.tick().await;
                    logged(results.publish(&self).await);
                    self.share_global_state(&runtime);
                }
            };
            let mut talking = JoinSet::new();
            let (talk, fenced) = (self.clone().talk(), store.clone());
            talking.spawn(async move { fenced.while_sure(talk).await });
            tokio::join!(measuring, publishing)
        };
        stop.run_until_cancelled(work).await;
        if runtime.cluster().size() == 1 {
            self.leave().await;
        }
    }

    /// Rounds that are missed, as when the machine sleeps, are not made up for: they were no one else's silence.
    fn rounds(&self) -> Interval {
        let mut rounds = tokio::time::interval(self.plan.round.duration());
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        rounds
    }

    async fn measure(&self, local: &mut Local) -> Result<()> {
        let contributions = local.measure().await?;
        let mut shared = lock(&self.shared);
        shared.node.select(state_of(&contributions));
        shared.contributions = Some(contributions);
        Ok(())
    }

    async fn talk(self: Arc<Self>) {
        let (mut rounds, mut exchanges) = (self.rounds(), JoinSet::new());
        let mut roll = Roll::default();
        loop {
            rounds.tick().await;
            while exchanges.try_join_next().is_some() {}
            let outgoing = lock(&self.shared).node.tick();
            for outgoing in outgoing {
                let federation = self.clone();
                exchanges.spawn(async move { federation.exchange(outgoing).await });
            }
            roll.call(&self);
        }
    }

    async fn exchange(&self, outgoing: Outgoing) {
        if let Some(client) = &self.plan.client
            && let Some(answer) = client.send(outgoing).await
        {
            lock(&self.shared).node.handle(answer);
        }
    }

    async fn leave(&self) {
        lock(&self.shared).node.leave();
        for _ in 0..LEAVE_ATTEMPTS {
            let outgoing = lock(&self.shared).node.tick();
            let exchanges = join_all(outgoing.into_iter().map(|outgoing| self.exchange(outgoing)));
            tokio::time::timeout(LEAVE_PATIENCE, exchanges).await.ok();
        }
        if !lock(&self.shared).node.has_left() {
            tracing::info!("no peer took note of this node's leave");
        }
    }
}

fn logged<T>(outcome: Result<T>) -> Option<T> {
    outcome
        .inspect_err(|error| tracing::error!(%error, "aggregates are not up to date"))
        .ok()
}

/// Logs who comes and goes.
#[derive(Default)]
struct Roll {
    revision: u64,
    present: BTreeSet<Name>,
    has_warned: bool,
}

impl Roll {
    fn call(&mut self, federation: &Federation) {
        let shared = lock(&federation.shared);
        if shared.has_namesake() && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "another node is named {:?} too; set federation.node",
                federation.plan.name.as_str()
            );
        }
        let node = &shared.node;
        if std::mem::replace(&mut self.revision, node.revision()) == node.revision() {
            return;
        }
        let counted = node.members().filter(|member| member.state().is_some());
        let present: BTreeSet<Name> = counted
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

impl Federation {
    /// Lets expectations rest on the federation's figures, as on any other property.
    fn share_global_state(&self, runtime: &Runtime) {
        for feed in runtime.feeds() {
            let event_type = feed.source().event_type();
            if let Some(state) = self.global_state(Some(event_type)) {
                let figures = [
                    Some(state.publishers as f64),
                    Some(state.subscribers as f64),
                    state.event_rate,
                ];
                let event_type = event_type.to_owned();
                runtime.observe(Observation::GlobalState {
                    event_type,
                    figures,
                });
            }
        }
    }
}
