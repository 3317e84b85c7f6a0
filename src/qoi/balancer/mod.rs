//! The Balancer: which source leads a type, and under which expectation each subscription is served.
//! It changes statuses and claims; the coordinator turns those into actions.

mod guard;
mod matcher;
mod negotiation;
mod solver;

use std::cmp::Reverse;

pub(super) use guard::targets;
pub(super) use matcher::Matcher;
pub(super) use negotiation::Negotiation;

use super::property::Property;
use super::registry::{Liveness, Source, Subscription, Topic};
use super::{Settings, Strategy};
use crate::model::Time;

/// The source that should lead, in view of the `contenders`. The lead moves when its source is lost
/// or another serves them better. At a `review` it also returns to one that ranks higher.
pub(super) fn choose_lead<'a>(
    topic: &'a Topic,
    contenders: &[&Subscription],
    review: bool,
    settings: &Settings,
    now: Time,
) -> Option<&'a Source> {
    let matcher = Matcher {
        sources: &topic.sources,
        demand: &topic.demand,
        now,
    };
    let all = || topic.subscriptions.values();
    let worth = |source, presume, among: &[&Subscription]| {
        solver::solve(&matcher, source, presume, among, settings.strategy).worth
    };
    let usable = || {
        topic
            .sources
            .iter()
            .filter(|source| source.is_usable() && source.barred_until <= now)
    };
    let fallback = topic.leader().or(topic.sources.first());
    if topic.sources.len() < 2 || (topic.subscriptions.is_empty() && contenders.is_empty()) {
        return usable().next().or(fallback);
    }
    let Some(lead) = topic.leader().filter(|lead| lead.is_usable()) else {
        let everyone: Vec<_> = all().collect();
        let best = usable().min_by_key(|heir| {
            (
                heir.liveness == Liveness::Stalled,
                Reverse(worth(heir, true, &everyone)),
            )
        });
        return best.or(fallback);
    };

    let present = worth(lead, true, contenders);
    // A publisher that has not pushed yet may lead for what it declares.
    let rivals = usable().filter(|rival| rival.name != lead.name);
    let rivals = rivals
        .filter(|rival| rival.liveness != Liveness::Stalled || lead.liveness != Liveness::Live);
    let mut rivals: Vec<_> = rivals
        .map(|rival| (worth(rival, false, contenders), rival))
        .collect();
    rivals.sort_by_key(|(worth, _)| Reverse(*worth));
    let heir = rivals.into_iter().find(|(worth, rival)| {
        let better = *worth > present;
        let returns = review
            && *worth == present
            && rival.rank < lead.rank
            && rival.liveness == Liveness::Live;
        (better || returns) && guard::allows_lead(&matcher, lead, rival, better, all())
    });
    Some(heir.map_or(lead, |(_, heir)| heir))
}

/// The highest rate of `lead` that the contenders' utility pays for.
pub(super) fn worthwhile_rate(
    matcher: &Matcher,
    lead: Option<&Source>,
    contenders: &[&Subscription],
    strategy: Strategy,
) -> f64 {
    let costly = lead.filter(|lead| lead.cost(&Property::SamplingRate) > 0.0);
    costly.map_or(f64::INFINITY, |lead| {
        solver::solve(matcher, lead, true, contenders, strategy).rate
    })
}
