//! Committing a source's sightings in batches, each together with what it does to the source's record.

use std::ops::Range;

use super::intake::Intake;
use super::quality::Observation;
use super::sighting::{Sighting, Terms};
use super::writer::Batch;
use crate::engine::health::{self, Status};
use crate::model::Time;
use crate::store::subjects::Advance;
use crate::store::{Error, Result, SourceRecord};

/// Changes a source's record, within the transaction of a batch. It may be called more than once.
type Amend<'a> = &'a (dyn Fn(&mut SourceRecord, Time) + Sync);

/// What a batch that takes this range of the sightings does to a subject of a `nats` source.
type Advancing<'a> = &'a (dyn Fn(Range<usize>) -> Advance + Sync);

pub(super) const NO_CHANGE: Amend = &|_, _| {};

/// Sightings on their way into the database.
struct Load<'a> {
    sightings: &'a [Sighting<'a>],
    /// How many of them are committed.
    done: usize,
    terms: Terms,
    first: Amend<'a>,
    last: Amend<'a>,
    advance: Option<Advancing<'a>>,
}

impl Intake {
    /// Applies sightings in batches, of which the first and the last also amend the source's record.
    /// Returns whether its status changed.
    pub async fn apply(
        &self,
        sightings: &[Sighting<'_>],
        terms: Terms,
        first: Amend<'_>,
        last: Amend<'_>,
    ) -> Result<bool> {
        self.apply_advancing(sightings, terms, first, last, None)
            .await
    }

    /// As [`apply`](Self::apply), with a subject's place committed in each batch.
    pub async fn apply_advancing(
        &self,
        sightings: &[Sighting<'_>],
        terms: Terms,
        first: Amend<'_>,
        last: Amend<'_>,
        advance: Option<Advancing<'_>>,
    ) -> Result<bool> {
        let mut load = Load {
            sightings,
            done: 0,
            terms,
            first,
            last,
            advance,
        };
        let mut status_changed = false;
        loop {
            let (batch, most) = self
                .writer
                .begin_for(self.source.event_type(), &sightings[load.done..])
                .await?;
            let (done, changed) = match self.commit(batch, &load, most).await {
                Err(Error::MustRunAlone) => {
                    self.commit(self.writer.begin().await?, &load, most).await?
                }
                outcome => outcome?,
            };
            (load.done, load.first) = (done, NO_CHANGE);
            status_changed |= changed;
            if done == sightings.len() {
                return Ok(status_changed);
            }
        }
    }

    pub fn announce_status(&self, record: &SourceRecord) {
        let (source, status) = (record.name.clone(), record.health.status);
        let is_ok = status == Status::Ok;
        match is_ok {
            true => tracing::info!(source, "ok again"),
            false => tracing::warn!(source, "{status}: {}", record.health.error),
        }
        self.writer.observe(Observation::Health { source, is_ok });
    }

    /// Takes at `most` so many more. Returns how many are done then, and whether the status changed.
    async fn commit(
        &self,
        mut batch: Batch<'_>,
        load: &Load<'_>,
        most: usize,
    ) -> Result<(usize, bool)> {
        batch.tx.defer_shared_rows();
        let (mut before, mut record) = self.amended(&mut batch, load.first).await?;
        if has_other_health(&before, &record) {
            batch.publish_health(&record).await?;
        }
        let offered = &load.sightings[load.done..][..most];
        let done = load.done + most - batch.take_in(&record, offered, load.terms).await?.len();
        if batch.tx.runs_beside_others() {
            // Those may have written the record meanwhile.
            batch.tx.close().await?;
            (before, record) = self.amended(&mut batch, load.first).await?;
        }
        if let Some(advance) = load.advance {
            batch
                .tx
                .advance_subject(self.id, &advance(load.done..done))
                .await?;
        }
        if done == load.sightings.len() {
            (load.last)(&mut record, batch.now);
        }
        if record != before {
            batch.tx.update_source(&record).await?;
        }
        batch.commit().await?;
        let status_changed = record.health.status != before.health.status;
        if status_changed {
            self.announce_status(&record);
        }
        Ok((done, status_changed))
    }

    /// The source's record as it is stored, and as amended.
    async fn amended(
        &self,
        batch: &mut Batch<'_>,
        amend: Amend<'_>,
    ) -> Result<(SourceRecord, SourceRecord)> {
        let before = batch.tx.source(self.id).await?;
        let mut record = before.clone();
        amend(&mut record, batch.now);
        // Health is a thing of its own, and decides who leads the others.
        if has_other_health(&before, &record) && batch.tx.runs_beside_others() {
            return Err(Error::MustRunAlone);
        }
        Ok((before, record))
    }
}

impl Batch<'_> {
    pub async fn publish_health(&mut self, source: &SourceRecord) -> Result<()> {
        let own = self.own_source(health::EVENT_TYPE).await?;
        let event = source.health.event(&source.name);
        self.take_in(&own, &[Sighting::of(&event, None)], Terms::default())
            .await
            .map(drop)
    }
}

fn has_other_health(before: &SourceRecord, after: &SourceRecord) -> bool {
    (before.health.status, &before.health.error) != (after.health.status, &after.health.error)
}
