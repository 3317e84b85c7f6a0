//! The controller's state for one subscription: its expectations, delivery policy and time
//! satisfied.

use serde::{Deserialize, Serialize};

use super::demand::CapabilityClaim;
use super::expectation::{NegotiationStatus, TrackedExpectation};
use crate::model::{Id, Span, Time};
use crate::qoi::monitor::{Measurements, WatchTarget, Watchdogs};
use crate::qoi::property::Property;
use crate::qoi::{Expectation, Granularity, Pace, RateLimit, Satisfaction, ValueRange};

/// The parts of a subscription that matter to quality.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Subscriber {
    pub event_type: String,
    /// If this is empty, the controller forgets the subscription.
    pub expectations: Vec<Expectation>,
    /// The subscription's own `gather` and `frequency`, before any
    /// [`Action::Expedite`](crate::qoi::Action::Expedite).
    pub pace: Pace,
    /// Suspends all the expectations.
    pub paused: bool,
}

/// The state of a subscription's expectations that survives a restart. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExpectationState {
    expectations: Vec<(Expectation, NegotiationStatus)>,
    #[serde(rename = "tally")]
    time: SatisfiedTime,
}

#[cfg(test)]
impl ExpectationState {
    /// The stored expectations with their states, in the order written.
    pub fn feedback(&self) -> Vec<crate::qoi::Feedback> {
        self.expectations
            .iter()
            .map(|(spec, status)| status.feedback(spec))
            .collect()
    }
}

/// How a subscription's notices are throttled, timed and marked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::qoi) struct DeliveryPolicy {
    pub limit: Option<RateLimit>,
    pub pace: Option<Pace>,
    pub degraded: bool,
}

/// For how long a subscription has had an active expectation, and for how long a satisfied one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SatisfiedTime {
    active: Span,
    satisfied: Span,
    until: Time,
}

#[derive(Clone, Debug)]
pub(in crate::qoi) struct TrackedSubscription {
    /// In the order written.
    pub expectations: Vec<TrackedExpectation>,
    pub pace: Pace,
    /// The policy that the service last received.
    pub policy: DeliveryPolicy,
    /// The latencies of sent notices, except those about events before `since`.
    pub latencies: Measurements,
    since: Time,
    /// After an action on the subscription failed, no other is tried until this time.
    pub backoff_until: Time,
    pub underserved: bool,
    pub unsaved: bool,
    /// The subscription was loaded at a restart, so reapplying its policy is not logged.
    pub restored: bool,
    time: SatisfiedTime,
}

impl TrackedSubscription {
    pub fn start(
        subscriber: Subscriber,
        stored: Option<ExpectationState>,
        patience: Span,
        now: Time,
    ) -> Self {
        let restored = stored.is_some();
        let mut subscription = Self::new(subscriber, stored, now);
        subscription.restored = restored;
        // Downtime does not count against an attempt's timeout.
        for until in subscription
            .expectations
            .iter_mut()
            .filter_map(|expectation| expectation.status.trying_until.as_mut())
        {
            *until = (*until).max(now + patience);
        }
        subscription
    }

    pub fn edited(self, subscriber: Subscriber, now: Time) -> Self {
        let mut new = Self::new(subscriber, Some(self.state(now)), now);
        if !new.unsaved {
            (new.latencies, new.since) = (self.latencies, self.since);
            new.expectations
                .iter_mut()
                .zip(&self.expectations)
                .for_each(|(new, old)| new.carried_over = old.carried_over);
        }
        Self {
            policy: self.policy,
            unsaved: new.unsaved || self.unsaved,
            ..new
        }
    }

