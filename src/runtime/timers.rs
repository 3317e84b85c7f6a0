//! Firing incidents' timers: the end of a `hold`, reminders, acknowledgements that expire.

use std::collections::HashSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::judge::Cause;
use super::writer::{EVENTS_PER_BATCH, Writer};
use crate::model::Span;
use crate::store::Result;

/// A new timer is noticed this soon.
const LOOK_AGAIN: Span = Span(250);

pub(super) async fn run(writer: Arc<Writer>, stop: CancellationToken) {
    loop {
        let pause = fire(&writer).await.unwrap_or_else(|error| {
            tracing::error!(%error, "timers could not fire");
            Span::seconds(1)
        });
        if stop
            .run_until_cancelled(tokio::time::sleep(pause.duration()))
            .await
            .is_none()
        {
            return;
        }
    }
}

/// Fires one batch of the timers that are due, and returns how long to wait before the next.
pub(super) async fn fire(writer: &Writer) -> Result<Span> {
    let now = writer.now();
    let next = writer.store.read().await?.next_incident_timer().await?;
    if next.is_none_or(|next| next > now) {
        return Ok(next.map_or(LOOK_AGAIN, |next| LOOK_AGAIN.min(next - now)));
    }
    let mut batch = writer.begin().await?;
    let mut things = batch
        .tx
        .things_with_due_timers(now, EVENTS_PER_BATCH as i64)
        .await?;
    let mut distinct = HashSet::new();
    things.retain(|thing| distinct.insert((thing.event_type.clone(), thing.key.clone())));
    batch.judge_stored(&things, Cause::Timer, None).await?;
    batch.commit().await.map(|()| Span::ZERO)
}
