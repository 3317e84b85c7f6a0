//! Cancelling or releasing the notices that wait for a cause, and waking the incidents whose cause
//! has ended.

use std::collections::BTreeMap;

use crate::engine::incident::cancel_unsent_notices;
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
        } else if tx.next_owner_to_fan_out(Id(owner.0 - 1)).await? == Some(owner) {
            // Notices can be cancelled only once each channel has its copy.
            tx.fan_out(owner).await?;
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
    let (mut records, mut deleted) = (tx.incidents_by_id(&ids).await?, Vec::new());
    let waiting = tx.unsent_notices(&ids).await?;
    for record in &mut records {
        let own = waiting.get(&record.id).map_or(&[][..], Vec::as_slice);
        let cancelled = cancel_unsent_notices(&mut record.state, own, now);
        if !cancelled.is_empty() {
            let cause = causes[&record.id];
            record.state.muted_until = None;
            record.state.inhibition = Some(Inhibition { cause, until: None });
        }
        deleted.extend(cancelled);
    }
    tx.put_incidents(&Vec::from_iter(&records)).await?;
    tx.delete_notices(&deleted).await?;
    tx.stop_awaiting_causes(&ids).await
}
