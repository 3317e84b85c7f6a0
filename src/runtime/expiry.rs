//! Things that go because time has passed without word of them.

use super::intake::Intake;
use super::sighting::{Sight, Sighting};
use crate::engine::health::Status;
use crate::engine::presence;
use crate::model::{Mode, Span, Time};
use crate::store::Result;

/// Things that were last seen `before`.
pub(super) struct Expired {
    keys: Vec<String>,
    before: Time,
}

impl Intake {
    /// How long a thing lasts that the source does not report, where time and not polls decide.
    pub fn lifetime(&self) -> Option<Span> {
        match self.source.mode() {
            Mode::State => self.source.expire(),
            Mode::Stream => Some(self.writer.settings.retention),
        }
    }

    /// The things that have outlived [`lifetime`](Self::lifetime), if there are any. No push could
    /// have been stored just before `listening_since`.
    pub async fn expired(&self, listening_since: Time) -> Result<Option<Expired>> {
        let record = self.record().await?;
        let (Some(lifetime), Status::Ok) = (self.lifetime(), record.health.status) else {
            return Ok(None);
        };
        let sees_whole_views = self.source.every().is_some() && !self.source.follows_cursor();
        let (absent_since, least_misses) = match self.source.mode() {
            Mode::State => (record.health.since.max(listening_since), 0),
            // Restarts must not keep a stream's keys for ever.
            Mode::Stream => (Time::default(), i64::from(sees_whole_views)),
        };
        let Some(before) =
            presence::expired_before(lifetime, absent_since, self.read_until().await?)
        else {
            return Ok(None);
        };
        let mut db = self.writer.store.read().await?;
        let keys = db
            .thing_keys(self.id, &(least_misses..i64::MAX), before)
            .await?;
        Ok((!keys.is_empty()).then_some(Expired { keys, before }))
    }

    pub async fn expire(&self, Expired { keys, before }: Expired) -> Result<()> {
        let sightings = Sighting::each(&keys, Sight::Expired(before));
        self.writer.apply(self.id, &sightings, self.terms()).await
    }
}
