//! One subscription's negotiation: decides the state and the claims of each of its expectations.
//!
//! A subscription is *served* under its most useful expectation that holds, and *tries* at most one
//! that is more useful. Only these two have claims. A first attempt shows as `pending`. A repair or
//! a retry stays `unsatisfied` until it succeeds, so that a lasting fault causes only one notice.

use super::matcher::{ExpectationMatcher, Fit, Proposal, meets};
use super::reasons::{is_late, rate_suits, reasons};
use super::{contributors, solver};
use crate::model::Time;
use crate::qoi::mechanisms::period_of;
use crate::qoi::monitor::WindowStats;
use crate::qoi::registry::{
    DeliveryPolicy, Liveness, Registry, TrackedExpectation, TrackedSource, TrackedSubscription,
};
use crate::qoi::{Pace, QoiSettings, RateLimit, Reason, Satisfaction, UnsatisfiedCause};

/// A source that did not deliver is tried again after this multiple of `patience`.
const RETRY_FACTOR: i64 = 5;

pub(in crate::qoi) struct Negotiation<'a> {
    pub matcher: ExpectationMatcher<'a>,
    pub leader: Option<&'a TrackedSource>,
    /// The sources of the things that the leader lacks.
    pub contributors: &'a [&'a TrackedSource],
    /// Whether the leader has just changed. `former_leader` is `None` if the old one was removed.
    pub moved: bool,
    pub former_leader: Option<&'a TrackedSource>,
    pub worthwhile_rate: f64,
    pub settings: &'a QoiSettings,
}

pub(in crate::qoi) struct NegotiationResult {
    pub policy: DeliveryPolicy,
    /// The subscription's most useful expectation is not confirmed to hold.
    pub underserved: bool,
    /// An attempt timed out, and its claims were released.
    pub timed_out: bool,
}

