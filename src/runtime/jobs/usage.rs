//! What each node does about its owners' budgets: storing their use, and ending mutes that cost too
//! much.

use std::time::Duration;

use crate::delivery::mail_owner;
use crate::engine::evaluation::TOO_COSTLY;
use crate::model::Id;
use crate::runtime::writer::Writer;
use crate::store::Result;

const MUTES_INTERVAL: Duration = Duration::from_secs(1);
const CHECKS_PER_STORE: u32 = 30;
const USES_PER_STORE: usize = 500;

pub(in crate::runtime) async fn run(writer: Writer) {
    for check in 1_u32.. {
        tokio::time::sleep(MUTES_INTERVAL).await;
        let mut outcome = end_failed_mutes(&writer).await;
        if check % CHECKS_PER_STORE == 0 {
            outcome = outcome.and(store(&writer).await);
        }
        if let Err(error) = outcome {
            tracing::error!(%error, "the use of processor time could not be stored");
        }
    }
}

pub(in crate::runtime) async fn store(writer: &Writer) -> Result<()> {
    let usage = writer.evaluator.budgets.take_usage(USES_PER_STORE);
    if usage.is_empty() {
        return Ok(());
    }
    let mut tx = writer.store.write_metadata().await?;
    tx.add_usage(&usage, writer.now()).await?;
    tx.commit().await
}

/// A mute that runs out of steps covers nothing, so it must not seem to be in force.
async fn end_failed_mutes(writer: &Writer) -> Result<()> {
    let (budgets, now) = (&writer.evaluator.budgets, writer.now());
    let failed = budgets.failed_mutes();
    if failed.is_empty() {
        return Ok(());
    }
    let mut tx = writer.store.write().await?;
    let mut ended: Vec<(Id, String)> = tx.end_mutes(&failed, now).await?;
    ended.sort();
    for of_owner in ended.chunk_by(|(one, _), (other, _)| one == other) {
        let (owner, xpath) = &of_owner[0];
        let subject = match of_owner.len() {
            1 => "One of your mutes has been ended".to_owned(),
            count => format!("{count} of your mutes have been ended"),
        };
        let lines = vec![
            format!("The mute “{xpath:.200}” {TOO_COSTLY}."),
            "You are notified again of what it covered.".to_owned(),
        ];
        let action = ("See your mutes", writer.settings.urls.page("/mutes"));
        mail_owner(&mut tx, *owner, &subject, lines, Some(action)).await?;
    }
    tx.commit().await?;
    failed
        .into_iter()
        .for_each(|mute| budgets.forget_mute(mute));
    Ok(())
}
