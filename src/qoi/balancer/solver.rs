//! The Solver: how far a source is worth adapting, and what it is then worth.

use super::matcher::{Fit, Matcher, Offer};
use crate::qoi::property::{Ordered, Property};
use crate::qoi::registry::{Entry, Source, Subscription};
use crate::qoi::{State, Strategy};

/// The greater is the better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Worth {
    /// Stays 0 unless the strategy counts them.
    subscribers: usize,
    /// In millionths, so that the order of adding does not decide between equals.
    utility: i64,
}

pub(super) struct Solution {
    pub worth: Worth,
    /// The highest rate that is worth its cost.
    pub rate: f64,
}

pub(super) fn is_worth_its_cost(entry: &Entry, offer: &Offer, strategy: Strategy) -> bool {
    strategy == Strategy::Subscribers || offer.cost <= entry.written.utility
}

/// Finds the best rate for `source` to serve `subscriptions` at. They share its cost, so together
/// they may justify what none could alone. `presume` counts what is not yet measured as holding.
pub(super) fn solve(
    matcher: &Matcher,
    source: &Source,
    presume: bool,
    subscriptions: &[&Subscription],
    strategy: Strategy,
) -> Solution {
    // At a rate: the subscribers and the utility that it adds to those of lower rates.
    let mut steps: Vec<(f64, usize, f64)> = Vec::new();
    for subscription in subscriptions {
        let option = |entry: &Entry| {
            let offer = matcher.offer(entry, source).ok()?;
            let claimed = entry
                .status
                .claims
                .iter()
                .any(|claim| claim.source == source.name);
            let under_way = claimed
                && (entry.carried || entry.status.state == State::Pending)
                && entry
                    .status
                    .trying_until
                    .is_some_and(|until| matcher.now < until);
            let resting = entry
                .status
                .resting
                .get(&source.name)
                .is_some_and(|until| matcher.now < *until);
            let promising = match offer.fit {
                Fit::Holds => return Some((0.0, entry.written.utility)),
                Fit::Unmeasured => presume,
                Fit::Adaptable => source.is_usable() && is_worth_its_cost(entry, &offer, strategy),
                Fit::Lapsed => under_way,
            };
            (promising && !resting).then_some((offer.rate, entry.written.utility - offer.cost))
        };
        let mut options: Vec<_> = subscription.active().filter_map(option).collect();
        options.sort_by_key(|(rate, _)| Ordered(*rate));
        let mut best = None;
        for (rate, utility) in options {
            if best.is_none_or(|best| utility > best) {
                let counted = best.is_none() && strategy == Strategy::Subscribers;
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
        worth: Worth::default(),
        rate: present,
    };
    let (mut subscribers, mut utility) = (0, 0.0);
    for (rate, more_subscribers, more_utility) in steps {
        subscribers += more_subscribers;
        utility += more_utility;
        let cost = source.cost(&Property::SamplingRate) * (rate - present).max(0.0);
        let worth = Worth {
            subscribers,
            utility: ((utility - cost) * 1e6).round() as i64,
        };
        if worth >= solution.worth {
            solution = Solution {
                worth,
                rate: rate.max(present),
            };
        }
    }
    solution
}
