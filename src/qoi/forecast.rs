//! Dry runs: what would become of expectations that are not saved yet.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::balancer::{self, Negotiation};
use super::property::Property;
use super::registry::{Registry, TrackedExpectation, TrackedSource, TrackedSubscription};
use super::{Feedback, QoiSettings, Subscriber};
use crate::model::Time;

/// What would become of a subscription's expectations if it were saved now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Forecast {
    /// In a forecast, `pending` means that the service would adapt a source or has yet to measure
    /// it.
    pub expectations: Vec<Feedback>,
    /// The source that would lead.
    pub source: Option<String>,
    /// The rate that the source would be asked for, if that is more than now.
    pub sampling_rate: Option<f64>,
}

pub(super) fn forecast(
    registry: &Registry,
    subscriber: Subscriber,
    settings: &QoiSettings,
    now: Time,
) -> Forecast {
    let mut subscription = TrackedSubscription::start(subscriber, None, settings.patience, now);
    let leader = balancer::choose_leader(registry, &[&subscription], false, settings, now);
    let contributors = registry.contributors_with(leader, now);
    let contributors = balancer::sources_named(&registry.sources, &contributors);
    let mut negotiation = Negotiation::new(registry, leader, &contributors, settings, now);
    negotiation.worthwhile_rate = balancer::worthwhile_rate(
        &negotiation.matcher,
        leader,
        &[&subscription],
        settings.strategy,
    );
    negotiation.run(&mut subscription);
    let faster = |leader: &TrackedSource| {
        let claim = subscription.claims().find(|claim| {
            claim.urgent && claim.source == leader.name && claim.property == Property::SamplingRate
        })?;
        Some(claim.range.low().min(leader.max_rate()?))
            .filter(|rate| Some(*rate) > leader.asked_rate())
    };
    Forecast {
        expectations: subscription
            .expectations
            .iter()
            .map(TrackedExpectation::feedback)
            .collect(),
        source: leader.map(|leader| leader.name.to_string()),
        sampling_rate: leader.and_then(faster),
    }
}
