//! Matching the stored things again, as time passes, against the subscriptions and mutes that use `now()`
//! or `ago()`.

use tokio::time::MissedTickBehavior;

use super::mutes;
use crate::engine::{Recheck, Update};
use crate::runtime::writer::{self, Writer};
use crate::store::Result;

pub(super) async fn run(writer: Writer) {
    let mut ticks = tokio::time::interval(writer.settings.reevaluate.duration());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The first pass waits too, so that the sources have brought their things up to date.
    ticks.reset();
    loop {
        ticks.tick().await;
        if let Err(error) = pass(&writer).await {
            tracing::error!(%error, "subscriptions that use now() or ago() could not be evaluated");
        }
    }
}

pub(in crate::runtime) async fn pass(writer: &Writer) -> Result<()> {
    mutes::refresh_time_dependent(writer).await?;
    let types = writer.store.read().await?.time_dependent_types().await?;
    if types.is_empty() {
        return Ok(());
    }
    let sources = writer.store.read().await?.sources().await?;
    for source in sources
        .iter()
        .filter(|source| source.rechecks_time_dependent())
    {
        if !types.contains(&None) && !types.contains(&Some(source.event_type.clone())) {
            continue;
        }
        let mut after = String::new();
        loop {
            let things = (writer.store.read().await?.things_led_by(source, &after)).await?;
            let Some(last) = things.last() else { break };
            after.clone_from(&last.key);
            writer::apply(writer, &Update::rechecks(&things, Recheck::Clock), None).await?;
        }
    }
    Ok(())
}
