//! Cancelling or releasing the notices that wait for a cause, and waking the incidents whose cause
//! has ended.

use std::collections::BTreeMap;

use crate::engine::IncidentRecord;
use crate::engine::inhibition::Inhibition;
use crate::model::{Id, Time};
use crate::runtime::writer::Writer;
use crate::store::{Result, Tx};

/// Does one bounded step for each owner, and returns whether there was anything to do.
pub(super) async fn step(writer: &Writer) -> Result<bool> {
    let mut db = writer.store.read().await?;
    let (ended, owners) = (
        db.ended_causes().await?,
        db.owners_with_held_notices().await?,
    );
    drop(db);
    let mut has_worked = !ended.is_empty();
    if has_worked {
        let mut transaction = writer.begin().await?;
        transaction
            .tx
            .wake_inhibited(&ended, transaction.now)
            .await?;
        transaction.commit().await?;
    }
    for (owner, gather, oldest) in owners {
        let is_due = oldest + gather <= writer.now();
        if !is_due
            && writer
                .store
                .read()
                .await?
                .arrived_causes(owner)
                .await?
                .is_empty()
        {
            continue;
        }
        let mut transaction = writer.begin().await?;
        let (tx, now) = (&mut transaction.tx, transaction.now);
        let arrived = tx.arrived_causes(owner).await?;
        if arrived.is_empty() {
            tx.release_oldest_held_notices(owner, now - gather).await?;
        } else {
            cancel(tx, &arrived, now).await?;
        }
        transaction.commit().await?;
        has_worked = true;
    }
    Ok(has_worked)
}

/// `causes` has the cause of each incident.
async fn cancel(tx: &mut Tx, causes: &BTreeMap<Id, Id>, now: Time) -> Result<()> {
    let ids = Vec::from_iter(causes.keys().copied());
    let hold_back = |record: &mut IncidentRecord| {
        let cause = causes[&record.id];
        record.state.muted_until = None;
        record.state.inhibition = Some(Inhibition { cause, until: None });
    };
    tx.cancel_unsent_notices(&ids, now, hold_back).await?;
    tx.stop_awaiting_causes(&ids).await
}
