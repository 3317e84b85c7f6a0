//! Showing new and changed subscriptions the stored state of every thing, between other batches.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::judge::Cause;
use super::matcher::Matcher;
use super::writer::{STORED_THINGS_PER_BATCH, Writer};
use crate::model::Id;
use crate::store::{CatchUp, Result};

/// With more subscriptions than this, a filter of their own costs more than the whole one saves.
const MAX_IN_OWN_FILTER: i64 = 50_000;

pub(super) async fn run(writer: Arc<Writer>, stop: CancellationToken) {
    while let Some(outcome) = stop.run_until_cancelled(pass(&writer)).await {
        if let Err(error) = outcome {
            tracing::error!(%error, "subscriptions could not catch up");
        }
        let woken = writer.store.signals().subscriptions.notified();
        stop.run_until_cancelled(tokio::time::timeout(Duration::from_secs(1), woken))
            .await;
    }
}

/// Goes through all things once, from the stored cursor, if any subscription needs it.
pub(super) async fn pass(writer: &Writer) -> Result<()> {
    let mut db = writer.store.read().await?;
    let mut progress = db.catch_up().await?;
    if progress.catch_up_target == progress.caught_up_version {
        if progress.subscriptions_version == progress.caught_up_version {
            return Ok(());
        }
        (progress.catch_up_target, progress.catch_up_cursor) =
            (progress.subscriptions_version, Id::default());
    }
    let CatchUp {
        caught_up_version: after,
        catch_up_target: target,
        ..
    } = progress;
    let mut own_filter = None;
    if !db.changes_exceed(after, target, MAX_IN_OWN_FILTER).await? {
        own_filter
            .insert(Matcher::after(after))
            .follow(&mut db, target, &writer.settings.language)
            .await?;
    }
    drop(db);
    // Things that are added from here on are matched against these subscriptions as they come.
    let mut newest = None;
    while progress.caught_up_version < target {
        let mut batch = writer.begin().await?;
        let newest = *newest.get_or_insert_with(|| batch.tx.next_id());
        let things = batch
            .tx
            .present_things(progress.catch_up_cursor, STORED_THINGS_PER_BATCH)
            .await?;
        match (
            batch
                .judge_stored(&things, Cause::CatchUp(target), own_filter.as_mut())
                .await?,
            things.last(),
        ) {
            (Some(left_out), _) => progress.catch_up_cursor = Id(things[left_out].id.0 - 1),
            (None, Some(last))
                if things.len() as i64 == STORED_THINGS_PER_BATCH && last.id < newest =>
            {
                progress.catch_up_cursor = last.id
            }
            (None, _) => progress.caught_up_version = target,
        }
        batch.tx.put_catch_up(progress).await?;
        batch.commit().await?;
    }
    Ok(())
}
