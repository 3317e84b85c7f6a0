//! The status of the cluster: its nodes, their leases and the backlog of work.

use serde::Serialize;
use utoipa::ToSchema;

use super::access::AdminRights;
use super::{Result, Services};
use crate::model::{Span, Time};

#[derive(Serialize, ToSchema)]
#[schema(as = Cluster)]
pub(crate) struct ClusterStatus {
    /// Empty on SQLite, where one process does everything.
    pub nodes: Vec<NodeStatus>,
    pub backlog: Backlog,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Node)]
pub(crate) struct NodeStatus {
    pub name: String,
    pub version: String,
    /// Whether this node answered the request.
    pub this: bool,
    /// False if it is about to be evicted.
    pub alive: bool,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    /// The time since the node's last heartbeat.
    #[schema(value_type = String)]
    pub silence: Span,
    pub leases: Vec<Lease>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Lease {
    /// `source`, `subject`, `timers`, `expectations` or `federation`.
    pub duty: String,
    pub source: Option<String>,
    pub subject: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Backlog {
    /// Notices that wait for a report.
    pub notices: i64,
    /// Reports in the outbox.
    pub reports: i64,
    pub subjects: Vec<SubjectBacklog>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct SubjectBacklog {
    pub source: String,
    pub subject: String,
    /// How many messages wait in JetStream.
    pub messages: i64,
}

pub(crate) async fn status(services: &Services, _: &AdminRights) -> Result<ClusterStatus> {
    load(services).await
}

pub(super) async fn load(services: &Services) -> Result<ClusterStatus> {
    let mut db = services.store.read().await?;
    let subjects = db
        .subjects()
        .await?
        .into_iter()
        .map(|listed| SubjectBacklog {
            source: listed.source,
            subject: listed.subject,
            messages: listed.backlog,
        });
    let backlog = Backlog {
        notices: db.count_waiting_notices().await?,
        reports: db.count_pending_reports().await?,
        subjects: subjects.collect(),
    };
    let records = match services.store.is_shared() {
        true => db.nodes().await?,
        false => Vec::new(),
    };
    let (leases, sources) = (db.leases().await?, db.sources().await?);
    let leases_of = |node| {
        let held = leases.iter().filter(|lease| lease.node == node);
        let shown = held.map(|lease| {
            let source = sources.iter().find(|source| source.id == lease.job.source);
            let name = Some(lease.job.name.clone()).filter(|name| !name.is_empty());
            let (duty, subject) = match (source, name) {
                (None, Some(job)) => (job, None),
                (_, None) => ("source".to_owned(), None),
                (Some(_), subject) => ("subject".to_owned(), subject),
            };
            Lease {
                duty,
                source: source.map(|source| source.name.clone()),
                subject,
                since: lease.since,
            }
        });
        shown.collect()
    };
    let nodes = records.into_iter().map(|node| NodeStatus {
        this: Some(node.id) == services.runtime.cluster().node(),
        alive: !node.is_expired,
        leases: leases_of(node.id),
        name: node.name,
        version: node.version,
        started_at: node.started_at,
        silence: node.silence.max(Span::ZERO),
    });
    Ok(ClusterStatus {
        nodes: nodes.collect(),
        backlog,
    })
}
