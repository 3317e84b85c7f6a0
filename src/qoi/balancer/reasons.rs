//! Which of an expectation's requirements are missed.

use super::matcher::{ExpectationMatcher, falls_short};
use crate::qoi::mechanisms::rate_of;
use crate::qoi::monitor::{RangePosition, WindowStats};
use crate::qoi::property::{Property, rounded};
use crate::qoi::registry::{TrackedExpectation, TrackedSource};
use crate::qoi::{Pace, RateLimit, Reason, Satisfaction, ValueRange};

/// The requirements that an unsatisfied expectation misses, with the present values.
/// `counted` are the sources that it is checked against, the leader first.
pub(super) fn reasons(
    matcher: &ExpectationMatcher,
    counted: &[&TrackedSource],
    expectation: &TrackedExpectation,
    limit: Option<RateLimit>,
    pace: Pace,
    latencies: &WindowStats,
) -> Vec<Reason> {
    if expectation.status.state != Satisfaction::Unsatisfied {
        return Vec::new();
    }
    let leader = counted.first().copied();
    let provided = |property: &Property, source: Option<&TrackedSource>| {
        let value = source.and_then(|source| source.value(property));
        // If the leader lacks the property, show what another source could provide.
        let is_contributor =
            source.is_some_and(|one| leader.is_some_and(|leader| leader.name != one.name));
        let mut others = matcher.sources.iter().filter(|_| !is_contributor);
        let value = value.or_else(|| others.find_map(|other| other.value(property)));
        match property {
            Property::Alternatives => Some(matcher.alternatives(expectation) as f64),
            Property::SamplingRate => value.map(|rate| rate.min(passed_rate(limit))),
            Property::Latency => latencies
                .value
                .or(value.map(|delay| rounded(delay + pace.longest_wait().0 as f64 / 1000.0, 6))),
            _ => value,
        }
    };
    let misses = |source: &TrackedSource, property: &Property, range: ValueRange| {
        let position = source.position(property, range);
        let own = match property {
            Property::Alternatives => {
                return !range.contains(matcher.alternatives(expectation) as f64);
            }
            Property::SamplingRate => {
                !rate_suits(expectation, source, limit.or(expectation.limit()))
            }
            Property::Latency => is_late(expectation, latencies),
            _ => false,
        };
        let estimated_outside = position == RangePosition::Unmeasured
            && source
                .value(property)
                .is_some_and(|value| !range.contains(value));
        own || estimated_outside || falls_short(property, position)
    };
    let list = |suspect: &dyn Fn(&Property) -> bool| -> Vec<Reason> {
        let reason = |(property, range): &(Property, ValueRange)| {
            let missing = counted
                .iter()
                .copied()
                .find(|one| misses(one, property, *range));
            let is_suspect = *property != Property::Alternatives && suspect(property);
            (missing.is_some() || is_suspect || leader.is_none()).then(|| Reason {
                property: property.name().to_owned(),
                provided: provided(property, missing.or(leader)),
            })
        };
        expectation.requirements.iter().filter_map(reason).collect()
    };
    // If no measurement shows which requirement is missed, name those missed last time, or else
    // all.
    let known = &expectation.status.reasons;
    let reasons = list(&|_| false);
    if reasons.is_empty() {
        return list(&|property| {
            known.is_empty()
                || known
                    .iter()
                    .any(|reason| reason.property == property.name())
        });
    }
    reasons
}

pub(super) fn is_late(expectation: &TrackedExpectation, latencies: &WindowStats) -> bool {
    latencies.is_measured()
        && expectation
            .range(&Property::Latency)
            .is_some_and(|range| latencies.position(range) != RangePosition::Within)
}

fn passed_rate(limit: Option<RateLimit>) -> f64 {
    limit.map_or(f64::INFINITY, |limit| rounded(rate_of(limit.gap), 3))
}

/// Whether the rate that remains after `limit` is within the expectation's range.
pub(super) fn rate_suits(
    expectation: &TrackedExpectation,
    source: &TrackedSource,
    limit: Option<RateLimit>,
) -> bool {
    let Some(range) = expectation.range(&Property::SamplingRate) else {
        return true;
    };
    let passed = passed_rate(limit);
    (limit.is_some() && limit == expectation.limit())
        || (range.low() <= passed
            && (passed <= range.high()
                || source.position(&Property::SamplingRate, range) != RangePosition::Above))
}
