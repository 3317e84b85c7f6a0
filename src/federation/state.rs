//! The agent's state, and what can be read from it.

use std::collections::BTreeMap;

use super::builtin;
use super::config::FederationSettings;
use super::local::Contributions;
use super::snapshot::{AggregateStatus, FederationStatus, PeerStatus, ResultHistory};
use crate::dias::{DiasNode, Identity, Round, ShortName};
use crate::model::Time;

/// The state that the agent, peers' requests and pages share. Its lock is never held across an
/// `await`.
pub(super) struct AgentState {
    pub node: DiasNode,
    /// `None` until the first measurement.
    pub contributions: Option<Contributions>,
    pub histories: BTreeMap<ShortName, ResultHistory>,
    pub saw_duplicate_name: bool,
}

impl AgentState {
    /// Starts a new incarnation, which knows no peers and has no values.
    pub fn new(settings: &FederationSettings) -> Self {
        let identity = Identity {
            name: settings.name.clone(),
            address: settings.address.clone(),
            role: settings.role,
            incarnation: Time::now().0.try_into().unwrap_or(0),
        };
        Self {
            node: DiasNode::new(
                identity,
                settings.seeds.clone(),
                settings.protocol,
                fastrand::u64(..),
            ),
            contributions: None,
            histories: BTreeMap::new(),
            saw_duplicate_name: false,
        }
    }

    /// Whether another node uses this node's name. Being superseded a few times only means that the
    /// clock was set back.
    pub fn has_duplicate_name(&self) -> bool {
        self.saw_duplicate_name || self.node.counters().superseded > 3
    }

    /// Whether this is a built-in aggregate whose first measurement is still to come.
    pub fn is_measuring(&self, aggregate: &ShortName) -> bool {
        let has_value = self
            .contributions
            .as_ref()
            .is_some_and(|own| own.contains_key(aggregate));
        !has_value && builtin::names().any(|name| name == *aggregate)
    }

    pub fn snapshot(&self, settings: &FederationSettings) -> FederationStatus {
        let aggregates = settings.aggregates.iter().map(|aggregate| {
            let history = self.histories.get(&aggregate.name);
            AggregateStatus {
                name: aggregate.name.clone(),
                is_builtin: builtin::names().any(|name| name == aggregate.name),
                expect_nodes: aggregate.expect_nodes,
                result: history.and_then(|history| history.latest.clone()),
                own: self
                    .contributions
                    .as_ref()
                    .and_then(|own| own.get(&aggregate.name).copied()),
                history: history
                    .iter()
                    .flat_map(|history| &history.points)
                    .copied()
                    .collect(),
            }
        });
        let duplicate_name = self
            .has_duplicate_name()
            .then(|| "federation.node: another node has this name too".to_owned());
        FederationStatus {
            node: settings.name.clone(),
            address: settings.address.clone(),
            role: settings.role,
            is_federated: settings.client.is_some(),
            peers: self.peers(settings),
            unreachable: settings
                .seeds
                .iter()
                .filter_map(|seed| Some((seed.clone(), settings.failure(seed)?)))
                .collect(),
            aggregates: aggregates.collect(),
            counters: self.node.counters(),
            warnings: settings
                .warnings
                .iter()
                .cloned()
                .chain(duplicate_name)
                .collect(),
        }
    }

    /// The sums of the built-in aggregates, in the order of [`builtin::ALL`], for one type or for all.
    /// `None` if no node has a source of the type, or this node has no aggregator.
    pub fn global_state(&self, event_type: Option<&str>) -> Option<[Option<f64>; 3]> {
        let summary = |aggregate| self.node.summary(&builtin::name(aggregate, event_type)?);
        let sums = builtin::ALL.map(|aggregate| Some(summary(aggregate)?.sum));
        let [publishers, subscribers, _] = sums;
        publishers.and(subscribers).map(|_| sums)
    }

    /// The nodes in the member table, and those that so far are known only from gossip.
    fn peers(&self, settings: &FederationSettings) -> Vec<PeerStatus> {
        let node = &self.node;
        let status = |peer: &Identity, silence: Round| PeerStatus {
            name: peer.name.clone(),
            address: peer.address.clone(),
            role: peer.role,
            is_present: true,
            silence: settings.round * silence.cast_signed(),
            values: BTreeMap::new(),
            failure: settings.failure(&peer.address),
        };
        let members = node.members().map(|member| PeerStatus {
            is_present: member.state().is_some(),
            values: member
                .state()
                .map(|state| state.values().clone())
                .unwrap_or_default(),
            ..status(member.identity(), node.now() - member.last_seen)
        });
        let mut peers: Vec<PeerStatus> = members
            .chain(node.neighbours().map(|(peer, age)| status(peer, age)))
            .collect();
        peers.sort_by(|a, b| a.name.cmp(&b.name));
        peers.dedup_by(|a, b| a.name == b.name);
        peers
    }
}
