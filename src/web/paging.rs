//! Keyset pagination: load one extra row to detect whether another page follows.

use crate::model::Id;
use crate::services::Page;

/// The page to load in order to show `rows` rows. Pass the result to [`truncate_page`].
pub(super) fn page_to_load(after: Option<Id>, rows: usize) -> Page {
    let limit = rows as i64 + 1;
    Page { after, limit }
}

/// Keeps the first `max` rows. If there were more, returns the cursor for the next page.
pub(super) fn truncate_page<T>(rows: &mut Vec<T>, max: usize, id: fn(&T) -> Id) -> Option<Id> {
    let has_more = rows.len() > max;
    rows.truncate(max);
    rows.last().filter(|_| has_more).map(id)
}
