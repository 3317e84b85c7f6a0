//! Work that was too large for the transaction that caused it: copying notices to their channels, and
//! withdrawing incidents. Owners take turns, a bounded step each.

use std::time::Duration;

use crate::model::Id;
use crate::runtime::writer::Writer;
use crate::store::{Result, Workload};

const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub(super) async fn run(writer: Writer) {
    loop {
        if let Err(error) = finish(&writer).await {
            tracing::error!(%error, "deferred notices could not be stored");
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// Returns once no work is left.
pub(in crate::runtime) async fn finish(writer: &Writer) -> Result<()> {
    let store = &writer.store;
    loop {
        let mut db = store.read().await?;
        let (withdrawing, mut fanning_out) = (db.owners_withdrawing().await?, Vec::<Id>::new());
        while let Some(owner) =
            (db.next_owner_to_fan_out(fanning_out.last().copied().unwrap_or_default())).await?
        {
            fanning_out.push(owner);
        }
        drop(db);
        if withdrawing.is_empty() && fanning_out.is_empty() {
            return Ok(());
        }
        for owner in withdrawing {
            let mut step = writer.begin_with(Workload::Deferred, store.write()).await?;
            step.tx.continue_withdrawing(owner, step.now).await?;
            step.commit().await?;
        }
        for owner in fanning_out {
            let mut step = writer.begin_with(Workload::Deferred, store.write()).await?;
            step.tx.fan_out(owner).await?;
            step.commit().await?;
        }
    }
}
