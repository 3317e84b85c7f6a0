//! Chooses the source that leads a type.

use std::cmp::Reverse;

use super::matcher::{ExpectationMatcher, Fit};
use super::solver;
use crate::model::Time;
use crate::qoi::registry::{Liveness, Registry, TrackedSource, TrackedSubscription};
use crate::qoi::{QoiSettings, Satisfaction};

/// The source that should lead, judged by the subscriptions that are `due` for negotiation. The
/// leader changes when it is lost or when another source serves them better. At a `review`, an
/// equally good source of higher rank also takes over.
pub(in crate::qoi) fn choose_leader<'a>(
    registry: &'a Registry,
    due: &[&TrackedSubscription],
    review: bool,
    settings: &QoiSettings,
    now: Time,
) -> Option<&'a TrackedSource> {
    let matcher = ExpectationMatcher::new(registry, now);
    let all = || registry.subscriptions.values();
    let score = |source, assume, among: &[&TrackedSubscription]| {
        solver::solve(&matcher, source, assume, among, settings.strategy).score
    };
    let usable = || {
        registry
            .sources
            .iter()
            .filter(|source| source.is_usable() && source.backoff_until <= now)
    };
    let fallback = registry.leading_source().or(registry.sources.first());
    if registry.sources.len() < 2 || (registry.subscriptions.is_empty() && due.is_empty()) {
        return usable().next().or(fallback);
    }
    let Some(leader) = registry
        .leading_source()
        .filter(|leader| leader.is_usable())
    else {
        let everyone: Vec<_> = all().collect();
        let best = usable().min_by_key(|candidate| {
            (
                candidate.liveness == Liveness::Stalled,
                Reverse(score(candidate, true, &everyone)),
            )
        });
        return best.or(fallback);
    };

    let present = score(leader, true, due);
    // A publisher that has not pushed yet may lead on the strength of its declared values.
    let candidates = usable().filter(|candidate| candidate.name != leader.name);
    let candidates = candidates.filter(|candidate| {
        candidate.liveness != Liveness::Stalled || leader.liveness != Liveness::Live
    });
    let mut candidates: Vec<_> = candidates
        .map(|candidate| (score(candidate, false, due), candidate))
        .collect();
    candidates.sort_by_key(|(score, _)| Reverse(*score));
    let candidate = candidates.into_iter().find(|(score, candidate)| {
        let better = *score > present;
        let returns = review
            && *score == present
            && candidate.rank < leader.rank
            && candidate.liveness == Liveness::Live;
        (better || returns) && can_take_over(&matcher, leader, candidate, better, all())
    });
    Some(candidate.map_or(leader, |(_, candidate)| candidate))
}

/// Whether `candidate` can replace `leader` without breaking a served expectation. With `adapting`,
/// the candidate may be adapted first. For a satisfied expectation it must then be polled, since a
/// publisher might ignore advice.
fn can_take_over<'a>(
    matcher: &ExpectationMatcher,
    leader: &TrackedSource,
    candidate: &TrackedSource,
    adapting: bool,
    subscriptions: impl Iterator<Item = &'a TrackedSubscription>,
) -> bool {
    subscriptions
        .flat_map(TrackedSubscription::active)
        .filter(|expectation| expectation.is_served())
        .all(|expectation| {
            let fit = |source| {
                matcher
                    .propose(expectation, source)
                    .map(|proposal| proposal.fit)
            };
            let needs_leader = match fit(leader) {
                Ok(Fit::Holds | Fit::Unmeasured) => true,
                Ok(_) => {
                    expectation.carried_over || expectation.status.state == Satisfaction::Pending
                }
                Err(_) => false,
            };
            match fit(candidate) {
                Ok(Fit::Holds) => true,
                Ok(Fit::Adaptable)
                    if adapting
                        && (candidate.is_polled()
                            || expectation.status.state != Satisfaction::Satisfied) =>
                {
                    true
                }
                _ => !needs_leader,
            }
        })
}
