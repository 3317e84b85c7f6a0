//! Reading a page's address, and paging through lists.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};

use crate::model::Id;
use crate::services::Page;

// A handler passes these on with `?`, so that a malformed address gets an ordinary error page.
pub(super) type Segments<T> = Result<Path<T>, PathRejection>;
pub(super) type Parameters<T> = Result<Query<T>, QueryRejection>;

/// Asks for one row more than is shown, for [`cut`] to learn whether a page follows.
pub(super) fn page_of(after: Option<Id>, rows: usize) -> Page {
    let limit = rows as i64 + 1;
    Page { after, limit }
}

/// Keeps the first `most` rows. If there were more, returns the ID after which they follow.
pub(super) fn cut<T>(rows: &mut Vec<T>, most: usize, id: fn(&T) -> Id) -> Option<Id> {
    let has_more = rows.len() > most;
    rows.truncate(most);
    rows.last().filter(|_| has_more).map(id)
}
