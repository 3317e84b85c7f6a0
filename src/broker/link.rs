//! The two ends of a link between brokers: storing what is pulled, and saying how a type is doing.

use std::time::Duration;

use super::Broker;
use super::intake::{Intake, NO_CHANGE};
use super::sighting::{Sight, Sighting, Terms};
use crate::notify::health::Status;
use crate::publisher::{Haul, Progress, Pulse};
use crate::qoi::{Declaration, Declared, Things};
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
        let advice = quality.controller().advice(name);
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
                    .map_or(Sight::Removed, |xml| Sight::Event { xml, time: None }),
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
        if capabilities != link.capabilities {
            let declared = quality.feed(began, |controller| {
                controller.handle_declaration(name, capabilities.clone(), began)
            });
            declared.unwrap_or_else(|error| {
                tracing::warn!(
                    source = name,
                    "the capabilities from upstream are refused: {error}"
                )
            });
            link.capabilities = capabilities;
        }
        // Each view of the publisher at the far end counts as one here, so its rate is what is measured.
        if has_view {
            self.measure(Things::Count(pulse.things), pulse.newest, began);
        }
        Ok(true)
    }
}

impl Broker {
    /// The pulse and the capabilities of the source that leads a type.
    pub fn offer(&self, event_type: &str) -> (Pulse, Declaration) {
        let profiles = self.controller().profiles(event_type);
        let Some(lead) = profiles
            .iter()
            .find(|profile| profile.leads)
            .or(profiles.first())
        else {
            return Default::default();
        };
        let declared = lead.capabilities.iter().filter_map(|capability| {
            let reach = capability.reach.unwrap_or_default();
            let value = match capability.property.as_str() {
                "sampling_rate" if reach.max.is_some() => None,
                // These are measured anew at each node.
                "sampling_rate" | "latency" | "age" | "completeness" | "alternatives" => {
                    return None;
                }
                name if crate::qoi::GLOBAL_PROPERTIES.contains(&name) => return None,
                _ => Some(capability.value),
            };
            Some((
                capability.property.clone(),
                Declared {
                    value,
                    min: reach.min,
                    max: reach.max,
                    cost: capability.cost,
                },
            ))
        });
        let pulse = self
            .writer
            .quality
            .pulses
            .borrow()
            .get(&lead.source)
            .copied();
        (pulse.unwrap_or_default(), declared.collect())
    }

    /// Returns when any source has had another view, or after `patience`.
    pub async fn next_pulse(&self, patience: Duration) {
        tokio::time::timeout(patience, self.writer.quality.pulses.subscribe().changed())
            .await
            .ok();
    }
}
