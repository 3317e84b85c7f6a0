//! What this site contributes to the aggregates.

use std::collections::BTreeMap;

use crate::dias::{NodeState, ShortName, WeightedValue};

/// What this site contributes to one aggregate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Contribution {
    /// The number of its things of the aggregate's type.
    pub things: usize,
    /// How many of those things gave a number, or were counted.
    pub used: usize,
    /// The reduced value.
    pub measured: Option<f64>,
    /// The possible state selected for `measured`. This is what other nodes see.
    pub selected: Option<WeightedValue>,
}

pub(in crate::federation) type Contributions = BTreeMap<ShortName, Contribution>;

pub(in crate::federation) fn state_of(contributions: &Contributions) -> NodeState {
    let value = |(name, own): (&ShortName, &Contribution)| Some((name.clone(), own.selected?));
    NodeState::new(contributions.iter().filter_map(value).collect())
}
