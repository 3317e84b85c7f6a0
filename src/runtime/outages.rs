//! Storing an outage, and sending its `blind` and `resumed` notices.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use super::writer::Writer;
use crate::engine::outages::{self, BlindChannel, Outage, Visibility};
use crate::engine::{Rule, SourceRecord};
use crate::model::columns::LostColumn;
use crate::model::{Id, Time};
use crate::store::{Db, Result};

/// The outages that a source has or may have had, each with its state at the time `at`.
pub(super) async fn of_source(
    db: &mut Db,
    source: &SourceRecord,
    at: Time,
) -> Result<Vec<(Outage, Visibility)>> {
    let is_covered = outages::may_be_covered(source) && db.is_covered(source).await?;
    Ok(outages::of_source(source, is_covered, at).collect())
}

/// The types that have a whole source out by the time `at`.
pub(crate) async fn types_with_outage(db: &mut Db, at: Time) -> Result<Vec<String>> {
    let is_out = |(outage, state): &(Outage, Visibility)| {
        outage.field.is_empty() && *state == Visibility::Blind
    };
    let mut types = Vec::new();
    for source in db.unhealthy_sources().await? {
        if !types.contains(&source.event_type)
            && of_source(db, &source, at).await?.iter().any(is_out)
        {
            types.push(source.event_type);
        }
    }
    Ok(types)
}

/// The version of all that decides whom an outage affects. For a whole source that is the
/// subscriptions' version. For a column it is a hash, as the column may move again.
pub(super) fn version(outage: &Outage, column: &LostColumn, subscriptions_version: Id) -> Id {
    if outage.field.is_empty() {
        return subscriptions_version;
    }
    let hash = foldhash::fast::FixedState::default().hash_one((subscriptions_version, column));
    Id((hash >> 1) as i64)
}

/// Sends `blind` to the affected channels that have not had it. For a stored outage, pass the
/// version that it has been checked against.
pub(super) async fn begin(
    writer: &Writer,
    outage: &Outage,
    since: Option<Time>,
    checked: Option<Id>,
) -> Result<()> {
    let mut db = writer.store.read().await?;
    let column = match outage.field.is_empty() {
        true => LostColumn::default(),
        false => outage.column(&db.sources().await?),
    };
    let version = version(outage, &column, db.catch_up().await?.subscriptions_version);
    if checked == Some(version) {
        return Ok(());
    }
    let affected = affected_rules(
        &mut db,
        outage,
        &column,
        checked.unwrap_or_default(),
        version,
    )
    .await?;
    drop(db);

    let mut transaction = writer.begin().await?;
    let tx = &mut transaction.tx;
    if checked.is_some() && !tx.has_outage(outage).await? {
        return Ok(());
    }
    let rules = tx
        .rules(&Vec::from_iter(affected.iter().map(|rule| rule.id)))
        .await?;
    let (mut notified, mut ids) = (tx.blind_channels(outage).await?, tx.ids());
    // A channel whose subscriptions no longer read a lost column is no longer blind.
    let is_unaffected = |one: &mut BlindChannel| {
        !outage.field.is_empty()
            && !rules
                .iter()
                .any(|rule| rule.channels.contains(&one.channel))
    };
    let unaffected = Vec::from_iter(notified.extract_if(.., is_unaffected));
    let mut resumed = outage.notify_resumed(Vec::new(), &unaffected, &mut ids);
    let mut blind = outage.notify_blind(rules, since, &notified, &mut ids);
    tx.use_ids(ids)?;
    tx.put_outage(outage, version, &blind.notices, &unaffected)
        .await?;
    transaction.write(&mut resumed).await?;
    transaction.write(&mut blind).await?;
    transaction.commit().await
}

pub(super) async fn end(writer: &Writer, outage: &Outage) -> Result<()> {
    let mut transaction = writer.begin().await?;
    let tx = &mut transaction.tx;
    let notified = tx.blind_channels(outage).await?;
    let subscriptions = BTreeSet::from_iter(notified.iter().map(|one| one.subscription));
    let (rules, mut ids) = (tx.rules(&Vec::from_iter(subscriptions)).await?, tx.ids());
    let mut changeset = outage.notify_resumed(rules, &notified, &mut ids);
    tx.use_ids(ids)?;
    tx.delete_outage(outage).await?;
    transaction.write(&mut changeset).await?;
    transaction.commit().await
}

/// Whether the outage is of a column that no subscription reads, not even a paused one.
pub(super) async fn is_unread(
    writer: &Writer,
    outage: &Outage,
    column: &LostColumn,
) -> Result<bool> {
    if outage.field.is_empty() {
        return Ok(false);
    }
    let mut db = writer.store.read().await?;
    let candidates = db
        .subscriptions_containing(&outage.event_type, &outage.field)
        .await?;
    db.all_are_active_and(&candidates, |rule| !rule.reads(column))
        .await
}

/// One affected rule for each set of channels and pace. For a whole source, only the subscriptions
/// that have changed between the two versions are looked at.
async fn affected_rules(
    db: &mut Db,
    outage: &Outage,
    column: &LostColumn,
    after: Id,
    until: Id,
) -> Result<Vec<Rule>> {
    let event_type = &outage.event_type;
    let candidates = match outage.field.is_empty() {
        true => {
            db.one_subscription_of_each_audience(event_type, after, until)
                .await?
        }
        false => {
            db.subscriptions_containing(event_type, &outage.field)
                .await?
        }
    };
    let types = match outage.field.is_empty() {
        true => Vec::new(),
        false => db.source_types().await?,
    };
    let types = BTreeSet::from_iter(types.iter().map(String::as_str));
    let (mut affected, mut audiences) = (Vec::new(), BTreeSet::new());
    db.for_each_rule(&candidates, |rule| {
        if outage.affects(&rule, column, &types)
            && audiences.insert((rule.channels.clone(), rule.pace))
        {
            affected.push(rule);
        }
    })
    .await?;
    Ok(affected)
}
