//! What other systems ask to know how the service is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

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
use super::cluster::Overview;
use super::problem::Problem;
use super::{App, Shared};
use crate::store::Purpose;

/// Less than a load balancer has.
const READINESS_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Monitor {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    source_up: Family<[(&'static str, String); 1], Gauge>,
    open_incidents: Gauge,
    waiting_notices: Gauge,
    pending_reports: Gauge,
    nodes: Gauge,
    leases: Family<[(&'static str, String); 2], Gauge>,
    subject_backlog: Family<[(&'static str, String); 2], Gauge>,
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
            nodes: Gauge::default(),
            leases: Family::default(),
            subject_backlog: Family::default(),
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
        registry.register(
            "cluster_nodes",
            "Nodes that are alive",
            monitor.nodes.clone(),
        );
        registry.register(
            "cluster_leases",
            "Leases held, by node and duty",
            monitor.leases.clone(),
        );
        registry.register(
            "subject_backlog",
            "Messages that wait in JetStream",
            monitor.subject_backlog.clone(),
        );
        monitor
    }

    fn show(&self, cluster: Overview) {
        self.waiting_notices.set(cluster.backlog.notices);
        self.pending_reports.set(cluster.backlog.reports);
        let alive = cluster.nodes.iter().filter(|node| node.alive);
        self.nodes.set(alive.count().max(1) as i64);
        let mut leases = BTreeMap::new();
        for node in &cluster.nodes {
            for lease in &node.leases {
                *leases
                    .entry([("node", node.name.clone()), ("duty", lease.duty.clone())])
                    .or_default() += 1;
            }
        }
        self.leases.clear();
        for (labels, count) in leases {
            self.leases.get_or_create(&labels).set(count);
        }
        self.subject_backlog.clear();
        for subject in cluster.backlog.subjects {
            let labels = [("source", subject.source), ("subject", subject.subject)];
            self.subject_backlog
                .get_or_create(&labels)
                .set(subject.messages);
        }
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
    let asking = async { app.store.read().await?.catch_up().await };
    let answer = tokio::time::timeout(READINESS_PATIENCE, asking).await;
    answer.map_err(|_| Problem::unavailable("the database does not answer"))??;
    Ok("ready\n")
}

async fn metrics(State(app): Shared, bearer: Bearer) -> Result<Response, Problem> {
    if !bearer.is_admin() && bearer.token.purpose != Purpose::Metrics {
        return Err(Problem::forbidden(
            "this takes an admin's token or a metrics token",
        ));
    }
    let monitor = &app.monitor;
    monitor.show(app.cluster().await?);
    let mut db = app.store.read().await?;
    monitor.open_incidents.set(db.count_open_incidents().await?);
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
        match self.runtime.is_ready() {
            true => Ok(()),
            false => Err(Problem::unavailable(
                "the service is starting or stopping; try again",
            )),
        }
    }
}
