//! Levels: conditions that change the severity of an open incident, and add channels to it.

use serde::{Deserialize, Serialize};

use crate::model::{Id, Severity};

pub(crate) const MAX_LEVELS: usize = u8::BITS as usize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Level {
    pub severity: Severity,
    pub xpath: String,
    pub channels: Vec<Id>,
}

/// Which of a subscription's levels hold for an event, as one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HoldingLevels(u8);

impl HoldingLevels {
    pub fn insert(&mut self, position: usize) {
        self.0 |= 1 << position;
    }

    pub fn of(self, levels: &[Level]) -> impl Iterator<Item = &Level> {
        let positions = 0..MAX_LEVELS;
        (positions.zip(levels))
            .filter_map(move |(at, level)| (self.0 >> at & 1 == 1).then_some(level))
    }

    /// How many levels are not left: the last that holds, and those before it. A rise to a later
    /// level is no recovery from an earlier one.
    pub fn depth(self) -> usize {
        MAX_LEVELS - self.0.leading_zeros() as usize
    }
}
