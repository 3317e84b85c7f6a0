//! All routes, and the layers that every request passes.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn, from_fn_with_state};
use tower_http::set_header::SetResponseHeaderLayer;

use super::{App, api, concurrency, monitoring, pages};

pub(super) fn router(app: &Arc<App>) -> Router {
    let always =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    Router::new()
        .nest("/api/v1", api::router(app))
        .merge(monitoring::router())
        .merge(app.federation.router())
        .merge(pages::router(app))
        .layer(from_fn(concurrency::hold_permit))
        .layer(from_fn_with_state(app.clone(), monitoring::count_request))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
        .with_state(app.clone())
}
