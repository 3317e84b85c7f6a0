//! Firing incidents' timers: the end of a `hold`, reminders, acknowledgements that expire. Groups
//! that are due and notices that wait for a cause are looked after at the same pace.

use super::quotas::ReminderLimits;
use super::{inhibition, mutes};
use crate::engine::{Recheck, Update};
use crate::model::Span;
use crate::runtime::writer::{self, UPDATES_PER_BATCH, Writer};
use crate::store::Result;

/// A new timer is noticed within this time.
const CHECK_INTERVAL: Span = Span(250);

pub(super) async fn run(writer: Writer) {
    let mut limits = ReminderLimits::default();
    loop {
        let step = async {
            limits
                .update(&writer, writer.now() + CHECK_INTERVAL)
                .await?;
            fire(&writer).await
        };
        let pause = step.await.unwrap_or_else(|error| {
            tracing::error!(%error, "timers could not fire");
            Span::seconds(1)
        });
        tokio::time::sleep(pause.duration()).await;
    }
}

/// Fires one batch of the timers that are due, and returns how long to wait before the next.
pub(in crate::runtime) async fn fire(writer: &Writer) -> Result<Span> {
    mutes::apply_new(writer).await?;
    let has_worked = inhibition::step(writer).await?;
    let (mut db, now, limit) = (
        writer.store.read().await?,
        writer.now(),
        UPDATES_PER_BATCH as i64,
    );
    let next = db.next_incident_timer().await?;
    let mut things = db.due_groups(now, limit).await?;
    if next.is_some_and(|next| next <= now) {
        things.extend(db.things_with_due_timers(now, limit).await?);
    }
    drop(db);
    if things.is_empty() && !has_worked {
        return Ok(next.map_or(CHECK_INTERVAL, |next| CHECK_INTERVAL.min(next - now)));
    }
    let updates = Update::rechecks(&things, Recheck::Timer);
    writer::apply(writer, &updates, None).await?;
    Ok(Span::ZERO)
}
