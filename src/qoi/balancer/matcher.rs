//! The Matcher: whether a source has an expectation's properties, and is or can get in range.

use super::guard;
use crate::model::Time;
use crate::qoi::monitor::Side;
use crate::qoi::property::{Property, rounded};
use crate::qoi::registry::{Claim, Demand, Entry, Liveness, Source};
use crate::qoi::{Cause, Range, State};

/// Sources are asked for this much more than the least rate, so that a late view breaks nothing.
const MARGIN: f64 = 1.2;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Holds,
    /// Nothing is known to fall short.
    Unmeasured,
    /// It falls short, and adapting should mend that.
    Adaptable,
    /// It falls short though the source is already asked for enough.
    Lapsed,
}

/// How an expectation can be served.
#[derive(Clone, Debug)]
pub(super) struct Offer {
    pub fit: Fit,
    pub claims: Vec<Claim>,
    /// The rate that it claims of the leading source.
    pub rate: f64,
    /// What its other adaptations cost.
    pub cost: f64,
}

pub(in crate::qoi) struct Matcher<'a> {
    pub sources: &'a [Source],
    pub demand: &'a Demand,
    pub now: Time,
}

/// Whether the measurements fail a requirement. Too high a rate does not: the rateController
/// takes care of that.
pub(super) fn falls_short(property: &Property, side: Side) -> bool {
    match side {
        Side::Absent | Side::Below => true,
        Side::Above => *property != Property::SamplingRate,
        Side::Unmeasured | Side::Within => false,
    }
}

/// Whether the source is measured to meet all requirements that concern one source.
pub(super) fn meets(entry: &Entry, source: &Source) -> bool {
    own_requirements(entry).all(|(property, range)| {
        let side = source.side(property, *range);
        side != Side::Unmeasured && !falls_short(property, side)
    })
}

fn own_requirements(entry: &Entry) -> impl Iterator<Item = &(Property, Range)> {
    entry
        .requirements
        .iter()
        .filter(|(property, _)| *property != Property::Alternatives)
}

/// The lowest rate that should meet a requirement, if the rate bears on it.
fn least_rate(property: &Property, range: Range, source: &Source) -> Option<f64> {
    match property {
        Property::SamplingRate => range.min.filter(|min| *min > 0.0),
        Property::Age => Some(60.0 / (range.max? - source.monitorlets.lag()).max(0.0)),
        // Only an event with a `time` of its own counts its wait for the next poll.
        Property::Latency => source
            .monitorlets
            .newest
            .and(range.max)
            .map(|most| 60.0 / most),
        _ => None,
    }
}

