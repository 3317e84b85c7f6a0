//! Publishing the aggregates' results as events, when they change.

use std::collections::BTreeMap;

use super::Federation;
use super::outcome::{EVENT_TYPE, Outcome, nodes_of_event};
use crate::dias::{Name, Round};
use crate::model::{Time, lock};
use crate::runtime::{OwnSource, Runtime};
use crate::store::{Result, Store};

/// For how many rounds a node that starts looks for its peers before it takes itself to be alone.
const SEARCH: Round = 5;

/// A node that starts knows only itself, and to publish that would pass for a sudden change in the federation. So an
/// aggregate's event stays as it was until the node has caught up and counts as many nodes as the event does, or
/// until the grace is over.
pub(super) struct Results {
    /// None where there never were aggregates, so that no type of event is offered that never comes.
    source: Option<OwnSource>,
    /// The aggregates not yet published in this run, each with the nodes that it waits for.
    waiting: BTreeMap<Name, usize>,
    has_joined: bool,
    /// The node's revision when all results were last published.
    revision: Option<u64>,
}

impl Results {
    /// Also ends the events of aggregates that are no longer configured.
    pub async fn open(federation: &Federation, runtime: &Runtime, store: &Store) -> Result<Self> {
        let plan = &federation.plan;
        let mut waiting = BTreeMap::new();
        for aggregate in plan.aggregates.iter().filter(|_| plan.role.aggregates()) {
            let stored = store
                .read()
                .await?
                .present_event(EVENT_TYPE, aggregate.name.as_str())
                .await?;
            let nodes = stored
                .as_deref()
                .and_then(nodes_of_event)
                .filter(|_| plan.client.is_some());
            waiting.insert(aggregate.name.clone(), nodes.unwrap_or(0).max(1));
        }
        let stored = store.read().await?.sources().await?;
        let had_aggregates = stored.iter().any(|source| source.event_type == EVENT_TYPE);
        let mut source = None;
        if had_aggregates || !plan.aggregates.is_empty() {
            let own = source.insert(runtime.own_source(store, EVENT_TYPE).await?);
            own.retain(&Vec::from_iter(waiting.keys().map(Name::as_str)))
                .await?;
        }
        Ok(Self {
            source,
            waiting,
            has_joined: plan.seeds.is_empty(),
            revision: None,
        })
    }

    pub async fn publish(&mut self, federation: &Federation) -> Result<()> {
        let (revision, changed) = self.changes(federation);
        let events: Vec<_> = changed
            .iter()
            .map(|(name, outcome)| outcome.event(name.as_str()))
            .collect();
        if let Some(source) = &self.source {
            source.publish(&events).await?;
        }
        let mut shared = lock(&federation.shared);
        for (name, outcome) in changed {
            self.waiting.remove(&name);
            shared
                .records
                .entry(name)
                .or_default()
                .add(Time::now(), outcome);
        }
        self.revision = self.waiting.is_empty().then_some(revision);
        Ok(())
    }

    fn changes(&mut self, federation: &Federation) -> (u64, Vec<(Name, Outcome)>) {
        let (plan, shared) = (&federation.plan, lock(&federation.shared));
        let node = &shared.node;
        if self.revision == Some(node.revision()) || !plan.role.aggregates() {
            return (node.revision(), Vec::new());
        }
        self.has_joined |=
            node.is_caught_up() || (node.now() >= SEARCH && node.neighbours().next().is_none());
        // An event rate takes its first measurement longer than a short grace lasts.
        let is_overdue =
            |name: &Name| node.now() >= plan.settings.grace && !shared.is_measuring(name);
        let changed = plan.aggregates.iter().filter_map(|aggregate| {
            let name = &aggregate.name;
            let outcome = Outcome::new(node.summary(name), aggregate.expect_nodes);
            let is_due = match self.waiting.get(name) {
                Some(nodes) => (self.has_joined && outcome.nodes() >= *nodes) || is_overdue(name),
                None => {
                    shared
                        .records
                        .get(name)
                        .and_then(|record| record.latest.as_ref())
                        != Some(&outcome)
                }
            };
            is_due.then(|| (name.clone(), outcome))
        });
        (node.revision(), changed.collect())
    }
}