impl<'a> Negotiation<'a> {
    /// A negotiation with no change of leader and no limit on cost.
    pub fn new(
        registry: &'a Registry,
        leader: Option<&'a TrackedSource>,
        contributors: &'a [&'a TrackedSource],
        settings: &'a QoiSettings,
        now: Time,
    ) -> Self {
        Self {
            matcher: ExpectationMatcher::new(registry, now),
            leader,
            contributors,
            moved: false,
            former_leader: None,
            worthwhile_rate: f64::INFINITY,
            settings,
        }
    }

    /// Negotiates one subscription. `matcher.demand` must not include the subscription's own
    /// claims.
    pub fn run(&self, subscription: &mut TrackedSubscription) -> NegotiationResult {
        let now = self.matcher.now;
        let latencies = self.latencies(subscription);
        let ranking = subscription.ranking();
        let backing_off = now < subscription.backoff_until;
        let (mut served, mut tried, mut timed_out) = (None::<usize>, None, false);
        for expectation in subscription
            .expectations
            .iter_mut()
            .filter(|expectation| !expectation.active)
        {
            expectation.release();
            expectation.status.retry_at.clear();
            expectation.set(Satisfaction::Suspended, None);
        }
        for &index in &ranking {
            let limit = served.and_then(|served| subscription.expectations[served].limit());
            let expectation = &mut subscription.expectations[index];
            if expectation.status.state == Satisfaction::Suspended {
                expectation.set(Satisfaction::Pending, None);
            }
            expectation.status.retry_at.retain(|_, until| now < *until);
            let (source, proposal) = match self.propose(expectation, backing_off, &latencies) {
                Ok(found) => found,
                Err(cause) => {
                    expectation.decline(cause);
                    continue;
                }
            };
            if self.moved {
                expectation.status.trying_until = None;
                let held = self
                    .former_leader
                    .is_some_and(|former| meets(expectation, former));
                expectation.carried_over = expectation.status.state == Satisfaction::Satisfied
                    && (held || expectation.carried_over)
                    && source.is_polled();
            }
            let assumed = proposal.fit == Fit::Unmeasured
                && expectation.status.state == Satisfaction::Satisfied;
            if served.is_some() {
                self.decide_outranked(expectation, &proposal, limit);
            } else if proposal.fit == Fit::Holds || assumed {
                expectation.set(Satisfaction::Satisfied, None);
                (expectation.status.trying_until, expectation.carried_over) = (None, false);
                for counted in self.counted() {
                    expectation.status.retry_at.remove(&counted.name);
                }
                // Just after a restart nothing is measured, so the stored claims are kept.
                if !assumed || self.moved || expectation.status.claims.is_empty() {
                    expectation.claim(proposal.claims, false);
                }
                served = Some(index);
            } else if tried.is_some() {
                // Only one expectation is tried at a time.
                expectation.release();
                if expectation.status.state == Satisfaction::Satisfied {
                    expectation.decline(UnsatisfiedCause::Lapsed);
                }
            } else if expectation
                .status
                .trying_until
                .is_some_and(|until| until <= now)
            {
                expectation.decline(UnsatisfiedCause::Unconfirmed);
                expectation.status.retry_at.insert(
                    source.name.clone(),
                    now + self.settings.patience * RETRY_FACTOR,
                );
                timed_out = true;
            } else if self.attempt(expectation, proposal, source) {
                tried = Some(index);
            }
        }

        let in_force = served
            .or(tried)
            .map(|index| &subscription.expectations[index]);
        let expedited = subscription
            .active()
            .filter(|expectation| expectation.is_served())
            .filter_map(TrackedExpectation::max_latency);
        let policy = DeliveryPolicy {
            limit: in_force.and_then(TrackedExpectation::limit),
            pace: expedited
                .reduce(f64::min)
                .map(|max| subscription.pace.capped_for_latency(max)),
            degraded: !subscription.has(Satisfaction::Satisfied)
                && subscription.has(Satisfaction::Unsatisfied),
        };
        let pace = policy.pace.unwrap_or(subscription.pace);
        for expectation in &mut subscription.expectations {
            expectation.status.reasons = self.reasons(expectation, policy.limit, pace, &latencies);
        }
        NegotiationResult {
            policy,
            underserved: served != ranking.first().copied(),
            timed_out,
        }
    }

    pub fn latencies(&self, subscription: &TrackedSubscription) -> WindowStats {
        subscription
            .latencies
            .stats(self.settings.window, self.settings.degree, self.matcher.now)
    }

    /// The sources against which expectations are checked, the leader first.
    fn counted(&self) -> impl Iterator<Item = &'a TrackedSource> {
        (self.leader.into_iter()).chain(self.contributors.iter().copied())
    }

    /// Also returns the source that fits worst.
    fn propose(
        &self,
        expectation: &TrackedExpectation,
        backing_off: bool,
        latencies: &WindowStats,
    ) -> Result<(&TrackedSource, Proposal), UnsatisfiedCause> {
        let leader = self.leader.ok_or(UnsatisfiedCause::Unavailable)?;
        if backing_off && (expectation.limit().is_some() || expectation.max_latency().is_some()) {
            return Err(UnsatisfiedCause::Failed);
        }
        let proposal = self.matcher.propose(expectation, leader).map_err(|cause| {
            // A contributor has other things than the leader, so it could not replace it.
            let mut others = (self.matcher.sources.iter())
                .filter(|other| self.counted().all(|counted| counted.name != other.name));
            let could_serve = |other: &TrackedSource| {
                other.liveness == Liveness::Live
                    && self
                        .matcher
                        .propose(expectation, other)
                        .is_ok_and(|proposal| proposal.fit != Fit::Lapsed)
            };
            if others.any(could_serve) {
                UnsatisfiedCause::Conflict
            } else {
                cause
            }
        })?;
        let (worst, mut proposal) = contributors::extend(
            &self.matcher,
            expectation,
            (leader, proposal),
            self.contributors,
        )?;
        if is_late(expectation, latencies) && proposal.fit < Fit::Adaptable {
            proposal.fit = Fit::Lapsed;
        }
        Ok((worst, proposal))
    }

    /// Sets the state of an expectation that ranks below the served one. It claims nothing, and
    /// holds only if the served one's data happens to meet it.
    fn decide_outranked(
        &self,
        expectation: &mut TrackedExpectation,
        proposal: &Proposal,
        limit: Option<RateLimit>,
    ) {
        expectation.release();
        match proposal.fit {
            Fit::Unmeasured => {}
            Fit::Holds
                if self
                    .counted()
                    .all(|one| rate_suits(expectation, one, limit)) =>
            {
                expectation.set(Satisfaction::Satisfied, None)
            }
            _ => expectation.decline(UnsatisfiedCause::Outranked),
        }
    }

    /// Starts or continues an attempt to satisfy an expectation. Returns false if it is declined.
    /// `source` is the one that fits worst.
    fn attempt(
        &self,
        expectation: &mut TrackedExpectation,
        proposal: Proposal,
        source: &TrackedSource,
    ) -> bool {
        let status = &expectation.status;
        let fresh = status.trying_until.is_none();
        if fresh && status.state != Satisfaction::Satisfied {
            let leads = self.leader.is_some_and(|leader| leader.name == source.name);
            let costly =
                leads && proposal.rate > self.worthwhile_rate && proposal.fit != Fit::Lapsed;
            let decline_cause = if status.retry_at.contains_key(&source.name) {
                Some(UnsatisfiedCause::Unconfirmed)
            } else if proposal.fit == Fit::Unmeasured
                && status.state == Satisfaction::Unsatisfied
                && source
                    .asked_rate()
                    .is_some_and(|asked| asked >= proposal.rate)
            {
                status.cause
            } else if !source.is_usable() {
                Some(UnsatisfiedCause::Unavailable)
            } else if costly
                || !solver::is_worth_its_cost(expectation, &proposal, self.settings.strategy)
            {
                Some(UnsatisfiedCause::TooCostly)
            } else {
                None
            };
            if let Some(cause) = decline_cause {
                expectation.decline(cause);
                return false;
            }
        }

        let promising = fresh && proposal.fit == Fit::Adaptable;
        let retry = matches!(
            status.cause,
            Some(
                UnsatisfiedCause::Unconfirmed | UnsatisfiedCause::Failed | UnsatisfiedCause::Lapsed
            )
        );
        // A publisher that slowed down by itself has had no advice yet, so advice is a first
        // attempt.
        let unadvised =
            !source.is_polled() && source.targets.is_empty() && source.monitorlets.newest.is_none();
        match status.state {
            Satisfaction::Satisfied
                if expectation.carried_over && proposal.fit == Fit::Adaptable => {}
            Satisfaction::Satisfied if promising && (self.moved || unadvised) => {
                expectation.set(Satisfaction::Pending, None)
            }
            Satisfaction::Satisfied => {
                expectation.carried_over = false;
                expectation.set(Satisfaction::Unsatisfied, Some(UnsatisfiedCause::Lapsed));
            }
            Satisfaction::Unsatisfied if promising && !retry => {
                expectation.set(Satisfaction::Pending, None)
            }
            _ => {}
        }
        // A slow source needs a few polls before an adaptation shows.
        let period = source
            .every
            .map(|every| every.min(period_of(proposal.rate)));
        let patience = self.settings.patience.max(period.unwrap_or_default() * 3);
        let now = self.matcher.now;
        expectation
            .status
            .trying_until
            .get_or_insert(now + patience);
        expectation.claim(proposal.claims, true);
        true
    }

    pub fn reasons(
        &self,
        expectation: &TrackedExpectation,
        limit: Option<RateLimit>,
        pace: Pace,
        latencies: &WindowStats,
    ) -> Vec<Reason> {
        let counted = Vec::from_iter(self.counted());
        reasons(&self.matcher, &counted, expectation, limit, pace, latencies)
    }
}
