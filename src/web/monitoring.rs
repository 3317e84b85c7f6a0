//! The health, readiness and metrics endpoints.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::api::bearer_secret;
use super::problem::Problem;
use super::{App, AppState};
use crate::services::monitoring::{self, Scrape};

pub(super) fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}

pub(super) async fn count_request(State(app): AppState, request: Request, next: Next) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("", MatchedPath::as_str)
        .to_owned();
    let response = next.run(request).await;
    app.metrics.count_request(route, response.status().as_str());
    response
}

async fn readiness(State(app): AppState) -> Result<&'static str, Problem> {
    monitoring::check_ready(&app.services).await?;
    Ok("ready\n")
}

async fn metrics(State(app): AppState, headers: HeaderMap) -> Result<Response, Problem> {
    let stored = match monitoring::scrape(&app.services, bearer_secret(&headers)?).await? {
        Scrape::InvalidToken => return Err(Problem::invalid_token()),
        Scrape::NoDatabase => None,
        Scrape::Stored(stored) => Some(stored),
    };
    let has_failed_reload = app.services.has_failed_reload.load(Ordering::Relaxed);
    app.metrics.reload_failed.set(has_failed_reload.into());
    let text = app.metrics.encode(stored).map_err(Problem::unavailable)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, content_type)], text).into_response())
}
