use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(super) struct Metrics {
    /// By kind of channel and outcome.
    pub attempts: Family<[(&'static str, &'static str); 2], Counter>,
    pub attempt_seconds: Histogram,
    pub notice_delay_seconds: Histogram,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.001, 4.0, 11));
        let metrics = Self {
            attempts: Family::default(),
            attempt_seconds: seconds(),
            notice_delay_seconds: seconds(),
        };
        registry.register(
            "delivery_attempts",
            "Attempts to deliver a report",
            metrics.attempts.clone(),
        );
        registry.register(
            "delivery_attempt_seconds",
            "Time that an attempt took",
            metrics.attempt_seconds.clone(),
        );
        registry.register(
            "notice_delay_seconds",
            "Time from the making of a report's oldest notice to its delivery",
            metrics.notice_delay_seconds.clone(),
        );
        metrics
    }
}
