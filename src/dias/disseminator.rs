//! The disseminator's memory of which aggregators hold which of its states. It consists only of
//! Bloom filters, so its size does not depend on the number of aggregators.

use super::bloom::{BloomFilter, BloomLayout, CountingBloomFilter};
use super::peer::IncarnationId;
use super::state::StateId;

/// What a session with an aggregator would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AggregatorClass {
    /// A session would count this node for the first time.
    Unexploited,
    /// A session would replace an earlier state.
    Outdated,
    /// A session would change nothing.
    Exploited,
}

pub(super) struct Disseminator {
    layout: BloomLayout,
    /// Aggregator membership in the disseminator: the aggregators that have had a session.
    amd: BloomFilter,
    /// Aggregator membership in a state: one filter for each recently delivered state, oldest
    /// first.
    ams: Vec<(StateId, CountingBloomFilter)>,
}

impl Disseminator {
    /// When an old state's filter is dropped, its aggregators are classified as outdated, which
    /// they most likely are.
    const MAX_STATES: usize = 8;

    pub fn new(layout: BloomLayout) -> Self {
        Self {
            layout,
            amd: BloomFilter::new(layout),
            ams: Vec::new(),
        }
    }

    pub fn classify(&self, aggregator: IncarnationId, selected: StateId) -> AggregatorClass {
        let holds = |(state, ams): &(StateId, CountingBloomFilter)| {
            *state == selected && ams.contains(aggregator.0)
        };
        if !self.amd.contains(aggregator.0) {
            AggregatorClass::Unexploited
        } else if self.ams.iter().any(holds) {
            AggregatorClass::Exploited
        } else {
            AggregatorClass::Outdated
        }
    }

    /// Records that an aggregator holds this state and no other. This is idempotent.
    ///
    /// Removing a false positive can make a filter deny a member, which costs one needless session.
    pub fn record(&mut self, aggregator: IncarnationId, held: StateId) {
        self.amd.insert(aggregator.0);
        if !self.ams.iter().any(|(state, _)| *state == held) {
            if self.ams.len() == Self::MAX_STATES {
                self.ams.remove(0);
            }
            self.ams
                .push((held, CountingBloomFilter::new(self.layout.resalted(held.0))));
        }
        for (state, ams) in &mut self.ams {
            match (*state == held, ams.contains(aggregator.0)) {
                (true, false) => ams.insert(aggregator.0),
                (false, true) => ams.remove(aggregator.0),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aggregators_are_classified_by_the_state_that_they_hold() {
        let mut memory = Disseminator::new(BloomLayout::new(1024, 1));
        let (low, high) = (StateId(1), StateId(2));
        assert_eq!(
            memory.classify(IncarnationId(1), low),
            AggregatorClass::Unexploited
        );
        for aggregator in [1, 1, 1, 2] {
            memory.record(IncarnationId(aggregator), low);
        }
        assert_eq!(
            memory.classify(IncarnationId(1), low),
            AggregatorClass::Exploited
        );
        assert_eq!(
            memory.classify(IncarnationId(1), high),
            AggregatorClass::Outdated
        );
        memory.record(IncarnationId(1), high);
        assert_eq!(
            memory.classify(IncarnationId(1), low),
            AggregatorClass::Outdated
        );
        assert_eq!(
            memory.classify(IncarnationId(2), low),
            AggregatorClass::Exploited
        );
    }
}
