//! Matching new and edited subscriptions against the stored state of every thing.
//!
//! A pass takes all subscriptions up to a target version through the things, in the order of their
//! IDs. Its cursor commits with each batch, so a restart resumes the pass.

use std::time::Duration;

use futures_util::FutureExt;

use crate::engine::evaluation::Filters;
use crate::engine::{Recheck, StoredThing, Update};
use crate::model::Id;
use crate::runtime::evaluator::Evaluator;
use crate::runtime::shared_filters::Pending;
use crate::runtime::writer::{self, MatchedAhead, Writer};
use crate::sources::OnCommit;
use crate::store::{CatchUp, Result};

/// With more changed subscriptions than this, building filters for them alone costs more than
/// matching against all subscriptions.
const MAX_IN_OWN_FILTERS: i64 = 50_000;
/// The shortest pause between passes. Each makes the batches that are being matched start again.
const MIN_PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn run(writer: Writer) {
    loop {
        if let Err(error) = pass(&writer).await {
            tracing::error!(%error, "subscriptions could not catch up");
        }
        tokio::time::sleep(MIN_PAUSE).await;
        let edited = writer.store.signals().subscriptions.notified();
        tokio::time::timeout(Duration::from_secs(1), edited)
            .await
            .ok();
    }
}

/// Goes through all things once, if any subscription needs it.
pub(in crate::runtime) async fn pass(writer: &Writer) -> Result<()> {
    let progress = writer
        .refresh_filters(Pending::Load)
        .await?
        .catch_up()
        .await?;
    // The target is the loaded version and not the stored one, or batches would wait for pending subscriptions.
    let loaded = writer.evaluator.filters.version().await;
    if loaded <= progress.caught_up_version {
        return Ok(());
    }
    let (mut progress, first_new_id) = begin(writer, loaded).await?;
    let target = progress.catch_up_target;
    let evaluator = evaluator_for(writer, progress).await?;
    loop {
        let mut db = writer.store.read().await?;
        let things =
            (db.leading_things(progress.catch_up_cursor..first_new_id, writer.now())).await?;
        drop(db);
        let Some(last) = things.last().map(|thing| thing.id) else {
            break;
        };
        let updates = Update::rechecks(&things, Recheck::CatchUp(target));
        let mut ahead = writer::match_ahead(writer, &evaluator, &updates).await?;
        let things = concerned(writer, things, &mut ahead).await?;
        let updates = Update::rechecks(&things, Recheck::CatchUp(target));
        let save_cursor: OnCommit = &|tx, applied| {
            let catch_up_cursor = things[applied.end - 1].id;
            let progress = CatchUp {
                catch_up_cursor,
                ..progress
            };
            tx.put_catch_up(progress).boxed()
        };
        writer::apply_matched(writer, &updates, ahead, Some(save_cursor)).await?;
        progress.catch_up_cursor = last;
    }
    let after = std::mem::replace(&mut progress.caught_up_version, target);
    let mut tx = writer.store.write_metadata().await?;
    tx.wake_groups(after, target, writer.now()).await?;
    tx.put_catch_up(progress).await?;
    tx.commit().await
}

/// The things that match, or that have an incident of an edited subscription. For any other, a batch
/// would only hold the write lock to load everybody's incidents.
async fn concerned(
    writer: &Writer,
    mut things: Vec<StoredThing>,
    ahead: &mut MatchedAhead,
) -> Result<Vec<StoredThing>> {
    let edited = (writer
        .store
        .read()
        .await?
        .things_with_outdated_incidents(&things))
    .await?;
    let count = things.len();
    things.retain(|thing| {
        edited.contains(&thing.id)
            || !(thing.event.as_ref()).is_some_and(|one| ahead.is_unmatched(one))
    });
    ahead.leave_out(count - things.len());
    Ok(things)
}

/// Resumes the stored pass, or commits the target of a new one. From then on, every new event is
/// matched against the target's subscriptions, so the pass can end at the returned ID.
async fn begin(writer: &Writer, target: Id) -> Result<(CatchUp, Id)> {
    let _gate = writer.catch_up_gate.write().await;
    let mut tx = writer.store.write().await?;
    let mut progress = tx.catch_up().await?;
    if progress.catch_up_target == progress.caught_up_version {
        // Since `target` was read, another node may have caught up further, or a backup been restored.
        progress.catch_up_target = target
            .max(progress.caught_up_version)
            .min(progress.subscriptions_version);
        progress.catch_up_cursor = Id::default();
        tx.put_catch_up(progress).await?;
    }
    let first_new_id = tx.next_id();
    tx.commit().await?;
    Ok((progress, first_new_id))
}

async fn evaluator_for(writer: &Writer, progress: CatchUp) -> Result<Evaluator> {
    let (after, target) = (progress.caught_up_version, progress.catch_up_target);
    let mut db = writer.store.read().await?;
    if db.changes_exceed(after, target, MAX_IN_OWN_FILTERS).await? {
        return Ok(writer.evaluator.clone().on_one_thread());
    }
    let filters = Filters::after(after, writer.evaluator.budgets.clone());
    let evaluator = Evaluator::new(filters, writer.settings.language.clone()).on_one_thread();
    evaluator.filters.load_exactly(&mut db, target).await?;
    Ok(evaluator)
}
