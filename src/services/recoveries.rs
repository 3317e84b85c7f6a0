//! The `restore_when` expressions that the builder generates.

use super::{Result, Services};
use crate::engine::Language;
use crate::explain::builder::form::from_xpath;
use crate::explain::builder::{Fields, Group, recovery};
use crate::store::{Subscription, SubscriptionRecord};

/// Keeps each transaction short, because other nodes' events wait for the write lock.
const UPGRADES_PER_BATCH: i64 = 500;

/// The conditions from which the builder generates a subscription's `restore_when`.
pub(crate) fn builder_form(subscription: &Subscription, language: &Language) -> Option<Group> {
    let xpath = subscription.compile(language).ok()?;
    from_xpath(xpath.expr(), &Fields::default())
}

/// Converts the expressions that the builder of Pathbell 0.1 stored. The migration lists the
/// candidates, so each is examined once. Call this before the runtime loads the rules: the
/// subscriptions keep their versions, so that they don't catch up and their incidents stay as they are.
pub(crate) async fn upgrade(services: &Services) -> Result<()> {
    loop {
        let mut db = services.store.read().await?;
        let records = db.recoveries_to_upgrade(UPGRADES_PER_BATCH).await?;
        drop(db);
        if records.is_empty() {
            return Ok(());
        }
        let upgrade = |record: &SubscriptionRecord| {
            let stored = record.settings.restore_when.as_deref();
            match (builder_form(&record.settings, &services.language), stored) {
                (Some(form), Some(stored)) => recovery::upgrade(&form, stored),
                _ => stored.map(str::to_owned),
            }
        };
        let upgraded = Vec::from_iter(records.iter().map(upgrade));
        let mut tx = services.store.write().await?;
        for (record, upgraded) in records.iter().zip(upgraded) {
            tx.upgrade_recovery(record, upgraded).await?;
        }
        tx.commit().await?;
    }
}
