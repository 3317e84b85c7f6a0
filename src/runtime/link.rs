//! The downstream end of a link between brokers: storing what is pulled.

use super::committing::NO_CHANGE;
use super::intake::Intake;
use super::quality::Counted;
use super::sighting::{Sight, Sighting, Terms};
use crate::engine::health::Status;
use crate::qoi::Declaration;
use crate::sources::{Haul, Progress};
use crate::store::{Result, SourceRecord};

/// What a link's downstream end keeps between two pulls.
#[derive(Default)]
pub(super) struct Downstream {
    views: u64,
    capabilities: Declaration,
}

impl Intake {
    /// Pulls once and stores what comes. Returns whether the upstream end answered.
    pub async fn pull(&self, link: &mut Downstream) -> Result<bool> {
        let (name, quality, asked_at) =
            (self.source.name(), &self.writer.quality, self.writer.now());
        let before = self.record().await?;
        let progress = Progress {
            after: before.bookmark.clone(),
            views: link.views,
        };
        let advice = quality.advice(name);
        let haul = match self
            .source
            .pull(&self.writer.store.id_prefix().0, progress, advice)
            .await
        {
            Ok(haul) => haul,
            Err(error) => {
                return self
                    .take_poll(Err(error.to_string()), asked_at)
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
        let began = self.writer.now();
        let has_view =
            std::mem::replace(&mut link.views, pulse.views) != pulse.views && pulse.views > 0;
        if cursor.is_some() || has_view || is_blind != (before.health.status == Status::Failing) {
            let sightings = changes.iter().map(|change| Sighting {
                key: &change.key,
                sight: change
                    .xml
                    .as_deref()
                    .map_or(Sight::Removed, |xml| Sight::Event {
                        xml,
                        time: None,
                        time_is_assumed: false,
                    }),
            });
            let first = |record: &mut SourceRecord, now| match is_blind {
                true => record
                    .health
                    .fail("no source of this type works upstream".to_owned(), now),
                false => record
                    .health
                    .see_view(pulse.newest, self.source.stale_after(), now),
            };
            let last = |record: &mut SourceRecord, now| {
                (record.polled_at, record.view_events) = (Some(now), Some(changes.len() as i64));
                record.bookmark.clone_from(&cursor);
            };
            let terms = Terms {
                began: Some(began),
                ..self.terms()
            };
            let last = if cursor.is_some() { &last } else { NO_CHANGE };
            let status_changed = self
                .apply(&Vec::from_iter(sightings), terms, &first, last)
                .await?;
            self.writer
                .metrics
                .payloads
                .add(name, "accepted", changes.len());
            self.reconsider_if(status_changed).await?;
        }

        let known = self.writer.settings.qoi.properties();
        capabilities.retain(|property, _| known.iter().any(|(name, _)| name == property));
        if capabilities != link.capabilities
            && let Ok(declared) = self.writer.declare(name, capabilities.clone()).await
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
            self.measure(Counted::Count(pulse.things), pulse.newest, began);
        }
        Ok(true)
    }
}
