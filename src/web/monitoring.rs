//! What other systems ask to know how the service is.

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::api::Bearer;
use super::problem::Problem;
use super::{App, Shared};
use crate::store::Purpose;

pub(super) struct Monitor {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    source_up: Family<[(&'static str, String); 1], Gauge>,
    open_incidents: Gauge,
    waiting_notices: Gauge,
    pending_reports: Gauge,
}

impl Monitor {
    pub fn new(registry: Registry) -> Self {
        let mut monitor = Self {
            registry,
            requests: Family::default(),
            source_up: Family::default(),
            open_incidents: Gauge::default(),
            waiting_notices: Gauge::default(),
            pending_reports: Gauge::default(),
        };
        let registry = &mut monitor.registry;
        registry.register(
            "http_requests",
            "Requests answered",
            monitor.requests.clone(),
        );
        registry.register(
            "source_up",
            "1 while a source is ok",
            monitor.source_up.clone(),
        );
        registry.register(
            "open_incidents",
            "Incidents that are open",
            monitor.open_incidents.clone(),
        );
        registry.register(
            "waiting_notices",
            "Notices that wait for a report",
            monitor.waiting_notices.clone(),
        );
        registry.register(
            "pending_reports",
            "Reports in the outbox",
            monitor.pending_reports.clone(),
        );
        monitor
    }
}

pub(super) fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}

pub(super) async fn count_request(State(app): Shared, request: Request, next: Next) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("", MatchedPath::as_str)
        .to_owned();
    let response = next.run(request).await;
    let labels = [
        ("route", route),
        ("status", response.status().as_str().to_owned()),
    ];
    app.monitor.requests.get_or_create(&labels).inc();
    response
}

async fn readiness(State(app): Shared) -> Result<&'static str, Problem> {
    app.require_ready()?;
    app.store.read().await?.catch_up().await?;
    Ok("ready\n")
}

async fn metrics(State(app): Shared, bearer: Bearer) -> Result<Response, Problem> {
    if !bearer.is_admin() && bearer.token.purpose != Purpose::Metrics {
        return Err(Problem::forbidden(
            "this takes an admin's token or a metrics token",
        ));
    }
    let monitor = &app.monitor;
    let mut db = app.store.read().await?;
    monitor.open_incidents.set(db.count_open_incidents().await?);
    monitor
        .waiting_notices
        .set(db.count_waiting_notices().await?);
    monitor
        .pending_reports
        .set(db.count_pending_reports().await?);
    let sources = db.sources().await?;
    monitor.source_up.clear();
    for source in sources.iter().filter(|source| source.is_configured()) {
        monitor
            .source_up
            .get_or_create(&[("source", source.name.clone())])
            .set(source.is_healthy().into());
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &monitor.registry)
        .map_err(Problem::unavailable)?;
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, content_type)], text).into_response())
}

impl App {
    pub(super) fn require_ready(&self) -> Result<(), Problem> {
        match self.broker.is_ready() {
            true => Ok(()),
            false => Err(Problem::unavailable(
                "the service is starting or stopping; try again",
            )),
        }
    }
}
