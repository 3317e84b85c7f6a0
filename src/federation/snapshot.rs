//! The federation's status, as pages and the API show it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::local::Contribution;
use super::result::AggregateResult;
use crate::dias::{NodeCounters, Role, ShortName, WeightedValue};
use crate::model::{Span, Time};

pub(crate) struct FederationStatus {
    pub node: ShortName,
    pub address: Arc<str>,
    pub role: Role,
    /// False without a secret. The aggregates then cover this node alone.
    pub is_federated: bool,
    /// The other nodes, by name.
    pub peers: Vec<PeerStatus>,
    /// The configured peers whose last message failed, each with the cause.
    pub unreachable: Vec<(Arc<str>, String)>,
    /// The configured aggregates, and then the built-in ones.
    pub aggregates: Vec<AggregateStatus>,
    pub counters: NodeCounters,
    pub warnings: Vec<String>,
}

pub(crate) struct PeerStatus {
    pub name: ShortName,
    pub address: Arc<str>,
    pub role: Role,
    /// False once the peer has left, or has been silent for too long.
    pub is_present: bool,
    /// The time since the peer's last sign of life, or since it was retracted.
    pub silence: Span,
    /// The peer's value for each aggregate.
    pub values: BTreeMap<ShortName, WeightedValue>,
    /// Why the last message to the peer failed, if it did.
    pub failure: Option<String>,
}

pub(crate) struct AggregateStatus {
    pub name: ShortName,
    pub is_builtin: bool,
    pub expect_nodes: Option<usize>,
    /// The last published result. `None` before the first, and on a node with no aggregator.
    pub result: Option<AggregateResult>,
    /// `None` if this node contributes no value.
    pub own: Option<Contribution>,
    /// The results since the service started, oldest first. Each point holds until the next.
    pub history: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Point {
    pub at: Time,
    pub nodes: usize,
    /// None if no node had a value.
    pub figures: Option<Figures>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figures {
    pub sum: f64,
    pub average: f64,
    pub min: f64,
    pub max: f64,
}

/// An aggregate's published results.
#[derive(Default)]
pub(super) struct ResultHistory {
    pub latest: Option<AggregateResult>,
    pub points: VecDeque<Point>,
}

impl ResultHistory {
    /// At `SPACING`, these points cover at least an hour.
    const MAX_POINTS: usize = 720;
    const SPACING: Span = Span::seconds(5);

    pub fn add(&mut self, at: Time, outcome: AggregateResult) {
        // The newest point is always kept. The previous one stays only if it is far enough from its
        // predecessor.
        let mut newest = self.points.iter().rev();
        if let (Some(last), Some(before)) = (newest.next(), newest.next())
            && last.at - before.at < Self::SPACING
        {
            self.points.pop_back();
        }
        if self.points.len() == Self::MAX_POINTS {
            self.points.pop_front();
        }
        let figures = outcome.summary.as_ref().map(|summary| Figures {
            sum: summary.sum,
            average: summary.average,
            min: summary.min,
            max: summary.max,
        });
        let nodes = outcome.nodes();
        self.points.push_back(Point { at, nodes, figures });
        self.latest = Some(outcome);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_is_thinned_and_bounded_but_ends_with_the_latest() {
        let mut history = ResultHistory::default();
        (0..=10_003)
            .for_each(|second| history.add(Time(second * 1000), AggregateResult::default()));
        let times: Vec<i64> = history
            .points
            .iter()
            .map(|point| point.at.0 / 1000)
            .collect();
        assert_eq!(times.len(), ResultHistory::MAX_POINTS);
        assert!(times.ends_with(&[9995, 10_000, 10_003]), "{times:?}");
    }
}
