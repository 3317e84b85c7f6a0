//! The Solver: how far a source is worth adapting, and how good it is then.

use super::matcher::{ExpectationMatcher, Fit, Proposal};
use crate::qoi::property::Property;
use crate::qoi::registry::{TrackedExpectation, TrackedSource, TrackedSubscription};
use crate::qoi::sorted::Ordered;
use crate::qoi::{Satisfaction, SolverStrategy};

/// What a source achieves for a set of subscriptions. Greater is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    /// The subscriptions that would be satisfied. Stays 0 unless the strategy counts them.
    subscribers: usize,
    /// Utility less cost, in millionths, so that rounding errors do not break ties.
    utility: i64,
}

pub(super) struct Solution {
    pub score: Score,
    /// The highest rate that is worth its cost.
    pub rate: f64,
}

pub(super) fn is_worth_its_cost(
    expectation: &TrackedExpectation,
    proposal: &Proposal,
    strategy: SolverStrategy,
) -> bool {
    strategy == SolverStrategy::Subscribers || proposal.cost <= expectation.spec.utility
}

/// Finds the best rate at which `source` can serve `subscriptions`. They share its cost, so
/// together they may justify a rate that none could alone. With `assume`, unmeasured requirements
/// count as met.
pub(super) fn solve(
    matcher: &ExpectationMatcher,
    source: &TrackedSource,
    assume: bool,
    subscriptions: &[&TrackedSubscription],
    strategy: SolverStrategy,
) -> Solution {
    // Each step is a rate, with the subscribers and the utility that it adds to those of lower
    // rates.
    let mut steps: Vec<(f64, usize, f64)> = Vec::new();
    for subscription in subscriptions {
        let option = |expectation: &TrackedExpectation| {
            let proposal = matcher.propose(expectation, source).ok()?;
            let claimed = expectation
                .status
                .claims
                .iter()
                .any(|claim| claim.source == source.name);
            let under_way = claimed
                && (expectation.carried_over || expectation.status.state == Satisfaction::Pending)
                && expectation
                    .status
                    .trying_until
                    .is_some_and(|until| matcher.now < until);
            let backing_off = expectation
                .status
                .retry_at
                .get(&source.name)
                .is_some_and(|until| matcher.now < *until);
            let promising = match proposal.fit {
                Fit::Holds => return Some((0.0, expectation.spec.utility)),
                Fit::Unmeasured => assume,
                Fit::Adaptable => {
                    source.is_usable() && is_worth_its_cost(expectation, &proposal, strategy)
                }
                Fit::Lapsed => under_way,
            };
            (promising && !backing_off)
                .then_some((proposal.rate, expectation.spec.utility - proposal.cost))
        };
        let mut options: Vec<_> = subscription.active().filter_map(option).collect();
        options.sort_by_key(|(rate, _)| Ordered(*rate));
        let mut best = None;
        for (rate, utility) in options {
            if best.is_none_or(|best| utility > best) {
                let counted = best.is_none() && strategy == SolverStrategy::Subscribers;
                steps.push((rate, usize::from(counted), utility - best.unwrap_or(0.0)));
                best = Some(utility);
            }
        }
    }
    steps.sort_by_key(|(rate, ..)| Ordered(*rate));

    let present = source
        .asked_rate()
        .or(source.value(&Property::SamplingRate))
        .unwrap_or(0.0);
    let mut solution = Solution {
        score: Score::default(),
        rate: present,
    };
    let (mut subscribers, mut utility) = (0, 0.0);
    for (rate, more_subscribers, more_utility) in steps {
        subscribers += more_subscribers;
        utility += more_utility;
        let cost = source.cost(&Property::SamplingRate) * (rate - present).max(0.0);
        let score = Score {
            subscribers,
            utility: ((utility - cost) * 1e6).round() as i64,
        };
        if score >= solution.score {
            solution = Solution {
                score,
                rate: rate.max(present),
            };
        }
    }
    solution
}

/// The highest rate of `leader` whose cost the utility of the `due` subscriptions covers.
pub(in crate::qoi) fn worthwhile_rate(
    matcher: &ExpectationMatcher,
    leader: Option<&TrackedSource>,
    due: &[&TrackedSubscription],
    strategy: SolverStrategy,
) -> f64 {
    let costly = leader.filter(|leader| leader.cost(&Property::SamplingRate) > 0.0);
    costly.map_or(f64::INFINITY, |leader| {
        solve(matcher, leader, true, due, strategy).rate
    })
}
