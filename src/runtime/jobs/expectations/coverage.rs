//! Giving the controller the groups of sources that report the same things.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::runtime::writer::Writer;
use crate::store::Result;

const MIN_PAUSE: Duration = Duration::from_millis(400);
/// The query reads every key of a type, so the pause after it is this multiple of its duration.
const PAUSE_FACTOR: u32 = 50;

/// When the groups of each type are read next.
#[derive(Default)]
pub(super) struct CoverageSchedule(HashMap<String, Instant>);

impl CoverageSchedule {
    pub async fn read_due(&mut self, writer: &Writer) -> Result<()> {
        let mut types = writer.quality.controller().types_needing_coverage();
        self.0.retain(|_, due| Instant::now() < *due);
        types.retain(|event_type| !self.0.contains_key(event_type));
        for event_type in types {
            let took = read(writer, &event_type).await?;
            let pause = (took * PAUSE_FACTOR).min(writer.settings.qoi.window.duration());
            self.0
                .insert(event_type, Instant::now() + pause.max(MIN_PAUSE));
        }
        Ok(())
    }
}

/// For a dry run: the schedule leaves out a type that has no expectations yet.
pub(super) async fn read_if_unknown(writer: &Writer, event_type: &str) -> Result<()> {
    let is_unknown = (writer.quality.controller()).lacks_coverage(event_type, writer.now());
    if is_unknown {
        read(writer, event_type).await?;
    }
    Ok(())
}

/// Returns how long the query took.
async fn read(writer: &Writer, event_type: &str) -> Result<Duration> {
    let mut db = writer.store.read().await?;
    let began = Instant::now();
    let groups = db.source_groups(event_type).await?;
    let took = began.elapsed();
    (writer.quality.controller()).handle_coverage(event_type, groups, writer.now());
    Ok(took)
}
