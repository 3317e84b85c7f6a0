//! Showing the stored things again to the subscriptions that use `now()`, and to no others.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::judge::Cause;
use super::writer::{STORED_THINGS_PER_BATCH, Writer};
use crate::model::Mode;
use crate::store::Result;

pub(super) async fn run(writer: Arc<Writer>, stop: CancellationToken) {
    let mut ticks = tokio::time::interval(writer.settings.reevaluate.duration());
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    // The first pass waits too, so that the sources have brought their things up to date.
    ticks.reset();
    let passes = async {
        loop {
            ticks.tick().await;
            if let Err(error) = pass(&writer).await {
                tracing::error!(%error, "subscriptions that use now() could not be evaluated");
            }
        }
    };
    stop.run_until_cancelled(passes).await;
}

pub(super) async fn pass(writer: &Writer) -> Result<()> {
    let types = writer.store.read().await?.clocked_types().await?;
    if types.is_empty() {
        return Ok(());
    }
    let mut sources = writer.store.read().await?.sources().await?;
    // While a source is out, its things grow old through no fault of theirs, and incidents stay as they are.
    sources.retain(|source| source.mode == Mode::State && source.is_healthy());
    sources.retain(|source| {
        types.iter().any(|wanted| {
            wanted
                .as_ref()
                .is_none_or(|name| *name == source.event_type)
        })
    });
    for source in sources {
        let mut after = String::new();
        loop {
            let mut batch = writer.begin().await?;
            let things = batch
                .tx
                .things_led_by(&source, &after, STORED_THINGS_PER_BATCH)
                .await?;
            let judged = batch
                .judge_stored(&things, Cause::Clock, None)
                .await?
                .unwrap_or(things.len());
            batch.commit().await?;
            match things[..judged].last() {
                Some(last) => after.clone_from(&last.key),
                None => break,
            }
        }
    }
    Ok(())
}
