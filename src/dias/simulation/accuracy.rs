//! How far the nodes' results are from the truth, which only the simulator knows.

use std::collections::BTreeMap;

use serde::Serialize;

use super::network::Network;
use crate::dias::tally::Tally;
use crate::dias::{Name, Summary};

/// The mean over all running aggregators of each result's relative error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Accuracy {
    pub count_error: f64,
    pub sum_error: f64,
    pub average_error: f64,
    pub max_error: f64,
    /// The aggregators whose results, with the deviation, the minimum and the top ten, differ in any bit.
    pub inexact_nodes: usize,
}

impl Accuracy {
    /// The truth for a node covers the running nodes on its side of a partition.
    pub(in crate::dias) fn of(network: &Network, aggregate: &Name) -> Self {
        let present = network.sites.iter().filter(|site| !site.is_leaving);
        let present = present.filter_map(|site| Some((site, site.node.as_ref()?)));
        let mut tallies: BTreeMap<usize, Tally> = BTreeMap::new();
        for (site, _) in present.clone().filter(|(site, _)| site.role.disseminates()) {
            if let Some(reading) = site.state.readings().get(aggregate) {
                tallies
                    .entry(site.side)
                    .or_default()
                    .add(&site.name, *reading);
            }
        }
        let truths: BTreeMap<usize, Summary> = (tallies.iter())
            .filter_map(|(side, tally)| Some((*side, tally.summary()?)))
            .collect();

        let aggregators = present.filter(|(site, _)| site.role.aggregates());
        let count = aggregators.clone().count() as f64;
        let mut accuracy = Self::default();
        for (site, node) in aggregators {
            let (found, truth) = (node.summary(aggregate), truths.get(&site.side));
            let error = |result: fn(&Summary) -> f64| {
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
