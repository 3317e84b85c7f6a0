//! Publishing the aggregates' results as events, when they change.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::config::FederationSettings;
use super::result::{AggregateResult, EVENT_TYPE, nodes_of_event};
use super::state::AgentState;
use crate::dias::{Round, ShortName};
use crate::model::{Time, lock};
use crate::runtime::{OwnSource, Runtime};
use crate::store::{Result, Store};

/// For how many rounds a starting node looks for peers before it assumes that it is alone.
const DISCOVERY_ROUNDS: Round = 5;

/// Publishes results, but holds them back after a start. A starting node knows only itself, and
/// publishing that would look like a sudden change. So an aggregate's event stays as it was until
/// the node has caught up and counts as many nodes as the event does, or until the grace is over.
pub(super) struct ResultPublisher {
    /// `None` if there never were aggregates, so that users are not offered a type that has no
    /// events.
    source: Option<OwnSource>,
    /// The aggregates not yet published since the start, each with the number of nodes that it
    /// waits for.
    waiting: BTreeMap<ShortName, usize>,
    has_joined: bool,
    /// The node's revision when all results were last published.
    revision: Option<u64>,
}

impl ResultPublisher {
    /// Also removes the events of aggregates that are no longer configured.
    pub async fn open(
        settings: &FederationSettings,
        runtime: &Runtime,
        store: &Store,
    ) -> Result<Self> {
        let mut waiting = BTreeMap::new();
        for aggregate in settings
            .aggregates
            .iter()
            .filter(|_| settings.role.aggregates())
        {
            let stored = store
                .read()
                .await?
                .present_event(EVENT_TYPE, aggregate.name.as_str())
                .await?;
            let nodes = stored
                .as_deref()
                .and_then(nodes_of_event)
                .filter(|_| settings.client.is_some());
            waiting.insert(aggregate.name.clone(), nodes.unwrap_or(0).max(1));
        }
        let stored = store.read().await?.sources().await?;
        let had_aggregates = stored.iter().any(|source| source.event_type == EVENT_TYPE);
        let mut source = None;
        if had_aggregates || !settings.aggregates.is_empty() {
            let own = source.insert(runtime.own_source(store, EVENT_TYPE).await?);
            own.retain(&Vec::from_iter(waiting.keys().map(ShortName::as_str)))
                .await?;
        }
        Ok(Self {
            source,
            waiting,
            has_joined: settings.seeds.is_empty(),
            revision: None,
        })
    }

    pub async fn publish(
        &mut self,
        settings: &FederationSettings,
        state: &Mutex<AgentState>,
    ) -> Result<()> {
        let (revision, changed) = self.changes(settings, &lock(state));
        let events: Vec<_> = changed
            .iter()
            .map(|(name, result)| result.event(name.as_str()))
            .collect();
        if let Some(source) = &self.source {
            source.publish(&events).await?;
        }
        let mut state = lock(state);
        for (name, result) in changed {
            self.waiting.remove(&name);
            state
                .histories
                .entry(name)
                .or_default()
                .add(Time::now(), result);
        }
        self.revision = self.waiting.is_empty().then_some(revision);
        Ok(())
    }

    fn changes(
        &mut self,
        settings: &FederationSettings,
        state: &AgentState,
    ) -> (u64, Vec<(ShortName, AggregateResult)>) {
        let node = &state.node;
        if self.revision == Some(node.revision()) || !settings.role.aggregates() {
            return (node.revision(), Vec::new());
        }
        self.has_joined |= node.is_caught_up()
            || (node.now() >= DISCOVERY_ROUNDS && node.neighbours().next().is_none());
        // The first measurement of the event rate may take longer than a short grace.
        let is_overdue =
            |name: &ShortName| node.now() >= settings.protocol.grace && !state.is_measuring(name);
        let changed = settings.aggregates.iter().filter_map(|aggregate| {
            let name = &aggregate.name;
            let result = AggregateResult::new(node.summary(name), aggregate.expect_nodes);
            let is_due = match self.waiting.get(name) {
                Some(nodes) => (self.has_joined && result.nodes() >= *nodes) || is_overdue(name),
                None => {
                    state.histories.get(name).and_then(|it| it.latest.as_ref()) != Some(&result)
                }
            };
            is_due.then(|| (name.clone(), result))
        });
        (node.revision(), changed.collect())
    }
}
