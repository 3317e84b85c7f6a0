//! The Matcher: whether a source has an expectation's properties, and whether their values are in
//! range or can be adapted to be.

use super::guard;
use crate::model::Time;
use crate::qoi::monitor::RangePosition;
use crate::qoi::property::{Property, rounded};
use crate::qoi::registry::{
    CapabilityClaim, Demand, Liveness, Registry, TrackedExpectation, TrackedSource,
};
use crate::qoi::{Satisfaction, UnsatisfiedCause, ValueRange};

/// Sources are asked for this multiple of the minimum rate, so that one late view breaks nothing.
const MARGIN: f64 = 1.2;

/// How well a source meets an expectation, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Holds,
    /// No requirement is known to fail, but some are not measured yet.
    Unmeasured,
    /// A requirement fails, and adapting the source should fix that.
    Adaptable,
    /// A requirement fails although the source is already asked for enough.
    Lapsed,
}

/// What serving one expectation from one source would take.
#[derive(Clone, Debug)]
pub(super) struct Proposal {
    pub fit: Fit,
    pub claims: Vec<CapabilityClaim>,
    /// The rate that the expectation claims of the leader.
    pub rate: f64,
    /// The cost of all adaptations other than the leader's rate.
    pub cost: f64,
}

pub(in crate::qoi) struct ExpectationMatcher<'a> {
    pub sources: &'a [TrackedSource],
    pub demand: &'a Demand,
    pub now: Time,
}

/// Whether the measurements fail a requirement. Too high a rate is no failure, because the
/// rateController throttles it.
pub(super) fn falls_short(property: &Property, position: RangePosition) -> bool {
    match position {
        RangePosition::Absent | RangePosition::Below => true,
        RangePosition::Above => *property != Property::SamplingRate,
        RangePosition::Unmeasured | RangePosition::Within => false,
    }
}

/// Whether the source is measured to meet all requirements except `alternatives`.
pub(super) fn meets(expectation: &TrackedExpectation, source: &TrackedSource) -> bool {
    own_requirements(expectation).all(|(property, range)| {
        let position = source.position(property, *range);
        position != RangePosition::Unmeasured && !falls_short(property, position)
    })
}

fn own_requirements(
    expectation: &TrackedExpectation,
) -> impl Iterator<Item = &(Property, ValueRange)> {
    expectation
        .requirements
        .iter()
        .filter(|(property, _)| *property != Property::Alternatives)
}

/// The lowest rate that should meet a requirement, or `None` if the rate does not affect it.
fn required_rate(property: &Property, range: ValueRange, source: &TrackedSource) -> Option<f64> {
    match property {
        Property::SamplingRate => range.min.filter(|min| *min > 0.0),
        Property::Age => Some(60.0 / (range.max? - source.monitorlets.lag()).max(0.0)),
        // The wait for the next poll counts as latency only for events that have their own `time`.
        Property::Latency => source
            .monitorlets
            .newest
            .and(range.max)
            .map(|max| 60.0 / max),
        _ => None,
    }
}

impl<'a> ExpectationMatcher<'a> {
    pub fn new(registry: &'a Registry, now: Time) -> Self {
        Self {
            sources: &registry.sources,
            demand: &registry.demand,
            now,
        }
    }

    pub fn alternatives(&self, expectation: &TrackedExpectation) -> usize {
        let live = self
            .sources
            .iter()
            .filter(|source| source.liveness == Liveness::Live);
        live.filter(|source| meets(expectation, source)).count()
    }

    /// How the expectation would be served if `leader` led its type.
    pub(super) fn propose(
        &self,
        expectation: &TrackedExpectation,
        leader: &TrackedSource,
    ) -> Result<Proposal, UnsatisfiedCause> {
        let mut proposal = self.propose_for_source(expectation, leader)?;
        let Some(wanted) = expectation.range(&Property::Alternatives) else {
            return Ok(proposal);
        };
        if self.alternatives(expectation) as f64 > wanted.high() {
            return Err(UnsatisfiedCause::OutOfReach);
        }
        let mut others = Vec::new();
        for source in self.sources {
            let at_best = match source.liveness {
                Liveness::Live => Fit::Holds,
                Liveness::Starting => Fit::Unmeasured,
                Liveness::Stalled | Liveness::Unhealthy => continue,
            };
            if let Ok(other) = self.propose_for_source(expectation, source) {
                others.push((source.name != leader.name, other.fit.max(at_best), other));
            }
        }
        let possible = others
            .iter()
            .filter(|(_, fit, _)| *fit <= Fit::Unmeasured)
            .count();
        if possible as f64 > wanted.high() {
            proposal.fit = proposal.fit.max(Fit::Unmeasured);
        }
        let needed = wanted.low().max(0.0).ceil() as usize;
        if others.len() < needed {
            return Err(UnsatisfiedCause::OutOfReach);
        }
        others.sort_by_key(|(is_other, fit, _)| (*is_other, *fit));
        for (is_other, fit, other) in others.into_iter().take(needed) {
            proposal.fit = proposal.fit.max(fit);
            if is_other {
                proposal.cost += other.cost;
                proposal.claims.extend(other.claims);
            }
        }
        Ok(proposal)
    }

