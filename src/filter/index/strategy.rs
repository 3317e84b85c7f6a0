//! When predicates on values are tested.

/// YFilter's two ways to evaluate predicates on values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// An event's values are looked up in indexes on the automaton's states, and lead to the few
    /// subscriptions that can match.
    #[default]
    Inline,
    /// Only paths are matched at first. Then the predicates are tried, for one subscription after
    /// another whose paths matched. This is slow where many subscriptions share their paths.
    SelectionPostponed,
}
