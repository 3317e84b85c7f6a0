//! The responses of page handlers: rendered templates, redirects and errors.

use std::sync::Arc;

use askama::Template;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::cookies::{FLASH_COOKIE, cookie};
pub(super) use super::error_text::sentence;
use crate::model::Span;
use crate::services::{self, ServiceError};
use crate::web::App;
use crate::web::problem::Problem;

/// The limit in bytes, chosen so that the encoded message fits in a cookie.
const MAX_FLASH_BYTES: usize = 1000;

pub(super) type Routes = axum::Router<Arc<App>>;
pub(super) type PageResult = Result<Response, PageError>;

pub(super) fn is_from_htmx(headers: &HeaderMap) -> bool {
    headers.contains_key("hx-request")
}

pub(super) fn is_html(response: &Response) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
}

/// The path and query of the page that a request came from.
pub(super) fn referring_page(app: &App, headers: &HeaderMap) -> Option<String> {
    let url: Uri = headers.get(header::REFERER)?.to_str().ok()?.parse().ok()?;
    let page = (url.path_and_query()?.as_str()).strip_prefix(app.settings.base_path())?;
    // A browser would read `//` and `/\` as the start of another site's address.
    let is_local = page.starts_with('/') && !page[1..].starts_with(['/', '\\']);
    is_local.then(|| page.to_owned())
}

/// Encodes text for a path segment or a query value.
pub(super) fn url_encode(text: &str) -> String {
    String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes())).replace('+', "%20")
}

/// Renders a page or a fragment.
pub(super) fn render(template: &impl Template) -> PageResult {
    let html = template
        .render()
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(Html(html).into_response())
}

/// Gives a page that shows a form's error an error status, without which the form counts as done.
pub(super) fn refused(page: PageResult) -> PageResult {
    Ok((StatusCode::UNPROCESSABLE_ENTITY, page?).into_response())
}

/// Redirects after a form. The next page shows `flash`, unless it is empty.
pub(super) fn redirect(path: &str, flash: &str) -> PageResult {
    let flash = &flash[..flash.floor_char_boundary(MAX_FLASH_BYTES)];
    let flash = (!flash.is_empty()).then(|| cookie(FLASH_COOKIE, flash, Span::minutes(1)));
    Ok((flash, Redirect::to(path)).into_response())
}

/// Separates the errors that a form shows inline from those that get the error page.
pub(super) fn inline_error<T>(
    outcome: services::Result<T>,
) -> Result<Result<T, String>, PageError> {
    match outcome {
        Ok(done) => Ok(Ok(done)),
        Err(ServiceError::Invalid(cause) | ServiceError::Forbidden(cause)) => {
            Ok(Err(sentence(&cause)))
        }
        Err(other) => Err(other.into()),
    }
}

/// A page handler's error. It is sent as plain text, which the middleware renders as a page.
pub(super) enum PageError {
    SignIn,
    Problem(Problem),
}

impl<E: Into<Problem>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self::Problem(error.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::SignIn => StatusCode::UNAUTHORIZED.into_response(),
            Self::Problem(problem) => (problem.status, problem.detail).into_response(),
        }
    }
}
