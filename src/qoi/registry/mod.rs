//! The Registry: the controller's state for each type of event. It holds the sources with their
//! capabilities, the subscriptions with their expectations, and the claims that connect the two.
//! Every other part of the controller reads or updates it.

mod coverage;
mod demand;
mod expectation;
mod source;
mod subscription;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coverage::Coverage;
pub(super) use demand::{CapabilityClaim, Demand};
pub(super) use expectation::TrackedExpectation;
pub(crate) use source::{FOLLOW_FALLBACK, FOLLOW_HEARTBEAT, PublisherSpec, SourceQualityState};
pub(super) use source::{Liveness, TrackedSource};
pub(super) use subscription::{DeliveryPolicy, TrackedSubscription};
pub(crate) use subscription::{ExpectationState, Subscriber};

use super::monitor::{WatchTarget, Watchdogs};
use super::property::Property;
use super::{Granularity, QoiSettings};
use crate::model::{Id, Time};

/// The controller's state for one type of event. Types never affect each other.
#[derive(Debug, Default)]
pub(super) struct Registry {
    /// Sorted by rank.
    pub sources: Vec<TrackedSource>,
    /// The source that is preferred for every thing that it reports.
    pub leader: Option<Arc<str>>,
    pub coverage: Coverage,
    /// The sources of things that the leader does not report. Expectations are checked against
    /// these and the leader.
    pub contributors: BTreeSet<Arc<str>>,
    /// The previous leader, if the last plan changed the leader.
    pub former_leader: Option<Arc<str>>,
    /// The source that the service was asked to rank first.
    pub pinned: Option<Arc<str>>,
    pub subscriptions: BTreeMap<Id, TrackedSubscription>,
    pub demand: Demand,
    pub watchdogs: Watchdogs,
    /// Subscriptions that are not served under their most useful expectation.
    pub underserved: BTreeSet<Id>,
    /// Subscriptions to negotiate.
    pub due: BTreeSet<Id>,
    /// When attempts time out. An entry may remain after its attempt has ended.
    pub deadlines: BTreeSet<(Time, Id)>,
    /// When the underserved subscriptions are next negotiated together. This catches changes of
    /// adjustable range and cost, which no watchdog sees.
    pub review_at: Time,
    /// A cycle visits every source, so with many of them the next one waits until this time, unless
    /// a subscription is due.
    pub paused_until: Time,
    /// Demand or sources have changed since the last plan.
    pub needs_plan: bool,
    /// The next plan undoes an adaptation that did not work.
    pub rolling_back: bool,
}

impl Registry {
    pub fn source(&self, name: &str) -> Option<&TrackedSource> {
        self.sources.iter().find(|source| &*source.name == name)
    }

    pub fn source_mut(&mut self, name: &str) -> Option<&mut TrackedSource> {
        self.sources.iter_mut().find(|source| &*source.name == name)
    }

    pub fn leading_source(&self) -> Option<&TrackedSource> {
        self.source(self.leader.as_deref()?)
    }

    /// The sources that would contribute beside `leader`.
    pub fn contributors_with(
        &self,
        leader: Option<&TrackedSource>,
        now: Time,
    ) -> BTreeSet<Arc<str>> {
        let beside = |leader| self.coverage.contributors(&self.sources, leader, now);
        leader.map(beside).unwrap_or_default()
    }

    /// Renegotiates everything if the contributors have changed.
    pub fn update_contributors(&mut self, now: Time) {
        let leader = self
            .leading_source()
            .filter(|_| !self.subscriptions.is_empty());
        let contributors = self.contributors_with(leader, now);
        if contributors != self.contributors {
            self.contributors = contributors;
            self.renegotiate_all();
        }
    }

    pub fn renegotiate_all(&mut self) {
        self.due = self.subscriptions.keys().copied().collect();
        self.needs_plan = true;
    }

    pub fn register(
        &mut self,
        id: Id,
        subscription: TrackedSubscription,
        granularity: Granularity,
    ) {
        subscription.watch(id, granularity, &mut self.watchdogs, Watchdogs::watch);
        self.demand.add(subscription.claims());
        self.subscriptions.insert(id, subscription);
        self.due.insert(id);
    }

    pub fn revoke(&mut self, id: Id, granularity: Granularity) -> Option<TrackedSubscription> {
        let subscription = self.subscriptions.remove(&id)?;
        subscription.watch(id, granularity, &mut self.watchdogs, Watchdogs::unwatch);
        self.demand.remove(subscription.claims());
        self.underserved.remove(&id);
        self.due.remove(&id);
        self.needs_plan = true;
        Some(subscription)
    }

    /// Runs the monitorlets that are due, and queues the subscriptions whose watchdogs fire.
    pub fn monitor(&mut self, settings: &QoiSettings, now: Time) {
        let mut fired = Vec::new();
        for source in self
            .sources
            .iter_mut()
            .filter(|source| source.measure_at <= now)
        {
            let (liveness, max_rate) = (source.liveness, source.max_rate());
            for (property, new) in source.measure(settings, now) {
                let old = source.stats.entry(property.clone()).or_default();
                fired.extend(self.watchdogs.fired(&property, old, &new));
                *old = new;
            }
            if source.liveness != liveness {
                fired.extend(
                    self.watchdogs
                        .all(&Property::Alternatives)
                        .map(|(_, target)| target),
                );
                self.review_at = now;
            }
            self.needs_plan |= source.max_rate() != max_rate;
        }
        fired.sort_unstable();
        fired.dedup();
        for target in fired {
            match target {
                WatchTarget::Single(id) => self.due.extend([id]),
                WatchTarget::Underserved => self.due.extend(&self.underserved),
                WatchTarget::Satisfied => {
                    let all = self.subscriptions.iter();
                    self.due.extend(
                        all.filter(|(_, subscription)| !subscription.underserved)
                            .map(|(id, _)| id),
                    );
                }
            }
        }
        while let Some((_, id)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            self.due.extend(self.underserved.get(id));
            self.deadlines.pop_first();
        }
    }

    pub fn deadline(&self) -> Time {
        if !self.due.is_empty() {
            return Time::default();
        }
        if self.needs_plan {
            return self.paused_until;
        }
        let measurements = self.sources.iter().map(|source| source.measure_at);
        measurements
            .chain(self.deadlines.first().map(|(at, _)| *at))
            .fold(self.review_at, Time::min)
            .max(self.paused_until)
    }
}
