//! The controller's state for one expectation.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::demand::CapabilityClaim;
use crate::model::{Span, Time};
use crate::qoi::property::Property;
use crate::qoi::{
    Expectation, Feedback, RateLimit, Reason, Satisfaction, UnsatisfiedCause, ValueRange,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::qoi) struct NegotiationStatus {
    pub state: Satisfaction,
    pub cause: Option<UnsatisfiedCause>,
    pub reasons: Vec<Reason>,
    pub claims: Vec<CapabilityClaim>,
    /// The expectation does not hold, but keeps its claims until this time.
    pub trying_until: Option<Time>,
    /// Sources that did not deliver, and when each may be tried again.
    #[serde(rename = "resting")]
    pub retry_at: BTreeMap<Arc<str>, Time>,
}

impl NegotiationStatus {
    pub fn new(active: bool) -> Self {
        let state = if active {
            Satisfaction::Pending
        } else {
            Satisfaction::Suspended
        };
        Self {
            state,
            cause: None,
            reasons: Vec::new(),
            claims: Vec::new(),
            trying_until: None,
            retry_at: BTreeMap::new(),
        }
    }

    /// Whether the change is worth a write. The values in `reasons` are ignored, as they change all
    /// the time.
    pub fn differs_from(&self, old: &Self) -> bool {
        (self.state, self.cause, self.trying_until) != (old.state, old.cause, old.trying_until)
            || (&self.claims, &self.retry_at) != (&old.claims, &old.retry_at)
            || !self
                .reasons
                .iter()
                .map(|r| &r.property)
                .eq(old.reasons.iter().map(|r| &r.property))
    }

    pub fn feedback(&self, spec: &Expectation) -> Feedback {
        let (state, cause, reasons) = (self.state, self.cause, self.reasons.clone());
        Feedback {
            expectation: spec.clone(),
            state,
            reasons,
            cause,
        }
    }
}

/// One expectation with its status.
#[derive(Clone, Debug)]
pub(in crate::qoi) struct TrackedExpectation {
    pub spec: Expectation,
    pub active: bool,
    /// What a source must provide. For latency, that is the maximum less the wait for a report.
    pub requirements: Vec<(Property, ValueRange)>,
    pub status: NegotiationStatus,
    /// The expectation stays satisfied while a new leader, which was sped up for it, is being
    /// measured.
    pub carried_over: bool,
}

impl TrackedExpectation {
    pub fn range(&self, property: &Property) -> Option<ValueRange> {
        self.spec.require.get(property.name()).copied()
    }

    pub fn is_served(&self) -> bool {
        self.status.state == Satisfaction::Satisfied || self.status.trying_until.is_some()
    }

    pub fn limit(&self) -> Option<RateLimit> {
        let gap = Span((60_000.0 / self.range(&Property::SamplingRate)?.max?).ceil() as i64);
        Some(RateLimit {
            gap: gap.min(Span::days(365)),
            excess: self.spec.excess,
        })
    }

    pub fn max_latency(&self) -> Option<f64> {
        self.range(&Property::Latency)?.max
    }

    pub fn feedback(&self) -> Feedback {
        self.status.feedback(&self.spec)
    }

    pub fn set(&mut self, state: Satisfaction, cause: Option<UnsatisfiedCause>) {
        (self.status.state, self.status.cause) = (state, cause);
    }

    pub fn release(&mut self) {
        self.status.claims.clear();
        self.status.trying_until = None;
        self.carried_over = false;
    }

    pub fn decline(&mut self, cause: UnsatisfiedCause) {
        self.release();
        self.set(Satisfaction::Unsatisfied, Some(cause));
    }

    /// Replaces the claims, but never lowers one that stands: the measurements that it was computed
    /// from change once it is met, so it would oscillate.
    pub fn claim(&mut self, mut claims: Vec<CapabilityClaim>, may_grow: bool) {
        for claim in &mut claims {
            let mut earlier = self.status.claims.iter();
            if let Some(old) =
                earlier.find(|old| (&old.source, &old.property) == (&claim.source, &claim.property))
            {
                claim.urgent = old.urgent || (may_grow && claim.urgent);
                if !may_grow || old.range.low() > claim.range.low() {
                    claim.range = old.range;
                }
            }
        }
        self.status.claims = claims;
    }
}
