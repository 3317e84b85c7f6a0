//! The Guard: no plan may exceed a source's range or budget, or break a satisfied expectation.
//!
//! The Guard repairs a plan where it can, by capping a rate at what the source allows. A
//! subscriber's upper bound on the rate needs no repair when another subscriber speeds the source
//! up, because its rateController is in place from the start.

use std::collections::BTreeMap;

use crate::model::Time;
use crate::qoi::property::Property;
use crate::qoi::registry::{Demand, TrackedSource};
use crate::qoi::{UnsatisfiedCause, ValueRange};

pub(super) fn check_rate(
    source: &TrackedSource,
    min: f64,
    now: Time,
) -> Result<(), UnsatisfiedCause> {
    if now < source.backoff_until {
        Err(UnsatisfiedCause::Failed)
    } else if source.max_rate().is_some_and(|max_rate| min > max_rate) {
        Err(UnsatisfiedCause::OverBudget)
    } else {
        Ok(())
    }
}

/// The part of `wanted` to which a declared property can move without leaving a claimed range.
pub(super) fn check_value(
    source: &TrackedSource,
    property: &Property,
    wanted: ValueRange,
    demand: &Demand,
    now: Time,
) -> Result<ValueRange, UnsatisfiedCause> {
    if now < source.backoff_until {
        return Err(UnsatisfiedCause::Failed);
    }
    wanted
        .overlap(demand.on(&source.name, property).unwrap_or_default())
        .ok_or(UnsatisfiedCause::Conflict)
}

/// The values to ask of a source, so that it meets all claims as far as its range and budget allow.
pub(in crate::qoi) fn targets(source: &TrackedSource, demand: &Demand) -> BTreeMap<Property, f64> {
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
        let rate = claimed.low().max(reach.low()).min(source.max_rate()?);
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
