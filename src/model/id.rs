//! IDs: ascending integers inside, strings with the installation's prefix outside.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Time;

/// One sequence numbers everything that is stored, so a larger ID is always newer.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize
)]
pub(crate) struct Id(pub i64);

impl Id {
    pub const LAST: Self = Self(i64::MAX);
    /// More IDs than even a cluster, which reserves them in blocks, uses in a millisecond.
    pub const PER_MILLISECOND: i64 = 1 << 16;

    /// An ID above all that were issued before `now`. A database restored from a backup continues
    /// from here, because receivers would drop new notices that reuse IDs.
    pub fn above_all_before(now: Time) -> Self {
        Self(now.0 * Self::PER_MILLISECOND)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Distinguishes one installation's IDs from another's, for receivers that get notices from both.
#[derive(Clone, Debug)]
pub(crate) struct IdPrefix(pub String);

impl IdPrefix {
    pub fn show(&self, id: Id) -> String {
        format!("{}-{id}", self.0)
    }

    /// Like [`read`](Self::read), but invalid text or another installation's ID gives an ID that
    /// nothing has.
    pub fn read_or_unused(&self, text: &str) -> Id {
        self.read(text).unwrap_or_default()
    }

    pub fn read(&self, text: &str) -> Option<Id> {
        let number = text.strip_prefix(&self.0)?.strip_prefix('-')?;
        number.parse().ok().map(Id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_installations_ids_are_read() {
        let prefix = IdPrefix("k3f9".into());
        assert_eq!(prefix.read(&prefix.show(Id(17))), Some(Id(17)));
        assert_eq!(prefix.read("zzzz-17"), None);
        assert_eq!(prefix.read("17"), None);
    }
}