    /// An expectation keeps its state if `earlier` has one with the same ranges. The others start
    /// as pending.
    fn new(subscriber: Subscriber, earlier: Option<ExpectationState>, now: Time) -> Self {
        let Subscriber {
            expectations,
            pace,
            paused,
            ..
        } = subscriber;
        let no_time = SatisfiedTime {
            until: now,
            ..SatisfiedTime::default()
        };
        let (mut earlier, time) =
            earlier.map_or((Vec::new(), no_time), |it| (it.expectations, it.time));
        let unsaved = !earlier.iter().map(|(spec, _)| spec).eq(&expectations);
        let track = |spec: Expectation| {
            let active = !paused && !spec.suspended;
            let same = earlier
                .iter()
                .position(|(old, _)| old.requires_the_same(&spec));
            let status = same.map_or(NegotiationStatus::new(active), |at| earlier.remove(at).1);
            let requirement = |(name, range): (&String, &ValueRange)| match Property::named(name) {
                Property::Latency => {
                    let wait = |max| pace.capped_for_latency(max).longest_wait().0 as f64 / 1000.0;
                    let max = range.max.map(|max| max - wait(max));
                    (Property::Latency, ValueRange { min: None, max })
                }
                property => (property, *range),
            };
            let requirements = spec.require.iter().map(requirement).collect();
            TrackedExpectation {
                spec,
                active,
                requirements,
                status,
                carried_over: false,
            }
        };
        Self {
            expectations: expectations.into_iter().map(track).collect(),
            pace,
            policy: DeliveryPolicy::default(),
            latencies: Measurements::default(),
            since: now,
            backoff_until: Time::default(),
            underserved: false,
            unsaved,
            restored: false,
            time,
        }
    }

    pub fn active(&self) -> impl Iterator<Item = &TrackedExpectation> {
        self.expectations
            .iter()
            .filter(|expectation| expectation.active)
    }

    /// The indexes of the active expectations, the most useful first.
    pub fn ranking(&self) -> Vec<usize> {
        let mut ranking: Vec<_> = (0..self.expectations.len())
            .filter(|at| self.expectations[*at].active)
            .collect();
        let utility = |at: &usize| self.expectations[*at].spec.utility;
        ranking.sort_by(|a, b| utility(b).total_cmp(&utility(a)));
        ranking
    }

    pub fn claims(&self) -> impl Iterator<Item = &CapabilityClaim> {
        self.expectations
            .iter()
            .flat_map(|expectation| &expectation.status.claims)
    }

    /// Adds the subscription's ranges to the watchdogs or removes them, depending on `change`.
    pub fn watch(
        &self,
        id: Id,
        granularity: Granularity,
        watchdogs: &mut Watchdogs,
        change: fn(&mut Watchdogs, &Property, ValueRange, WatchTarget),
    ) {
        let target = match granularity {
            Granularity::Single => WatchTarget::Single(id),
            Granularity::Cumulative if self.underserved => WatchTarget::Underserved,
            Granularity::Cumulative => WatchTarget::Satisfied,
        };
        for (property, range) in self
            .active()
            .flat_map(|expectation| &expectation.requirements)
        {
            change(watchdogs, property, *range, target);
        }
    }

    /// Records a notice's latency, as both monitorlet and watchdog. Returns whether a state may
    /// have changed.
    pub fn record_latency(&mut self, latency: Span, now: Time) -> bool {
        let seconds = latency.0 as f64 / 1000.0;
        let differs = |expectation: &TrackedExpectation| {
            let in_range = expectation.range(&Property::Latency)?.contains(seconds);
            Some(in_range != (expectation.status.state == Satisfaction::Satisfied))
        };
        let fires = self.active().filter_map(differs).reduce(|a, b| a || b);
        if fires.is_none() || now - latency < self.since {
            return false;
        }
        self.latencies.add(seconds, now);
        fires == Some(true)
    }

    pub fn has(&self, state: Satisfaction) -> bool {
        self.expectations
            .iter()
            .any(|expectation| expectation.status.state == state)
    }

    /// Credits the time up to `now` to the present states. Call this before they change.
    pub fn credit_time(&mut self, now: Time) {
        self.time = self.time_at(now);
    }

    fn time_at(&self, now: Time) -> SatisfiedTime {
        let mut time = self.time;
        let elapsed = (now - time.until).0;
        if self
            .expectations
            .iter()
            .any(|it| it.status.state != Satisfaction::Suspended)
        {
            time.active.0 += elapsed;
        }
        if self.has(Satisfaction::Satisfied) {
            time.satisfied.0 += elapsed;
        }
        time.until = time.until.max(now);
        time
    }

    pub fn satisfied_share(&self, now: Time) -> Option<f64> {
        let time = self.time_at(now);
        (time.active > Span::ZERO).then(|| time.satisfied.0 as f64 / time.active.0 as f64)
    }

    pub fn state(&self, now: Time) -> ExpectationState {
        let pair = |expectation: &TrackedExpectation| {
            (expectation.spec.clone(), expectation.status.clone())
        };
        ExpectationState {
            expectations: self.expectations.iter().map(pair).collect(),
            time: self.time_at(now),
        }
    }
}
