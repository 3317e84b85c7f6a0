//! A disseminator's memory: which aggregators hold which of its states. It is filters only, with no entry for
//! any aggregator.

use super::bloom::{CountingFilter, Filter, Shape};
use super::peer::Life;
use super::state::StateId;

/// What a session with an aggregator would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Count this node for the first time.
    Unexploited,
    /// Replace an earlier state.
    Outdated,
    /// Nothing.
    Exploited,
}

pub(super) struct Disseminator {
    shape: Shape,
    /// Aggregator membership in the disseminator: those that have had a session.
    amd: Filter,
    /// Aggregator membership in a state, for the states lately delivered, oldest first.
    ams: Vec<(StateId, CountingFilter)>,
}

impl Disseminator {
    /// Aggregators that hold a state whose filter was dropped are outdated, which is what they most likely are.
    const MAX_STATES: usize = 8;

    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            amd: Filter::new(shape),
            ams: Vec::new(),
        }
    }

    pub fn classify(&self, aggregator: Life, selected: StateId) -> Class {
        let holds = |(state, ams): &(StateId, CountingFilter)| {
            *state == selected && ams.contains(aggregator.0)
        };
        if !self.amd.contains(aggregator.0) {
            Class::Unexploited
        } else if self.ams.iter().any(holds) {
            Class::Exploited
        } else {
            Class::Outdated
        }
    }

    /// Notes that an aggregator holds this state and no other. Noting it again changes nothing.
    ///
    /// Removing a false positive can make a filter deny a member, which costs one needless session.
    pub fn note(&mut self, aggregator: Life, held: StateId) {
        self.amd.insert(aggregator.0);
        if !self.ams.iter().any(|(state, _)| *state == held) {
            if self.ams.len() == Self::MAX_STATES {
                self.ams.remove(0);
            }
            self.ams
                .push((held, CountingFilter::new(self.shape.resalted(held.0))));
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
        let mut memory = Disseminator::new(Shape::new(1024, 1));
        let (low, high) = (StateId(1), StateId(2));
        assert_eq!(memory.classify(Life(1), low), Class::Unexploited);
        for aggregator in [1, 1, 1, 2] {
            memory.note(Life(aggregator), low);
        }
        assert_eq!(memory.classify(Life(1), low), Class::Exploited);
        assert_eq!(memory.classify(Life(1), high), Class::Outdated);
        memory.note(Life(1), high);
        assert_eq!(memory.classify(Life(1), low), Class::Outdated);
        assert_eq!(memory.classify(Life(2), low), Class::Exploited);
    }
}