impl Matcher<'_> {
    pub fn alternatives(&self, entry: &Entry) -> usize {
        let live = self
            .sources
            .iter()
            .filter(|source| source.liveness == Liveness::Live);
        live.filter(|source| meets(entry, source)).count()
    }

    /// How the expectation would fare with `lead` leading its type.
    pub(super) fn offer(&self, entry: &Entry, lead: &Source) -> Result<Offer, Cause> {
        let mut offer = self.offer_of(entry, lead)?;
        let Some(wanted) = entry.range(&Property::Alternatives) else {
            return Ok(offer);
        };
        if self.alternatives(entry) as f64 > wanted.high() {
            return Err(Cause::OutOfReach);
        }
        let mut others = Vec::new();
        for source in self.sources {
            let at_best = match source.liveness {
                Liveness::Live => Fit::Holds,
                Liveness::Awaited => Fit::Unmeasured,
                Liveness::Stalled | Liveness::Unhealthy => continue,
            };
            if let Ok(other) = self.offer_of(entry, source) {
                others.push((source.name != lead.name, other.fit.max(at_best), other));
            }
        }
        let possible = others
            .iter()
            .filter(|(_, fit, _)| *fit <= Fit::Unmeasured)
            .count();
        if possible as f64 > wanted.high() {
            offer.fit = offer.fit.max(Fit::Unmeasured);
        }
        let needed = wanted.low().max(0.0).ceil() as usize;
        if others.len() < needed {
            return Err(Cause::OutOfReach);
        }
        others.sort_by_key(|(is_other, fit, _)| (*is_other, *fit));
        for (is_other, fit, other) in others.into_iter().take(needed) {
            offer.fit = offer.fit.max(fit);
            if is_other {
                offer.cost += other.cost;
                offer.claims.extend(other.claims);
            }
        }
        Ok(offer)
    }

    fn offer_of(&self, entry: &Entry, source: &Source) -> Result<Offer, Cause> {
        if own_requirements(entry).any(|(property, _)| source.value(property).is_none()) {
            return Err(Cause::Unavailable);
        }
        let mut offer = Offer {
            fit: Fit::Holds,
            claims: Vec::new(),
            rate: 0.0,
            cost: 0.0,
        };
        let claim = |property: &Property, range, urgent| Claim {
            source: source.name.clone(),
            property: property.clone(),
            range,
            urgent,
        };
        let mut hurry = false;
        for (property, range) in own_requirements(entry) {
            let side = source.side(property, *range);
            let mut fit = match side {
                _ if falls_short(property, side) => Fit::Adaptable,
                Side::Unmeasured => Fit::Unmeasured,
                _ => Fit::Holds,
            };
            if property.is_declared() {
                if fit == Fit::Adaptable {
                    let reachable = source
                        .reach(property)
                        .and_then(|reach| reach.overlap(*range));
                    let reachable = reachable.ok_or(Cause::OutOfReach)?;
                    let allowed =
                        guard::check_value(source, property, reachable, self.demand, self.now)?;
                    let value = source.value(property).unwrap_or_default();
                    offer.cost += source.cost(property) * (allowed.nearest(value) - value).abs();
                }
                offer
                    .claims
                    .push(claim(property, *range, fit != Fit::Holds));
            } else if let Some(least) = least_rate(property, *range, source) {
                let rate;
                (fit, rate) = self.match_rate(entry, source, property, fit, least)?;
                offer.rate = offer.rate.max(rate);
                hurry |= fit != Fit::Holds;
            } else if fit == Fit::Adaptable {
                return Err(Cause::OutOfReach);
            }
            offer.fit = offer.fit.max(fit);
        }
        if offer.rate > 0.0 {
            offer.claims.push(claim(
                &Property::SamplingRate,
                Range::between(offer.rate, f64::INFINITY),
                hurry,
            ));
        }
        Ok(offer)
    }

    /// The fit of a requirement that takes the rate `least`, and the rate to claim for it.
    fn match_rate(
        &self,
        entry: &Entry,
        source: &Source,
        property: &Property,
        fit: Fit,
        least: f64,
    ) -> Result<(Fit, f64), Cause> {
        let Some(reach) = source.reach(&Property::SamplingRate) else {
            return if fit == Fit::Adaptable {
                Err(Cause::OutOfReach)
            } else {
                Ok((fit, 0.0))
            };
        };
        let most = entry
            .range(&Property::SamplingRate)
            .unwrap_or_default()
            .high();
        let ample = rounded((least * MARGIN).min(least.midpoint(most)), 4)
            .max(least)
            .min(reach.high());
        let asked = source.asked_rate();
        let presumed = fit == Fit::Unmeasured && entry.status.state == State::Satisfied;
        if fit == Fit::Holds || presumed {
            // What holds keeps the source from slowing, and does not speed it up.
            return Ok(match asked.filter(|_| source.is_polled()) {
                Some(asked) if *property == Property::SamplingRate => {
                    (fit, ample.min(asked.max(least)))
                }
                Some(asked) => (fit, ample.min(asked)),
                None => (fit, ample),
            });
        }
        if least > reach.high() {
            return Err(Cause::OutOfReach);
        }
        let enough = asked.filter(|asked| *asked >= least);
        if enough.is_none() {
            guard::check_rate(source, least, self.now)?;
        }
        Ok(match enough {
            Some(asked) if fit == Fit::Unmeasured => (fit, ample.min(asked)),
            Some(_) if !source.monitorlets.is_renewing() => (Fit::Lapsed, ample),
            None if source.is_polled() => (Fit::Adaptable, ample),
            _ => (fit, ample),
        })
    }
}