    pub(super) fn propose_for_source(
        &self,
        expectation: &TrackedExpectation,
        source: &TrackedSource,
    ) -> Result<Proposal, UnsatisfiedCause> {
        if own_requirements(expectation).any(|(property, _)| source.value(property).is_none()) {
            return Err(UnsatisfiedCause::Unavailable);
        }
        let mut proposal = Proposal {
            fit: Fit::Holds,
            claims: Vec::new(),
            rate: 0.0,
            cost: 0.0,
        };
        let claim = |property: &Property, range, urgent| CapabilityClaim {
            source: source.name.clone(),
            property: property.clone(),
            range,
            urgent,
        };
        let mut urgent = false;
        for (property, range) in own_requirements(expectation) {
            let position = source.position(property, *range);
            let mut fit = match position {
                _ if falls_short(property, position) => Fit::Adaptable,
                RangePosition::Unmeasured => Fit::Unmeasured,
                _ => Fit::Holds,
            };
            if property.is_declared() {
                if fit == Fit::Adaptable {
                    let reachable = source
                        .reach(property)
                        .and_then(|reach| reach.overlap(*range));
                    let reachable = reachable.ok_or(UnsatisfiedCause::OutOfReach)?;
                    let allowed =
                        guard::check_value(source, property, reachable, self.demand, self.now)?;
                    let value = source.value(property).unwrap_or_default();
                    proposal.cost += source.cost(property) * (allowed.nearest(value) - value).abs();
                }
                proposal
                    .claims
                    .push(claim(property, *range, fit != Fit::Holds));
            } else if let Some(min_rate) = required_rate(property, *range, source) {
                let rate;
                (fit, rate) = self.match_rate(expectation, source, property, fit, min_rate)?;
                proposal.rate = proposal.rate.max(rate);
                urgent |= fit != Fit::Holds;
            } else if fit == Fit::Adaptable {
                return Err(UnsatisfiedCause::OutOfReach);
            }
            proposal.fit = proposal.fit.max(fit);
        }
        if proposal.rate > 0.0 {
            proposal.claims.push(claim(
                &Property::SamplingRate,
                ValueRange::between(proposal.rate, f64::INFINITY),
                urgent,
            ));
        }
        Ok(proposal)
    }

    /// Returns the fit of a requirement that needs `min_rate`, and the rate to claim for it.
    fn match_rate(
        &self,
        expectation: &TrackedExpectation,
        source: &TrackedSource,
        property: &Property,
        fit: Fit,
        min_rate: f64,
    ) -> Result<(Fit, f64), UnsatisfiedCause> {
        let Some(reach) = source.reach(&Property::SamplingRate) else {
            return if fit == Fit::Adaptable {
                Err(UnsatisfiedCause::OutOfReach)
            } else {
                Ok((fit, 0.0))
            };
        };
        let max = expectation
            .range(&Property::SamplingRate)
            .unwrap_or_default()
            .high();
        let with_margin = rounded((min_rate * MARGIN).min(min_rate.midpoint(max)), 4)
            .max(min_rate)
            .min(reach.high());
        let asked = source.asked_rate();
        let assumed = fit == Fit::Unmeasured && expectation.status.state == Satisfaction::Satisfied;
        if fit == Fit::Holds || assumed {
            // A requirement that holds keeps the source from slowing down, but does not speed it
            // up.
            return Ok(match asked.filter(|_| source.is_polled()) {
                Some(asked) if *property == Property::SamplingRate => {
                    (fit, with_margin.min(asked.max(min_rate)))
                }
                Some(asked) => (fit, with_margin.min(asked)),
                None => (fit, with_margin),
            });
        }
        if min_rate > reach.high() {
            return Err(UnsatisfiedCause::OutOfReach);
        }
        let enough = asked.filter(|asked| *asked >= min_rate);
        if enough.is_none() {
            guard::check_rate(source, min_rate, self.now)?;
        }
        Ok(match enough {
            Some(asked) if fit == Fit::Unmeasured => (fit, with_margin.min(asked)),
            Some(_) if !source.monitorlets.is_warming_up() => (Fit::Lapsed, with_margin),
            None if source.is_polled() => (Fit::Adaptable, with_margin),
            _ => (fit, with_margin),
        })
    }
}
