//! The readiness check, and the metrics that are read from the database.
//!
//! Metrics matter most while the database is down, when no token can be looked up. So each node keeps
//! the hashes of the tokens that may read them, and uses those only if the database does not answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::cluster::{self, ClusterStatus};
use super::{Result, ServiceError, Services, tokens};
use crate::model::lock;

/// How long a scrape waits for the database, so that its answer comes within 2 seconds.
const SCRAPE_TIMEOUT: Duration = Duration::from_millis(1500);
const READERS_REFRESH: Duration = Duration::from_secs(5);

/// Shorter than a load balancer's usual timeout, so that it gets an answer.
const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

/// Fails unless the runtime has started, and the database can be read and locked for writing.
pub(crate) async fn check_ready(services: &Services) -> Result<()> {
    services.require_ready()?;
    let query = async {
        services.store.read().await?.catch_up().await?;
        services.store.write_metadata().await.map(drop)
    };
    let answer = tokio::time::timeout(READINESS_TIMEOUT, query).await;
    answer.map_err(|_| ServiceError::database_timeout())??;
    Ok(())
}

/// Fails if the database is down, or its file has been deleted.
pub(crate) async fn check_database(services: &Services) -> Result<()> {
    Ok(services.store.read().await.map(drop)?)
}

pub(crate) struct StoredMetrics {
    pub cluster: ClusterStatus,
    pub open_incidents: i64,
    /// The name of each configured source, and whether it is healthy.
    pub sources: Vec<(String, bool)>,
}

pub(crate) enum Scrape {
    InvalidToken,
    /// The token is valid, but the database failed or was too slow.
    NoDatabase,
    Stored(StoredMetrics),
}

pub(crate) async fn scrape(services: &Services, secret: &str) -> Result<Scrape> {
    let (deadline, hash) = (Instant::now() + SCRAPE_TIMEOUT, tokens::hash(secret));
    let Ok(Ok(bearer)) = timeout_at(deadline, tokens::bearer(services, secret)).await else {
        let is_reader = lock(&services.metrics_readers).contains(&hash);
        return is_reader
            .then_some(Scrape::NoDatabase)
            .ok_or_else(ServiceError::database_timeout);
    };
    let Some(bearer) = bearer else {
        return Ok(Scrape::InvalidToken);
    };
    bearer.check_read_metrics()?;
    lock(&services.metrics_readers).insert(hash);
    Ok(match timeout_at(deadline, stored_metrics(services)).await {
        Ok(Ok(stored)) => Scrape::Stored(stored),
        _ => Scrape::NoDatabase,
    })
}

/// Picks up the tokens that other nodes and the command line issue or revoke.
pub(crate) async fn follow_readers(services: Arc<Services>) {
    loop {
        tokens::reload_metrics_readers(&services).await;
        tokio::time::sleep(READERS_REFRESH).await;
    }
}

async fn stored_metrics(services: &Services) -> Result<StoredMetrics> {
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
