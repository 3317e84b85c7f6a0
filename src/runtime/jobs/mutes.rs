//! Applying a mute that has just begun to the notices that are waiting for a report, and to the
//! incidents that are open.

use std::collections::BTreeSet;

use crate::engine::evaluation::{Expression, ExpressionRequests};
use crate::engine::{ActiveMute, Evaluations, Snapshot, digest};
use crate::model::{Id, Namespaces};
use crate::runtime::writer::Writer;
use crate::store::Result;

pub(in crate::runtime) async fn apply_new(writer: &Writer) -> Result<()> {
    let now = writer.now();
    let mutes = writer.store.read().await?.unapplied_mutes(now).await?;
    for mute in mutes {
        let zone = writer.store.read().await?.owner(mute.owner).await?.zone();
        let mut after = Id::default();
        while let Some(active) = mute.active(now, &zone) {
            let waiting = writer
                .store
                .read()
                .await?
                .waiting_events(mute.owner, after)
                .await?;
            let Some((last, ..)) = waiting.last() else {
                break;
            };
            after = *last;
            let incidents = covered_incidents(writer, mute.owner, active, waiting).await?;
            cancel_unsent_notices(writer, &incidents).await?;
        }
        if let Some(active) = mute.active(now, &zone) {
            wake_covered_incidents(writer, mute.owner, active).await?;
        }
        let again = mute.every.map(|every| every.next_change(now, &zone));
        let mut tx = writer.store.write_metadata().await?;
        tx.mark_mute_applied(mute.id, again).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// Without a timer, an open incident would count as muted only from its next event or reminder.
async fn wake_covered_incidents(writer: &Writer, owner: Id, active: ActiveMute) -> Result<()> {
    let mut after = Id::default();
    loop {
        let open = (writer.store.read().await?)
            .unmuted_incidents(owner, after)
            .await?;
        let Some((last, ..)) = open.last() else {
            return Ok(());
        };
        after = *last;
        let covered = covered_incidents(writer, owner, active.clone(), open).await?;
        if !covered.is_empty() {
            let mut tx = writer.store.write().await?;
            tx.wake_incidents(&covered, writer.now()).await?;
            tx.commit().await?;
        }
    }
}

/// A mute that uses `now()` may cover other things as time passes, so it is applied anew.
pub(super) async fn refresh_time_dependent(writer: &Writer) -> Result<()> {
    let (language, now) = (&writer.settings.language, writer.now());
    let mutes = writer.store.read().await?.mutes_naming_now(now).await?;
    for mute in mutes {
        let xpath = language.parse(&mute.xpath, &Namespaces::new(), false);
        if xpath.is_ok_and(|xpath| xpath.uses_now()) {
            let mut tx = writer.store.write().await?;
            tx.reapply_mute(&mute, now).await?;
            tx.commit().await?;
        }
    }
    Ok(())
}

/// `waiting` has the ID, the subscription, the incident and the event of each notice.
async fn covered_incidents(
    writer: &Writer,
    owner: Id,
    active: ActiveMute,
    mut waiting: Vec<(Id, Id, Id, String)>,
) -> Result<Vec<Id>> {
    waiting.retain(|(_, subscription, ..)| active.applies_to(*subscription));
    let (mut requests, mut incidents) = (ExpressionRequests::new(), Vec::new());
    for (_, _, incident, xml) in waiting {
        let event = digest(&xml);
        requests.insert(event, (xml, [Expression::Mutes(owner)].into()));
        incidents.push((incident, event));
    }
    let (mut snapshot, mut evaluations) = (Snapshot::default(), Evaluations::default());
    snapshot.mutes.insert(owner, vec![active]);
    (writer.evaluator)
        .evaluate_expressions(requests, snapshot, writer.now(), &mut evaluations)
        .await?;
    incidents.retain(|(_, event)| !evaluations.mutes[&(*event, owner)].is_empty());
    let distinct = BTreeSet::from_iter(incidents.into_iter().map(|(incident, _)| incident));
    Ok(Vec::from_iter(distinct))
}

async fn cancel_unsent_notices(writer: &Writer, incidents: &[Id]) -> Result<()> {
    if incidents.is_empty() {
        return Ok(());
    }
    let mut transaction = writer.begin().await?;
    let (tx, now) = (&mut transaction.tx, transaction.now);
    tx.cancel_unsent_notices(incidents, now, |_| {}).await?;
    transaction.commit().await
}
