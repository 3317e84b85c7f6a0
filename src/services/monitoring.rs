//! The readiness check, and the metrics that are read from the database.

use std::time::Duration;

use super::access::Bearer;
use super::cluster::{self, ClusterStatus};
use super::{Result, ServiceError, Services};

/// Shorter than a load balancer's usual timeout, so that it gets an answer.
const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

/// Fails unless the runtime has started and the database answers.
pub(crate) async fn check_ready(services: &Services) -> Result<()> {
    services.require_ready()?;
    let query = async { services.store.read().await?.catch_up().await };
    let answer = tokio::time::timeout(READINESS_TIMEOUT, query).await;
    answer.map_err(|_| ServiceError::Unavailable("the database does not answer".into()))??;
    Ok(())
}

pub(crate) struct StoredMetrics {
    pub cluster: ClusterStatus,
    pub open_incidents: i64,
    /// The name of each configured source, and whether it is healthy.
    pub sources: Vec<(String, bool)>,
}

pub(crate) async fn stored_metrics(services: &Services, bearer: &Bearer) -> Result<StoredMetrics> {
    bearer.check_read_metrics()?;
    let cluster = cluster::load(services).await?;
    let mut db = services.store.read().await?;
    let sources = db.sources().await?;
    let configured = sources.iter().filter(|source| source.is_configured());
    Ok(StoredMetrics {
        cluster,
        sources: configured
            .map(|source| (source.name.clone(), source.is_healthy()))
            .collect(),
        open_incidents: db.count_open_incidents().await?,
    })
}
