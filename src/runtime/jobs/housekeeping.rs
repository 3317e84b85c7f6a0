//! Pruning history, and removing the sources that have left the configuration.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;

use crate::delivery::erase_credentials;
use crate::engine::source::RETIREMENT_GRACE;
use crate::engine::{IngestOptions, SourceRecord, ThingUpdate, Update, UpdateKind, health};
use crate::model::{Id, Time};
use crate::runtime::own_source::remove_things;
use crate::runtime::writer::{self, Writer};
use crate::sources::OnCommit;
use crate::store::{Db, Error, LeaseKey, Pruning, Result, Tx};

pub(super) async fn run(writer: Writer) {
    let pruning = async {
        loop {
            if let Err(error) = prune(&writer).await {
                tracing::error!(%error, "history could not be pruned");
            }
            tokio::time::sleep(writer.settings.pruning_interval().duration()).await;
        }
    };
    let retiring = async {
        let mut unleased_since = HashMap::new();
        loop {
            let retired = async {
                retire_unleased(&writer, &mut unleased_since).await?;
                remove_retired(&writer).await
            };
            if let Err(error) = retired.await {
                tracing::error!(%error, "the check for removed sources failed");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::join!(pruning, retiring);
}

pub(in crate::runtime) async fn prune(writer: &Writer) -> Result<()> {
    writer.store.erase_deleted_users().await?;
    let pagers = (writer.store.read().await?.pagers_to_erase(writer.now())).await?;
    for mut pager in pagers {
        erase_credentials(&mut pager);
        let mut tx = writer.store.write().await?;
        tx.put_channel(&pager).await?;
        tx.commit().await?;
    }
    let mut tx = writer.store.write_metadata().await?;
    tx.prune_sent_forms(writer.now()).await?;
    tx.commit().await?;
    let mut pruning = Pruning::new(writer.now() - writer.settings.retention);
    while pruning.step(&writer.store).await? {}
    Ok(())
}

/// A source whose lease has been free for a whole lease time is in no live node's configuration.
async fn retire_unleased(writer: &Writer, unleased_since: &mut HashMap<Id, Time>) -> Result<()> {
    if !writer.store.is_shared() {
        return Ok(());
    }
    let (cluster, now) = (&writer.cluster, writer.now());
    let unleased = async |db: &mut Db| {
        let (mut sources, leases) = (db.sources().await?, db.leases().await?);
        sources.retain(|source| {
            let key = LeaseKey::of_source(source.id);
            source.is_configured()
                && !cluster.offers(&key)
                && !leases.iter().any(|lease| lease.job == key)
        });
        Result::Ok(Vec::from_iter(sources.iter().map(|source| source.id)))
    };
    let sources = unleased(&mut writer.store.read().await?).await?;
    unleased_since.retain(|id, _| sources.contains(id));
    for id in sources {
        if now - *unleased_since.entry(id).or_insert(now) >= cluster.lease() {
            let mut tx = writer.store.write().await?;
            if unleased(&mut tx).await?.contains(&id) {
                tx.retire_source(id, now + RETIREMENT_GRACE).await?;
            }
            tx.commit().await?;
        }
    }
    Ok(())
}

/// Removes the sources whose grace period is over, with their things.
pub(in crate::runtime) async fn remove_retired(writer: &Writer) -> Result<()> {
    let (now, sources) = (writer.now(), writer.store.read().await?.sources().await?);
    let is_due = |source: &&SourceRecord| source.retire_at.is_some_and(|at| at <= now);
    for source in sources.iter().filter(is_due) {
        let options = IngestOptions::new(source.id, &source.event_type);
        remove_things(writer, &options, &[]).await?;
        match remove_source(writer, source).await {
            Ok(()) => tracing::info!(source = source.name, "removed, with its things"),
            // The next check sees the sources as they are then.
            Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Deletes the source's record, and its health thing unless another source has the same name.
async fn remove_source(writer: &Writer, source: &SourceRecord) -> Result<()> {
    let sources = writer.store.read().await?.sources().await?;
    let (id, name) = (source.id, &source.name);
    let is_health = |one: &&SourceRecord| one.is_builtin() && one.event_type == health::EVENT_TYPE;
    let owns_name = !source.is_builtin() && !has_namesake(&sources, id, name);
    let Some(health) = sources.iter().find(is_health).filter(|_| owns_name) else {
        let mut tx = writer.store.write().await?;
        delete_if_retired(&mut tx, id, None).await?;
        return tx.commit().await;
    };
    let options = IngestOptions::new(health.id, health::EVENT_TYPE);
    let removal = ThingUpdate {
        key: name,
        kind: UpdateKind::Removed,
    };
    let delete: OnCommit = &|tx, _| delete_if_retired(tx, id, Some(name.clone())).boxed();
    let updates = [Update::Thing(&options, &removal)];
    writer::apply(writer, &updates, Some(delete))
        .await
        .map(drop)
}

/// Fails if the source has come back, or if another has taken its `unique_name`.
async fn delete_if_retired(tx: &mut Tx, id: Id, unique_name: Option<String>) -> Result<()> {
    let sources = tx.sources().await?;
    let is_back = sources
        .iter()
        .any(|one| one.id == id && one.retire_at.is_none());
    if is_back || unique_name.is_some_and(|name| has_namesake(&sources, id, &name)) {
        return Err(Error::Conflict);
    }
    tx.delete_source(id).await
}

fn has_namesake(sources: &[SourceRecord], id: Id, name: &str) -> bool {
    (sources.iter()).any(|other| other.id != id && other.name == name && !other.is_builtin())
}
