//! What the connection pools of both databases have in common.

use std::time::Duration;

/// How long a task waits for a free connection.
pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(20);

/// What a pool's connections are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store) enum PoolKind {
    /// Single statements that must not queue behind readers or writers, and need not be durable.
    Priority,
    Read,
    /// One connection, for which writers queue in order.
    Write,
}

impl PoolKind {
    pub(super) const ALL: [Self; 3] = [Self::Priority, Self::Read, Self::Write];

    pub(super) fn pool_size(self) -> u32 {
        match self {
            Self::Priority => 3,
            Self::Read => 8,
            Self::Write => 1,
        }
    }
}
