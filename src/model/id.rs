//! IDs: ascending integers inside, strings with the installation's prefix outside.

use std::fmt;

use serde::Deserialize;

use super::Time;

/// One sequence numbers all that is stored, so a larger ID is always the later one.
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
    Deserialize
)]
pub(crate) struct Id(pub i64);

impl Id {
    pub const LAST: Self = Self(i64::MAX);
    /// Not even a cluster, which reserves them in blocks, uses this many.
    pub const A_MILLISECOND: i64 = 1 << 16;

    /// For a database that may have gone back in time: receivers would drop new notices under IDs that
    /// they have seen.
    pub fn beyond_all_before(now: Time) -> Self {
        Self(now.0 * Self::A_MILLISECOND)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Sets one installation's IDs apart from another's, for receivers that hear from both.
#[derive(Clone, Debug)]
pub(crate) struct IdPrefix(pub String);

impl IdPrefix {
    pub fn show(&self, id: Id) -> String {
        format!("{}-{id}", self.0)
    }

    /// As [`read`](Self::read), but another installation's ID becomes one that nothing here has.
    pub fn read_or_none(&self, text: &str) -> Id {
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
