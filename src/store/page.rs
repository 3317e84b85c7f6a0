//! Keyset pagination.

use crate::model::Id;

/// A page of a list ordered by ID. History is listed newest first, everything else oldest first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Page {
    pub after: Option<Id>,
    pub limit: i64,
}

impl Page {
    pub const ALL: Self = Self {
        after: None,
        limit: i64::MAX,
    };

    /// The ID above which a page of an ascending list starts.
    pub(in crate::store) fn above(self) -> Id {
        self.after.unwrap_or_default()
    }

    /// The ID below which a page of a descending list starts.
    pub(in crate::store) fn below(self) -> Id {
        self.after.unwrap_or(Id::LAST)
    }
}

/// Merges the rows of several queries, such as one for each owner: sorts them by `key`, and keeps the first `limit`.
pub(in crate::store) fn first_by_key<T, K: Ord>(
    mut rows: Vec<T>,
    limit: i64,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    rows.sort_by_key(key);
    rows.truncate(limit.try_into().unwrap_or(usize::MAX));
    rows
}
