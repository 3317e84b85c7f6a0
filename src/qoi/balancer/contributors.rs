//! An expectation holds only if it holds for every source that subscribers' things come from.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::matcher::{ExpectationMatcher, Proposal};
use crate::qoi::UnsatisfiedCause;
use crate::qoi::property::Property;
use crate::qoi::registry::{TrackedExpectation, TrackedSource};

pub(in crate::qoi) fn sources_named<'a>(
    sources: &'a [TrackedSource],
    names: &BTreeSet<Arc<str>>,
) -> Vec<&'a TrackedSource> {
    let named = sources.iter().filter(|one| names.contains(&one.name));
    named.collect()
}

/// Adds the contributors' claims and costs to the leader's proposal. Returns it with the source that
/// fits worst, whose fit and rate it then has.
pub(super) fn extend<'a>(
    matcher: &ExpectationMatcher,
    expectation: &TrackedExpectation,
    (mut worst, mut proposal): (&'a TrackedSource, Proposal),
    contributors: &[&'a TrackedSource],
) -> Result<(&'a TrackedSource, Proposal), UnsatisfiedCause> {
    for &source in contributors {
        let own = matcher.propose_for_source(expectation, source);
        let own = own.map_err(|cause| match source.is_usable() {
            true => cause,
            false => UnsatisfiedCause::Unavailable,
        })?;
        let present = (source.asked_rate()).or(source.value(&Property::SamplingRate));
        let added_rate = (own.rate - present.unwrap_or(0.0)).max(0.0);
        proposal.cost += own.cost + source.cost(&Property::SamplingRate) * added_rate;
        proposal.claims.extend(own.claims);
        if own.fit > proposal.fit {
            (worst, proposal.fit, proposal.rate) = (source, own.fit, own.rate);
        }
    }
    Ok((worst, proposal))
}
