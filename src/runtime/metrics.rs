//! The runtime's Prometheus metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Counts by source and outcome.
#[derive(Clone, Default)]
pub(super) struct Outcomes(Family<[(&'static str, String); 2], Counter>);

impl Outcomes {
    pub fn add(&self, source: &str, outcome: &str, count: usize) {
        let labels = [
            ("source", source.to_owned()),
            ("outcome", outcome.to_owned()),
        ];
        self.0.get_or_create(&labels).inc_by(count as u64);
    }
}

pub(super) struct Metrics {
    pub views: Outcomes,
    pub payloads: Outcomes,
    pub poll_seconds: Histogram,
    pub filtered_events: Counter,
    pub matches: Counter,
    pub notices: Family<[(&'static str, &'static str); 1], Counter>,
    pub batch_seconds: Histogram,
    pub subscriptions: Gauge,
    pub unindexed: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        let metrics = Self {
            views: Outcomes::default(),
            payloads: Outcomes::default(),
            poll_seconds: seconds(),
            filtered_events: Counter::default(),
            matches: Counter::default(),
            notices: Family::default(),
            batch_seconds: seconds(),
            subscriptions: Gauge::default(),
            unindexed: Gauge::default(),
        };
        registry.register(
            "views",
            "Polls, pushes and messages",
            metrics.views.0.clone(),
        );
        registry.register(
            "payloads",
            "Payloads cut from views",
            metrics.payloads.0.clone(),
        );
        registry.register(
            "poll_seconds",
            "Time that a poll took",
            metrics.poll_seconds.clone(),
        );
        registry.register(
            "filtered_events",
            "Events that went through the filter",
            metrics.filtered_events.clone(),
        );
        registry.register(
            "matches",
            "Pairs of an event and a subscription that it matched",
            metrics.matches.clone(),
        );
        registry.register(
            "notices",
            "Notices made, one for each channel",
            metrics.notices.clone(),
        );
        registry.register(
            "batch_seconds",
            "Time that one of the writer's transactions took",
            metrics.batch_seconds.clone(),
        );
        registry.register(
            "subscriptions",
            "Subscriptions in the filter",
            metrics.subscriptions.clone(),
        );
        registry.register(
            "unindexed_subscriptions",
            "Those of them that no index serves",
            metrics.unindexed.clone(),
        );
        metrics
    }

    pub fn count_matching(&self, events: usize, matches: usize) {
        self.filtered_events.inc_by(events as u64);
        self.matches.inc_by(matches as u64);
    }
}
