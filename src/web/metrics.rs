//! The Prometheus metrics of requests, and those that are read from the database at each scrape.

use std::collections::BTreeMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use crate::services::monitoring::StoredMetrics;

pub(super) struct WebMetrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    source_up: Family<[(&'static str, String); 1], Gauge>,
    database_up: Gauge,
    pub reload_failed: Gauge,
    open_incidents: Gauge,
    waiting_notices: Gauge,
    pending_reports: Gauge,
    nodes: Gauge,
    leases: Family<[(&'static str, String); 2], Gauge>,
    subject_backlog: Family<[(&'static str, String); 2], Gauge>,
}

impl WebMetrics {
    pub fn new(mut registry: Registry) -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let all = &mut registry;
        Self {
            requests: add(all, "http_requests", "Requests answered"),
            source_up: add(all, "source_up", "1 while a source is ok"),
            database_up: add(all, "database_up", "1 if the database answered in time"),
            reload_failed: add(
                all,
                "reload_failed",
                "1 if the last reload of the configuration failed",
            ),
            open_incidents: add(all, "open_incidents", "Incidents that are open"),
            waiting_notices: add(all, "waiting_notices", "Notices that wait for a report"),
            pending_reports: add(all, "pending_reports", "Reports in the outbox"),
            nodes: add(all, "cluster_nodes", "Nodes that are alive"),
            leases: add(all, "cluster_leases", "Leases held, by node and duty"),
            subject_backlog: add(all, "subject_backlog", "Messages that wait in JetStream"),
            registry,
        }
    }

    pub fn count_request(&self, route: String, status: &str) {
        let labels = [("route", route), ("status", status.to_owned())];
        self.requests.get_or_create(&labels).inc();
    }

    /// All metrics in the OpenMetrics text format. Without `stored`, its gauges keep their last values.
    pub fn encode(&self, stored: Option<StoredMetrics>) -> Result<String, std::fmt::Error> {
        self.database_up.set(stored.is_some().into());
        if let Some(stored) = stored {
            self.update(stored);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }

    fn update(&self, stored: StoredMetrics) {
        let (cluster, sources) = (stored.cluster, stored.sources);
        self.open_incidents.set(stored.open_incidents);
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
