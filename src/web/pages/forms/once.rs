//! Handling a form once, and giving a repeated submission the same response.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{FromRequest, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::services::sessions;
use crate::services::submissions::{Claim, Submission};
use crate::web::pages::cookies::{SESSION_COOKIE, accepted_cookie, read_cookie};
use crate::web::pages::response::{is_from_htmx, referring_page};
use crate::web::pages::{PageError, PageResult, redirect};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const MAX_STORED_BYTES: usize = 1 << 20;

/// Marks a redirect that saved nothing, so that the browser keeps the submitted form's draft.
#[derive(Clone)]
pub(in crate::web::pages) struct NothingSaved;

#[derive(Serialize, Deserialize)]
struct StoredResponse {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

impl StoredResponse {
    async fn of(response: Response) -> Result<Self, PageError> {
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(internal_error)?;
        let headers = (head.headers.iter())
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        Ok(Self {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: String::from_utf8_lossy(&body).into_owned(),
        })
    }
}

impl IntoResponse for StoredResponse {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        (status, AppendHeaders(self.headers), Body::from(self.body)).into_response()
    }
}

pub(in crate::web::pages) async fn handle_once(
    State(app): AppState,
    request: Request,
    next: Next,
) -> PageResult {
    if request.method() != Method::POST || !is_form(request.headers()) {
        return Ok(next.run(request).await);
    }
    let (mut head, body) = request.into_parts();
    let body = Bytes::from_request(Request::new(body), &()).await?;
    let (stamp, fields) = Stamp::take_from(&body);
    head.extensions.insert(stamp);
    let Some(key) = stamp.key else {
        return Ok(next.run(Request::from_parts(head, fields.into())).await);
    };
    let is_from_htmx = is_from_htmx(&head.headers);
    // A double click closes the first connection, which must not stop the handler halfway.
    let handling = tokio::spawn(run_or_replay(app, head, key, fields, next));
    let mut response = handling.await.map_err(internal_error)?.into_response();
    if is_accepted(&response) {
        response = (accepted_cookie(key), response).into_response();
    }
    if is_from_htmx && let Some(page) = response.headers_mut().remove(header::LOCATION) {
        response.headers_mut().insert("hx-redirect", page);
        *response.status_mut() = StatusCode::OK;
    }
    response.extensions_mut().insert(stamp);
    Ok(response)
}

async fn run_or_replay(
    app: Arc<App>,
    head: Parts,
    key: u128,
    fields: Vec<u8>,
    next: Next,
) -> PageResult {
    let session = read_cookie(&head.headers, SESSION_COOKIE).unwrap_or_default();
    let user = sessions::user(&app.services, &session).await?;
    // The claim is a write, so the user's limit on concurrent requests applies before it.
    if let Some(user) = &user {
        app.concurrency.admit(user, &head).await;
    }
    let identity = [format!("{key} {session} {} ", head.uri).as_bytes(), &fields].concat();
    let submission = Submission::new(&identity, user.is_some());
    if let Claim::Repeated(json) = submission.claim(&app.services).await? {
        return match json.and_then(|json| serde_json::from_str::<StoredResponse>(&json).ok()) {
            Some(response) => Ok(response.into_response()),
            None => redirect(
                &referring_page(&app, &head.headers).unwrap_or_else(|| "/".to_owned()),
                "That form was sent before, and nothing has been done twice.",
            ),
        };
    }
    let response = next.run(Request::from_parts(head, fields.into())).await;
    let (response, recorded) = if is_accepted(&response) {
        let stored = StoredResponse::of(response).await?;
        let json = serde_json::to_string(&stored).ok();
        let json = json.filter(|json| json.len() <= MAX_STORED_BYTES);
        let recorded = submission.finish(&app.services, json.as_deref()).await;
        (stored.into_response(), recorded)
    } else {
        (response, submission.release(&app.services).await)
    };
    if let Err(error) = recorded {
        tracing::error!(%error, "the outcome of a form could not be stored");
    }
    Ok(response)
}

fn is_form(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type
        .is_some_and(|kind| (kind.as_bytes()).starts_with(b"application/x-www-form-urlencoded"))
}

fn is_accepted(response: &Response) -> bool {
    (response.status().is_success() || response.status().is_redirection())
        && response.extensions().get::<NothingSaved>().is_none()
}

fn internal_error(error: impl ToString) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error)
}
