//! The Guard: no plan may pass a source's range or budget, or break a satisfied expectation.
//!
//! It repairs where it can. A rate is cut to what the source allows, and a new lead is first sped
//! up for those that it takes over. An upper bound on the rate needs no repair when another
//! subscriber speeds the source up: its rateController is in place from the start.

use std::collections::BTreeMap;

use super::matcher::{Fit, Matcher};
use crate::model::Time;
use crate::qoi::property::Property;
use crate::qoi::registry::{Demand, Source, Subscription};
use crate::qoi::{Cause, Range, State};

pub(super) fn check_rate(source: &Source, least: f64, now: Time) -> Result<(), Cause> {
    if now < source.barred_until {
        Err(Cause::Failed)
    } else if source.ceiling().is_some_and(|ceiling| least > ceiling) {
        Err(Cause::OverBudget)
    } else {
        Ok(())
    }
}

/// The part of `wanted` to which a declared property can move without leaving a claimed range.
pub(super) fn check_value(
    source: &Source,
    property: &Property,
    wanted: Range,
    demand: &Demand,
    now: Time,
) -> Result<Range, Cause> {
    if now < source.barred_until {
        return Err(Cause::Failed);
    }
    wanted
        .overlap(demand.on(&source.name, property).unwrap_or_default())
        .ok_or(Cause::Conflict)
}

/// Whether `heir` can take the lead. With `adapting`, it may be adapted to do so; for a satisfied
/// expectation only if it is polled, since a publisher might not follow.
pub(super) fn allows_lead<'a>(
    matcher: &Matcher,
    lead: &Source,
    heir: &Source,
    adapting: bool,
    subscriptions: impl Iterator<Item = &'a Subscription>,
) -> bool {
    subscriptions
        .flat_map(Subscription::active)
        .filter(|entry| entry.is_served())
        .all(|entry| {
            let fit = |source| matcher.offer(entry, source).map(|offer| offer.fit);
            let at_stake = match fit(lead) {
                Ok(Fit::Holds | Fit::Unmeasured) => true,
                Ok(_) => entry.carried || entry.status.state == State::Pending,
                Err(_) => false,
            };
            match fit(heir) {
                Ok(Fit::Holds) => true,
                Ok(Fit::Adaptable)
                    if adapting && (heir.is_polled() || entry.status.state != State::Satisfied) =>
                {
                    true
                }
                _ => !at_stake,
            }
        })
}

/// What to ask of a source, so that it meets all claims as far as it may.
pub(in crate::qoi) fn targets(source: &Source, demand: &Demand) -> BTreeMap<Property, f64> {
    let target = |property: &Property| {
        let claimed = demand.on(&source.name, property)?;
        let reach = source.reach(property)?;
        let in_force = source.targets.get(property).copied();
        if property.is_declared() {
            let (allowed, value) = (claimed.overlap(reach)?, source.value(property)?);
            let needed = (!allowed.contains(value)).then(|| allowed.nearest(value));
            return in_force
                .filter(|target| allowed.contains(*target))
                .or(needed);
        }
        let rate = claimed.low().max(reach.low()).min(source.ceiling()?);
        let needed = if source.is_polled() {
            rate > reach.low()
        } else {
            // A publisher that is fast enough by itself is not advised to slow down.
            in_force.is_some() || demand.is_urgent(&source.name)
        };
        needed.then_some(rate)
    };
    let properties = source.offered.keys();
    properties
        .filter_map(|property| Some((property.clone(), target(property)?)))
        .collect()
}
