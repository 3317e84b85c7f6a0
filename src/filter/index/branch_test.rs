//! What a branch of the tree tests.

use crate::filter::nfa::StateId;
use crate::filter::program::FieldId;

/// The test that a branch of the tree applies to an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BranchTest {
    /// The branch is skipped for an event with no hits of this state.
    pub state: StateId,
    /// The earlier level whose remaining hits are tested, so that both tests apply to the same
    /// element. 0 tests all hits.
    pub narrows: u8,
    pub kind: TestKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TestKind {
    /// Whether the state has hits.
    Reached,
    /// Which of the state's hits are descendants of the hits of `scope` that remained at `level`.
    Below {
        scope: StateId,
        level: u8,
        hops: u8,
        descendant: bool,
    },
    Values(FieldId),
    /// A field's values, for the queries that have only a threshold or a range on it left.
    Thresholds(FieldId),
    /// Two fields' values, for the queries that have only bounds on both left.
    Pairs([FieldId; 2], Relation),
}

/// Which hit must meet a pair's second bounds, given a hit that meets its first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    Same,
    /// Any hit that remained at the level `narrows`.
    Independent {
        narrows: u8,
    },
    /// A hit that remained at the level `narrows` and is below the first, as in a `PathRef`.
    Below {
        narrows: u8,
        hops: u8,
        descendant: bool,
    },
}
