//! The outbox's Prometheus metrics. They cover reports, but not system mail.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::channel::{Report, SendOutcome};
use crate::model::{ChannelKind, Time};

pub(super) struct DeliveryMetrics {
    /// By kind of channel and outcome.
    attempts: Family<[(&'static str, &'static str); 2], Counter>,
    attempt_seconds: Histogram,
    notice_delay_seconds: Histogram,
}

impl DeliveryMetrics {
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

    pub fn observe(
        &self,
        kind: ChannelKind,
        report: &Report,
        outcome: &SendOutcome,
        took: Duration,
    ) {
        self.attempt_seconds.observe(took.as_secs_f64());
        let label = if outcome.is_delivered() {
            let oldest = report
                .notices
                .first()
                .map_or(report.created, |notice| notice.at);
            let delay = (Time::now() - oldest).duration();
            self.notice_delay_seconds.observe(delay.as_secs_f64());
            "delivered"
        } else {
            "failed"
        };
        let labels = [("kind", kind.into_str()), ("outcome", label)];
        self.attempts.get_or_create(&labels).inc();
    }
}
