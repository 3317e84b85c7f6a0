//! How far the nodes' results are from the truth, which only the simulator knows.

use std::collections::BTreeMap;

use serde::Serialize;

use super::network::Network;
use crate::dias::functions::SortedValues;
use crate::dias::{AggregateSummary, ShortName};

/// The mean over all running aggregators of each result's relative error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Accuracy {
    pub count_error: f64,
    pub sum_error: f64,
    pub average_error: f64,
    pub max_error: f64,
    /// The number of aggregators whose summary differs from the truth in any bit.
    pub inexact_nodes: usize,
}

impl Accuracy {
    /// Measures a network. The truth for a node covers the running nodes on its side of a
    /// partition.
    pub(in crate::dias) fn of(network: &Network, aggregate: &ShortName) -> Self {
        let present = network.sites.iter().filter(|site| !site.is_leaving);
        let present = present.filter_map(|site| Some((site, site.node.as_ref()?)));
        let mut values_by_side: BTreeMap<usize, SortedValues> = BTreeMap::new();
        for (site, _) in present.clone().filter(|(site, _)| site.role.disseminates()) {
            if let Some(weighted) = site.state.values().get(aggregate) {
                values_by_side
                    .entry(site.side)
                    .or_default()
                    .add(&site.name, *weighted);
            }
        }
        let truths: BTreeMap<usize, AggregateSummary> = (values_by_side.iter())
            .filter_map(|(side, tally)| Some((*side, tally.summary()?)))
            .collect();

        let aggregators = present.filter(|(site, _)| site.role.aggregates());
        let count = aggregators.clone().count() as f64;
        let mut accuracy = Self::default();
        for (site, node) in aggregators {
            let (found, truth) = (node.summary(aggregate), truths.get(&site.side));
            let error = |result: fn(&AggregateSummary) -> f64| {
                let (found, truth) = (
                    found.as_ref().map_or(0.0, result),
                    truth.map_or(0.0, result),
                );
                (found - truth).abs() / if truth == 0.0 { 1.0 } else { truth.abs() } / count
            };
            accuracy.count_error += error(|summary| summary.nodes as f64);
            accuracy.sum_error += error(|summary| summary.sum);
            accuracy.average_error += error(|summary| summary.average);
            accuracy.max_error += error(|summary| summary.max);
            accuracy.inexact_nodes += usize::from(found.as_ref() != truth);
        }
        accuracy
    }
}
