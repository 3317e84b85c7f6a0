//! Publishing the aggregates' results as events when they change, and reporting their outages.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::builtin::outage_name;
use super::config::FederationSettings;
use super::expected::ExpectedNodes;
use super::outages::Outages;
use super::result::{AggregateResult, EVENT_TYPE, StoredResult};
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
    expected: BTreeMap<ShortName, ExpectedNodes>,
    outages: Outages,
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
        let (mut waiting, mut expected) = (BTreeMap::new(), BTreeMap::new());
        let mut outages = Outages::default();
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
            let stored = stored
                .as_deref()
                .and_then(StoredResult::parse)
                .unwrap_or_default();
            // A restart ends no outage, and forgets no node.
            if stored.missing_nodes + stored.blind_nodes > 0 {
                outages.begin(&aggregate.name, 0);
            }
            let nodes = stored.nodes.min(settings.max_expected_nodes);
            waiting.insert(aggregate.name.clone(), nodes.max(1));
            let known = ExpectedNodes {
                count: stored.nodes + stored.missing_nodes,
                contributors: stored.top.into_iter().collect(),
            };
            expected.insert(aggregate.name.clone(), known);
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
            expected,
            outages,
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
        let now = self.record(settings, &mut lock(state), changed);
        self.revision = self.waiting.is_empty().then_some(revision);
        if let (Some(source), Some(names)) = (&self.source, self.outages.to_report(now)) {
            source
                .report_outages(&Vec::from_iter(names.iter().map(ShortName::as_str)))
                .await?;
            self.outages.reported_none = names.is_empty();
        }
        Ok(())
    }

    /// Notes the results that were just published, and returns the present round.
    fn record(
        &mut self,
        settings: &FederationSettings,
        state: &mut AgentState,
        published: Vec<(ShortName, AggregateResult)>,
    ) -> Round {
        let now = state.node.now();
        for (name, result) in published {
            self.waiting.remove(&name);
            let due = now + Outages::delay(settings.round);
            // At startup, wait for the grace period, in which sites that start together find each other.
            let is_forming = self
                .expected
                .get(&name)
                .is_some_and(|seen| seen.count <= result.nodes());
            match result.is_out() {
                false => self.outages.end(&name),
                true if is_forming && result.blind_nodes == 0 => {
                    self.outages.begin(&name, due.max(settings.protocol.grace))
                }
                true => self.outages.begin(&name, due),
            }
            state
                .histories
                .entry(name)
                .or_default()
                .add(Time::now(), result);
        }
        now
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
            let seen = self.expected.get_mut(name)?;
            let seen = seen.update(node, name, settings.max_expected_nodes);
            let outage = outage_name(name).and_then(|name| node.summary(&name));
            let mut result = AggregateResult {
                summary: node.summary(name),
                missing_nodes: 0,
                blind_nodes: outage.map_or(0, |outage| outage.nodes),
            };
            let expected = aggregate.expect_nodes.unwrap_or(seen);
            result.missing_nodes = expected.saturating_sub(result.nodes());
            let is_due = match self.waiting.get(name) {
                Some(nodes) => {
                    // A node whose source is out may have no value to wait for.
                    let heard = result.nodes().max(result.blind_nodes);
                    (self.has_joined && heard >= *nodes) || is_overdue(name)
                }
                None => {
                    state.histories.get(name).and_then(|it| it.latest.as_ref()) != Some(&result)
                }
            };
            is_due.then(|| (name.clone(), result))
        });
        (node.revision(), changed.collect())
    }
}
