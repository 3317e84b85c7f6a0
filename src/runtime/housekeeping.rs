//! Pruning history, and seeing off the sources that have left the configuration.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::feed::reading_of;
use super::sighting::{Sight, Sighting, Terms};
use super::writer::Writer;
use crate::engine::health;
use crate::model::{Id, Span, Time};
use crate::store::{Db, Pruning, Result};

/// How long the things of a source that has left the configuration wait for another to take them
/// over, as a renamed source does, before they are gone.
pub(super) const RETIREMENT_GRACE: Span = Span::minutes(5);

/// When a source retires that an admin has deleted.
pub(super) const DELETED: Time = Time(0);

/// How often old history and a stream's old keys are looked for.
pub(super) fn pruning_period(retention: Span) -> Span {
    Span(retention.0 / 10).clamp(Span::seconds(1), Span::minutes(10))
}

pub(super) async fn run(writer: Arc<Writer>, stop: CancellationToken) {
    let retention = writer.settings.retention;
    let pruning = async {
        loop {
            if let Err(error) = prune(&writer).await {
                tracing::error!(%error, "history could not be pruned");
            }
            tokio::time::sleep(pruning_period(retention).duration()).await;
        }
    };
    let retiring = async {
        let mut unread_since = HashMap::new();
        loop {
            let retired = async {
                retire_unread(&writer, &mut unread_since).await?;
                retire_sources(&writer).await
            };
            if let Err(error) = retired.await {
                tracing::error!(%error, "a removed source could not be retired");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    stop.run_until_cancelled(async { tokio::join!(pruning, retiring) })
        .await;
}

pub(super) async fn prune(writer: &Writer) -> Result<()> {
    writer.store.erase_deleted_users().await?;
    let mut pruning = Pruning::new(writer.now() - writer.settings.retention);
    while pruning.step(&writer.store).await? {}
    Ok(())
}

/// A source that no node has read for a whole lease is in no live node's configuration.
async fn retire_unread(writer: &Writer, unread_since: &mut HashMap<Id, Time>) -> Result<()> {
    if !writer.store.is_shared() {
        return Ok(());
    }
    let (cluster, now) = (&writer.cluster, writer.now());
    let unread = async |db: &mut Db| {
        let (mut sources, leases) = (db.sources().await?, db.leases().await?);
        sources.retain(|source| {
            let duty = reading_of(source.id);
            source.is_configured()
                && !cluster.is_ready_for(&duty)
                && !leases.iter().any(|lease| lease.duty == duty)
        });
        Result::Ok(Vec::from_iter(sources.iter().map(|source| source.id)))
    };
    let sources = unread(&mut writer.store.read().await?).await?;
    unread_since.retain(|id, _| sources.contains(id));
    for id in sources {
        if now - *unread_since.entry(id).or_insert(now) >= cluster.lease() {
            let mut tx = writer.store.write().await?;
            if unread(&mut tx).await?.contains(&id) {
                tx.retire_source(id, now + RETIREMENT_GRACE).await?;
            }
            tx.commit().await?;
        }
    }
    Ok(())
}

pub(super) async fn retire_sources(writer: &Writer) -> Result<()> {
    let now = writer.now();
    let sources = writer.store.read().await?.sources().await?;
    for source in sources
        .iter()
        .filter(|source| source.retire_at.is_some_and(|at| at <= now))
    {
        writer.remove_things(source.id, &[]).await?;
        let mut batch = writer.begin().await?;
        let sources = batch.tx.sources().await?;
        let namesakes: Vec<_> = sources
            .iter()
            .filter(|other| other.name == source.name && other.rank >= 0)
            .collect();
        if sources
            .iter()
            .any(|other| other.id == source.id && other.retire_at.is_none())
        {
            continue;
        }
        if matches!(namesakes[..], [only] if only.id == source.id) {
            let own = batch.own_source(health::EVENT_TYPE).await?;
            let sighting = Sighting {
                key: &source.name,
                sight: Sight::Removed,
            };
            batch.take_in(&own, &[sighting], Terms::default()).await?;
        }
        batch.tx.delete_source(source.id).await?;
        batch.commit().await?;
        tracing::info!(source = source.name, "removed, with its things");
    }
    Ok(())
}
