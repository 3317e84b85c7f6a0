//! Telling subscribers when silence stops meaning that all is well, and when it does again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::writer::{Batch, Writer};
use crate::engine::health::{self, Sight};
use crate::engine::{Detail, Frequency, Rule};
use crate::model::{Id, NoticeKind};
use crate::store::{BlindType, Result, SourceRecord};

pub(super) async fn run(writer: Arc<Writer>, stop: CancellationToken) {
    while stop
        .run_until_cancelled(tokio::time::sleep(Duration::from_millis(400)))
        .await
        .is_some()
    {
        if let Err(error) = review(&writer).await {
            tracing::error!(%error, "subscribers could not be told of a source's health");
        }
    }
}

pub(super) async fn review(writer: &Writer) -> Result<()> {
    let mut db = writer.store.read().await?;
    let (sources, blind) = (db.sources().await?, db.blind_types().await?);
    drop(db);
    let sources: Vec<&SourceRecord> = sources
        .iter()
        .filter(|source| source.is_configured())
        .collect();
    let lost = sources
        .iter()
        .filter(|source| !source.is_healthy())
        .map(|source| &source.event_type);
    for event_type in BTreeSet::from_iter(lost.chain(blind.iter().map(|blind| &blind.event_type))) {
        let own: Vec<&SourceRecord> = sources
            .iter()
            .copied()
            .filter(|source| source.event_type == *event_type)
            .collect();
        let healths: Vec<_> = own
            .iter()
            .map(|source| (&source.health, source.blind_after))
            .collect();
        let known = blind.iter().find(|blind| blind.event_type == *event_type);
        match (health::sight(&healths, writer.now()), known) {
            (Sight::Blind(last), _) => {
                tell_blind(
                    writer,
                    own[last],
                    known.map_or(Id::default(), |known| known.version),
                )
                .await?
            }
            (Sight::Clear(first), Some(_)) => tell_resumed(writer, own[first]).await?,
            _ => {}
        }
    }
    Ok(())
}

/// Tells the channels of the subscriptions that have changed since `told_version`, each channel once.
async fn tell_blind(writer: &Writer, source: &SourceRecord, told_version: Id) -> Result<()> {
    let event_type = &source.event_type;
    let mut db = writer.store.read().await?;
    let version = db.catch_up().await?.subscriptions_version;
    if version == told_version {
        return Ok(());
    }
    let subscriptions = db
        .one_subscription_of_each_audience(event_type, told_version, version)
        .await?;
    drop(db);

    let mut batch = writer.begin().await?;
    let mut rules = batch.tx.rules(&subscriptions).await?;
    // Of a channel's subscriptions, the notice goes with the one that waits least.
    rules.sort_by_key(|rule| match rule.lane.frequency {
        Some(Frequency::Every(pause)) if pause.0 < 60_000 => (0, rule.lane.frequency),
        frequency => (1, frequency),
    });
    let mut told: BTreeSet<Id> = batch
        .tx
        .blind_channels(event_type)
        .await?
        .iter()
        .map(|told| told.channel)
        .collect();
    let audience = rules
        .iter()
        .flat_map(|rule| rule.channels.iter().map(move |channel| (*channel, rule)));
    let audience: Vec<(Id, &Rule)> = audience
        .filter(|(channel, _)| told.insert(*channel))
        .collect();
    let newly_told: Vec<(Id, Id)> = audience
        .iter()
        .map(|(channel, rule)| (*channel, rule.id))
        .collect();
    batch
        .tx
        .put_blindness(
            &BlindType {
                event_type: event_type.clone(),
                version,
            },
            &newly_told,
        )
        .await?;
    tell(batch, source, NoticeKind::Blind, &audience).await
}

/// Tells exactly the channels that heard `blind`, whatever has become of their subscriptions.
async fn tell_resumed(writer: &Writer, source: &SourceRecord) -> Result<()> {
    let mut batch = writer.begin().await?;
    let told = batch.tx.blind_channels(&source.event_type).await?;
    let ids: BTreeSet<Id> = told.iter().map(|told| told.subscription).collect();
    let mut rules: BTreeMap<Id, Rule> = ids
        .iter()
        .map(|id| {
            (
                *id,
                Rule {
                    id: *id,
                    ..Rule::default()
                },
            )
        })
        .collect();
    rules.extend(
        batch
            .tx
            .rules(&Vec::from_iter(ids))
            .await?
            .into_iter()
            .map(|rule| (rule.id, rule)),
    );
    let audience: Vec<(Id, &Rule)> = told
        .iter()
        .map(|told| (told.channel, &rules[&told.subscription]))
        .collect();
    batch.tx.end_blindness(&source.event_type).await?;
    tell(batch, source, NoticeKind::Resumed, &audience).await
}

async fn tell(
    mut batch: Batch<'_>,
    source: &SourceRecord,
    kind: NoticeKind,
    audience: &[(Id, &Rule)],
) -> Result<()> {
    let detail = Detail {
        source: Some(source.name.clone()),
        ..Detail::default()
    };
    batch
        .announce(kind, &source.event_type, &source.name, &detail, audience)
        .await?;
    batch.commit().await
}
