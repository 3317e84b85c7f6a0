//! Checking which event types have no working source, and sending `blind` and `resumed`.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::engine::SourceRecord;
use crate::engine::blindness::{self, Visibility};
use crate::model::Id;
use crate::runtime::writer::Writer;
use crate::store::{BlindType, Result};

const CHECK_INTERVAL: Duration = Duration::from_millis(400);

pub(super) async fn run(writer: Writer) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        if let Err(error) = check(&writer).await {
            tracing::error!(%error, "subscribers could not be told of a source's health");
        }
    }
}

pub(in crate::runtime) async fn check(writer: &Writer) -> Result<()> {
    let mut db = writer.store.read().await?;
    let (sources, blind) = (db.sources().await?, db.blind_types().await?);
    drop(db);
    let unhealthy = sources.iter().filter(|source| !source.is_healthy());
    let types: BTreeSet<&String> = (unhealthy.map(|source| &source.event_type))
        .chain(blind.iter().map(|blind| &blind.event_type))
        .collect();
    for event_type in types {
        let known = blind.iter().find(|blind| blind.event_type == *event_type);
        match blindness::visibility(&sources, event_type, writer.now()) {
            Visibility::Blind(source) => {
                let notified_version = known.map(|known| known.version).unwrap_or_default();
                notify_blind(writer, source, notified_version).await?
            }
            Visibility::Clear(source) if known.is_some() => notify_resumed(writer, source).await?,
            _ => {}
        }
    }
    Ok(())
}

/// Notifies the channels of the subscriptions that have changed since `notified_version`.
async fn notify_blind(writer: &Writer, source: &SourceRecord, notified_version: Id) -> Result<()> {
    let event_type = source.event_type.clone();
    let mut db = writer.store.read().await?;
    let version = db.catch_up().await?.subscriptions_version;
    if version == notified_version {
        return Ok(());
    }
    let subscriptions =
        db.one_subscription_of_each_audience(&event_type, notified_version, version);
    let subscriptions = subscriptions.await?;
    drop(db);

    let mut transaction = writer.begin().await?;
    let tx = &mut transaction.tx;
    let rules = tx.rules(&subscriptions).await?;
    let (notified, mut ids) = (tx.blind_channels(&event_type).await?, tx.ids());
    let mut changeset = blindness::notify_blind(source, rules, &notified, &mut ids);
    tx.use_ids(ids)?;
    let blind = BlindType {
        event_type,
        version,
    };
    tx.put_blindness(&blind, &changeset.notices).await?;
    transaction.write(&mut changeset).await?;
    transaction.commit().await
}

async fn notify_resumed(writer: &Writer, source: &SourceRecord) -> Result<()> {
    let mut transaction = writer.begin().await?;
    let tx = &mut transaction.tx;
    let notified = tx.blind_channels(&source.event_type).await?;
    let subscriptions = BTreeSet::from_iter(notified.iter().map(|one| one.subscription));
    let (rules, mut ids) = (tx.rules(&Vec::from_iter(subscriptions)).await?, tx.ids());
    let mut changeset = blindness::notify_resumed(source, rules, &notified, &mut ids);
    tx.use_ids(ids)?;
    tx.end_blindness(&source.event_type).await?;
    transaction.write(&mut changeset).await?;
    transaction.commit().await
}
