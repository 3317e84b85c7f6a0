//! The protocol's settings and limits, and the basic types that all its parts use.

/// A moment or a duration, counted in a node's own rounds, so that a clock that jumps has no
/// effect.
pub(crate) type Round = u64;

/// A hash map that iterates in the same order in every run, so that a seed determines a simulation.
pub(super) type StableMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;

/// The maximum number of nodes that one node keeps track of.
pub(crate) const MAX_NODES: usize = 10_000;

/// Which aggregators go first when a round has too few sessions for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum SelectionStrategy {
    /// Aggregators that do not count this node yet.
    Exploitation,
    /// Aggregators that count an earlier state of this node.
    Update,
    Random,
}

/// A node's protocol settings. The nodes of one federation may differ in all of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DiasSettings {
    /// The maximum number of peers in the view.
    pub view: usize,
    /// The maximum number of sessions opened in a round.
    pub sessions: usize,
    pub strategy: SelectionStrategy,
    /// The silence after which a node's value is retracted.
    pub grace: Round,
    /// The bits of a simple filter, and the counters of a counting one.
    pub filter_cells: usize,
}

impl Default for DiasSettings {
    fn default() -> Self {
        Self {
            view: 50,
            sessions: 10,
            strategy: SelectionStrategy::Exploitation,
            grace: 60,
            filter_cells: 16_384,
        }
    }
}
