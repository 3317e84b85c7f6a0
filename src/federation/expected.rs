//! How many nodes an aggregate should cover, where `expect_nodes` does not say.

use std::collections::BTreeSet;

use crate::dias::{DiasNode, ShortName};

/// The highest number of nodes that have had a value together. A node that stops is still expected;
/// one that is up and no longer has a value is not.
#[derive(Default)]
pub(super) struct ExpectedNodes {
    pub count: usize,
    /// The nodes that had a value when they were last up.
    pub contributors: BTreeSet<ShortName>,
}

impl ExpectedNodes {
    /// Returns the new count, which is at most `max`.
    pub fn update(&mut self, node: &DiasNode, aggregate: &ShortName, max: usize) -> usize {
        let mut present = 0;
        for (name, state) in node.counted_states() {
            if state.values().contains_key(aggregate) {
                present += 1;
                self.contributors.insert(name.clone());
            } else if self.contributors.remove(name) {
                self.count = self.count.saturating_sub(1);
            }
        }
        self.count = self.count.max(present).min(max);
        self.count
    }
}
