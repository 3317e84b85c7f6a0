//! The health, readiness and metrics endpoints.

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::problem::Problem;
use super::{App, AppState};
use crate::services::access::Bearer;
use crate::services::monitoring;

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

async fn metrics(State(app): AppState, bearer: Bearer) -> Result<Response, Problem> {
    let stored = monitoring::stored_metrics(&app.services, &bearer).await?;
    let text = app.metrics.encode(stored).map_err(Problem::unavailable)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, content_type)], text).into_response())
}
