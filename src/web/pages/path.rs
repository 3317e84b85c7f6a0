//! Extractors for the parameters in a page's path.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;

use super::PageError;
use crate::model::Id;
use crate::web::App;

/// A handler applies `?` to this, so that a malformed path gives 404 instead of axum's 400.
pub(super) type PathResult<T> = Result<Path<T>, PathRejection>;

/// The `{id}` of a path. Handlers extract it after the viewer, so that anonymous users are sent to
/// sign in before the ID is checked.
pub(super) struct PageId(pub Id);

impl FromRequestParts<Arc<App>> for PageId {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let Path::<String>(text) = Path::from_request_parts(parts, app).await?;
        Ok(Self(app.read_id(&text, "page")?))
    }
}
