//! Pausing the subscriptions that the service can't evaluate, and mailing their owners.

use std::collections::BTreeMap;

use crate::delivery::{Urls, mail_owner};
use crate::engine::Pause;
use crate::model::{Id, Time};
use crate::store::{Result, Tx};

pub(super) async fn pause_subscriptions(
    tx: &mut Tx,
    urls: &Urls,
    pauses: &BTreeMap<Id, Pause>,
    now: Time,
) -> Result<()> {
    const MAX_NAMED: usize = 20;

    let ids: Vec<Id> = pauses.keys().copied().collect();
    let mut records = tx.subscriptions_by_id(&ids).await?;
    records.retain(|record| record.is_active() && record.version <= pauses[&record.id].version);
    if records.is_empty() {
        return Ok(());
    }
    let mut lines_of_owner: BTreeMap<Id, Vec<String>> = BTreeMap::new();
    for record in &mut records {
        let reason = &pauses[&record.id].reason;
        tracing::warn!(subscription = %record.id, "paused: {reason}");
        let line = format!("“{}”: {reason}.", record.settings.name);
        lines_of_owner.entry(record.owner).or_default().push(line);
        (record.settings.paused, record.pause_reason) = (true, Some(reason.clone()));
    }
    tx.put_subscriptions(&mut records, now).await?;
    for (owner, mut lines) in lines_of_owner {
        let subject = match lines.len() {
            1 => "One of your subscriptions has been paused".to_owned(),
            count => format!("{count} of your subscriptions have been paused"),
        };
        lines.truncate(MAX_NAMED);
        lines.push(
            "A paused subscription tells you nothing. Correct it, and then resume it.".to_owned(),
        );
        let action = ("See your subscriptions", urls.page("/subscriptions"));
        mail_owner(tx, owner, &subject, lines, Some(action)).await?;
    }
    Ok(())
}
