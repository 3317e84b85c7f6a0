//! The Prometheus metrics of requests, and those that are read from the database at each scrape.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::services::monitoring::StoredMetrics;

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

    pub fn count_request(&self, route: String, status: &str) {
        let labels = [("route", route), ("status", status.to_owned())];
        self.requests.get_or_create(&labels).inc();
    }

    /// All metrics in the OpenMetrics text format.
    pub fn encode(&self, stored: StoredMetrics) -> Result<String, std::fmt::Error> {
        self.update(stored);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }

    fn update(
        &self,
        StoredMetrics {
            cluster,
            open_incidents,
            sources,
        }: StoredMetrics,
    ) {
        self.open_incidents.set(open_incidents);
        self.source_up.clear();
        for (name, is_healthy) in sources {
            self.source_up
                .get_or_create(&[("source", name)])
                .set(is_healthy.into());
        }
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
