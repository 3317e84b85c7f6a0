//! The downstream end of a link between brokers: storing what is pulled.

use super::ingest::{Ingest, Submission};
use super::quality::ViewThings;
use crate::engine::health::Status;
use crate::engine::{SourceUpdate, ThingUpdate, UpdateKind, ViewSummary};
use crate::qoi::Declaration;
use crate::sources::{Haul, Progress};
use crate::store::Result;

/// What a link's downstream end keeps between two pulls.
#[derive(Default)]
pub(super) struct Downstream {
    views: u64,
    capabilities: Declaration,
}

/// Pulls once and stores what comes. Returns whether the upstream end answered.
pub(super) async fn pull(ingest: &Ingest, link: &mut Downstream) -> Result<bool> {
    let (name, quality, asked_at) = (
        ingest.source.name(),
        &ingest.writer.quality,
        ingest.writer.now(),
    );
    let before = ingest.record().await?;
    let progress = Progress {
        after: before.bookmark.clone(),
        views: link.views,
    };
    let advice = quality.advice(name);
    let haul = match ingest
        .source
        .pull(&ingest.writer.store.id_prefix().0, progress, advice)
        .await
    {
        Ok(haul) => haul,
        Err(error) => {
            return ingest
                .store_poll(Err(error.to_string()), asked_at)
                .await
                .map(|()| false);
        }
    };
    let Haul {
        cursor,
        changes,
        pulse,
        mut capabilities,
        is_blind,
    } = haul;
    let began = ingest.writer.now();
    let has_view =
        std::mem::replace(&mut link.views, pulse.views) != pulse.views && pulse.views > 0;
    if cursor.is_some() || has_view || is_blind != (before.health.status == Status::Failing) {
        let things = changes.iter().map(|change| match &change.xml {
            Some(xml) => ThingUpdate::event(&change.key, xml),
            None => ThingUpdate {
                key: &change.key,
                kind: UpdateKind::Removed,
            },
        });
        let health = match is_blind {
            true => SourceUpdate::Failed("no source of this type works upstream".to_owned()),
            false => SourceUpdate::View(pulse.newest),
        };
        let summary = ViewSummary {
            events: changes.len(),
            ..ViewSummary::default()
        };
        let after = cursor.map(|cursor| {
            vec![
                SourceUpdate::Polled {
                    at: began,
                    took: None,
                },
                SourceUpdate::ViewStored(summary),
                SourceUpdate::Checkpoint(Some(cursor)),
            ]
        });
        let submission = Submission {
            before: vec![health],
            things: things.collect(),
            after: after.unwrap_or_default(),
            began: Some(began),
            ..Submission::default()
        };
        ingest.submit(submission).await?;
        ingest
            .writer
            .metrics
            .payloads
            .add(name, "accepted", changes.len());
    }

    let known = ingest.writer.settings.qoi.properties();
    capabilities.retain(|property, _| known.iter().any(|(name, _)| name == property));
    if capabilities != link.capabilities
        && let Ok(declared) = quality.declare(name, capabilities.clone()).await
    {
        if let Err(error) = declared {
            tracing::warn!(
                source = name,
                "the capabilities from upstream are refused: {error}"
            );
        }
        link.capabilities = capabilities;
    }
    // Each view of the publisher at the far end counts as one here, so its rate is what is measured.
    if has_view {
        ingest.measure(ViewThings::Count(pulse.things), pulse.newest, began);
    }
    Ok(true)
}
