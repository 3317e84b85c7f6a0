//! Subscriptions: listing, validating, saving and deleting them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Result, ServiceError, Services, access, audit, conditions, quotas, validate};
use crate::store::{Db, Page, Tx, User};
pub(crate) use crate::store::{Subscription, SubscriptionRecord, Templates};

use crate::delivery::NoticeTemplates;
use crate::engine::WithdrawalReason;
use crate::model::{Id, Span, Time};

/// The owners that a user may save a subscription for, and the channels that it may name.
pub(super) struct AllowedTargets {
    pub owners: Vec<Id>,
    /// Pairs of an owner and one of its channels.
    pub channels: HashSet<(Id, Id)>,
}

pub(super) const MAX_PER_REQUEST: usize = 10_000;

/// Oldest first.
pub(crate) async fn list(
    services: &Services,
    user: &User,
    page: Page,
) -> Result<Vec<SubscriptionRecord>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.subscriptions_of(&owners, page).await?)
}

/// Up to `limit` subscriptions that are older than `before`, newest first.
pub(crate) async fn newest(
    services: &Services,
    user: &User,
    before: Id,
    limit: usize,
) -> Result<Vec<SubscriptionRecord>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db
        .subscriptions_before(&owners, before, limit as i64)
        .await?)
}

/// Refuses too many subscriptions for one call of [`add`].
pub(crate) fn check_count(count: usize) -> Result<()> {
    match count > MAX_PER_REQUEST {
        true => Err(ServiceError::Invalid(format!(
            "at most {MAX_PER_REQUEST} subscriptions can be saved at once"
        ))),
        false => Ok(()),
    }
}

/// Saves all of the subscriptions, or none.
pub(crate) async fn add(
    services: &Services,
    user: &User,
    mut subscriptions: Vec<Subscription>,
) -> Result<Vec<SubscriptionRecord>> {
    check_count(subscriptions.len())?;
    let (now, several) = (Time::now(), subscriptions.len() > 1);
    let allowed = allowed_targets(services, user, &mut subscriptions).await?;
    let mut terms = 0;
    let check = |(position, settings)| {
        let mut record = SubscriptionRecord::new(Id::default(), user.id, settings, now);
        match check(services, user, &allowed, &mut record) {
            Err(error) if several => Err(ServiceError::Invalid(format!(
                "subscription {position}: {error}"
            ))),
            checked => checked,
        }?;
        terms += record.terms;
        quotas::check_terms(services, user, terms).map(|()| record)
    };
    let mut records: Vec<_> =
        tokio::task::block_in_place(|| (1..).zip(subscriptions).map(check).collect::<Result<_>>())?;
    check_other_nodes(services, &records).await?;
    let mut tx = services.store.write().await?;
    conditions::check_needs(&mut tx, user, &mut records, &[]).await?;
    for record in &mut records {
        record.id = tx.next_id();
    }
    insert_in(services, &mut tx, user, &mut records).await?;
    services.runtime.commit_new_subscriptions(tx).await?;
    Ok(records)
}

/// Stores new subscriptions that have passed [`check`], and have their IDs.
pub(super) async fn insert_in(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    records: &mut [SubscriptionRecord],
) -> Result<()> {
    tx.put_subscriptions(records, Time::now()).await?;
    quotas::check_subscriptions(services, tx, user, records, None).await?;
    let created = Vec::from_iter(records.iter().map(|record| (None, Some(record))));
    audit::changes(tx, user, &created).await
}

/// The record that [`add`] would save.
pub(super) async fn validate_new(
    services: &Services,
    user: &User,
    mut settings: Subscription,
) -> Result<SubscriptionRecord> {
    let allowed = allowed_targets(services, user, std::slice::from_mut(&mut settings)).await?;
    let mut db = services.store.read().await?;
    let mut record = SubscriptionRecord::new(Id::default(), user.id, settings, Time::now());
    check(services, user, &allowed, &mut record)?;
    conditions::check_needs(&mut db, user, std::slice::from_mut(&mut record), &[]).await?;
    Ok(record)
}

pub(crate) async fn get(services: &Services, user: &User, id: Id) -> Result<SubscriptionRecord> {
    find(&mut services.store.read().await?, user, id).await
}

/// The names of those of these subscriptions that the user or their teams own, deleted or not.
pub(crate) async fn names(
    services: &Services,
    user: &User,
    ids: Vec<Id>,
) -> Result<Vec<(Id, String)>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    let records = by_id(&mut db, ids).await?.into_values();
    let own = records.filter(|record| owners.contains(&record.owner));
    Ok(own
        .map(|record| (record.id, record.settings.name))
        .collect())
}

/// Applies `edit` to the stored settings. They are parsed before the write lock is taken, so after a
/// concurrent edit it is applied again.
pub(crate) async fn edit(
    services: &Services,
    user: &User,
    id: Id,
    edit: impl Fn(&mut Subscription) -> Result<()>,
) -> Result<SubscriptionRecord> {
    let (mut tx, before, record) = loop {
        let before = get(services, user, id).await?;
        let mut record = before.clone();
        edit(&mut record.settings)?;
        let settings = std::slice::from_mut(&mut record.settings);
        let allowed = allowed_targets(services, user, settings).await?;
        check(services, user, &allowed, &mut record)?;
        check_other_nodes(services, std::slice::from_ref(&record)).await?;
        let mut tx = services.store.write().await?;
        if find(&mut tx, user, id).await?.settings == before.settings {
            break (tx, before, record);
        }
    };
    let record = edit_in(services, &mut tx, user, &before, record).await?;
    tx.commit().await?;
    Ok(record)
}

/// Stores an edit that has passed [`check`].
pub(super) async fn edit_in(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    before: &SubscriptionRecord,
    mut record: SubscriptionRecord,
) -> Result<SubscriptionRecord> {
    let id = record.id;
    audit::change(tx, user, Some(before), Some(&record)).await?;
    let only_renamed = Subscription {
        name: record.settings.name.clone(),
        ..before.settings.clone()
    };
    if record.settings == only_renamed {
        tx.rename_subscription(id, &record.settings.name).await?;
        return Ok(record);
    }
    let now = Time::now();
    let edited = std::slice::from_mut(&mut record);
    conditions::check_needs(tx, user, edited, &before.settings.inhibited_by).await?;
    record.pause_reason.take_if(|_| !record.settings.paused);
    if record.owner != before.owner {
        let incidents = tx.unclosed_incidents(before.owner, Some(&[id])).await?;
        let access = tx.access_of(record.owner).await?;
        let (readable, hidden) = tx.split_incidents(&incidents, &access).await?;
        (tx.withdraw_incidents(&hidden, WithdrawalReason::AccessLost, now)).await?;
        tx.transfer_incidents(&readable, record.owner, now).await?;
    }
    tx.put_subscriptions(std::slice::from_mut(&mut record), now)
        .await?;
    let saved = std::slice::from_ref(&record);
    quotas::check_subscriptions(services, tx, user, saved, Some(before)).await?;
    let pace = |settings: &Subscription| {
        (
            settings.frequency,
            settings.deliver,
            settings.inhibited_by.is_empty(),
        )
    };
    if pace(&record.settings) != pace(&before.settings) {
        tx.requeue_notices(id, now).await?;
    }
    tx.wake_incidents_of(id, now).await?;
    Ok(record)
}

pub(crate) async fn delete(services: &Services, user: &User, id: Id) -> Result<()> {
    let mut tx = services.store.write().await?;
    let record = find(&mut tx, user, id).await?;
    delete_in(&mut tx, user, vec![record]).await?;
    Ok(tx.commit().await?)
}

pub(super) async fn delete_in(
    tx: &mut Tx,
    user: &User,
    mut records: Vec<SubscriptionRecord>,
) -> Result<()> {
    let now = Time::now();
    for record in &mut records {
        record.deleted_at = Some(now);
    }
    tx.put_subscriptions(&mut records, now).await?;
    let deleted = Vec::from_iter(records.iter().map(|record| (Some(record), None)));
    audit::changes(tx, user, &deleted).await
}

/// Validates and normalizes the settings, and fills in the record's owner and its flags for
/// matching.
pub(super) fn check(
    services: &Services,
    user: &User,
    allowed: &AllowedTargets,
    record: &mut SubscriptionRecord,
) -> Result<()> {
    let invalid = |detail: &str| Err(ServiceError::Invalid(detail.to_owned()));
    let settings = &mut record.settings;
    settings.name = validate::text("name", &settings.name, 200)?;
    if settings.name.is_empty() {
        return invalid("name: a subscription needs one");
    }
    if let Some(event_type) = &mut settings.event_type {
        *event_type = validate::text("type", event_type, 200)?;
        if event_type.is_empty() {
            return invalid("type: name one, or leave it out for any");
        }
    }
    validate::names("sources", &mut settings.sources)?;
    access::check_subscribe(user, settings)?;
    let namespaces_size: usize = settings
        .namespaces
        .iter()
        .map(|(prefix, uri)| prefix.len() + uri.len())
        .sum();
    if namespaces_size > services.language.limits.expression_size.0 {
        return invalid("namespaces: together they are longer than an expression may be");
    }
    record.owner = access::choose_owner(user, &allowed.owners, settings.team)?;
    let is_of_team = settings.team.is_some();
    for (key, channels) in channel_lists(settings) {
        channels.sort_unstable();
        channels.dedup();
        if !channels
            .iter()
            .all(|channel| allowed.channels.contains(&(record.owner, *channel)))
        {
            let whose = if is_of_team {
                "a channel that was made for the team"
            } else {
                "a channel of your own"
            };
            return invalid(&format!("{key}: one of them is not {whose}"));
        }
    }
    if settings
        .flapping
        .is_some_and(|flapping| flapping.episodes < 2 || flapping.within == Span::ZERO)
    {
        return invalid("flapping: it takes at least 2 episodes, within more than 0s");
    }
    let checked = services
        .settings
        .qoi
        .check_expectations(settings.event_type.as_deref(), &settings.expectations);
    checked.map_err(|error| ServiceError::Invalid(error.to_string()))?;

    let Templates {
        subject,
        text,
        link,
    } = &mut settings.templates;
    for template in [subject, text, link] {
        template.take_if(|text| text.trim().is_empty());
    }
    NoticeTemplates::parse(&services.language, settings).map_err(ServiceError::Invalid)?;

    record.terms = quotas::text_terms(namespaces_size);
    conditions::check_expressions(&services.language, record)
}

/// Checks that the other nodes can parse the expressions too. During a rolling change of
/// configuration, a node that could not would pause the subscription.
pub(super) async fn check_other_nodes(
    services: &Services,
    records: &[SubscriptionRecord],
) -> Result<()> {
    let others = (services
        .store
        .read()
        .await?
        .other_languages(&services.language))
    .await?;
    for (node, language) in others {
        for settings in records
            .iter()
            .map(|record| &record.settings)
            .filter(|settings| !settings.paused)
        {
            for (_, text) in settings.expressions() {
                if let Err(error) = language.parse(text, &settings.namespaces, settings.strict) {
                    return Err(ServiceError::Invalid(format!(
                        "the node {node} has another configuration, under which {error}"
                    )));
                }
            }
        }
    }
    Ok(())
}

async fn find(db: &mut Db, user: &User, id: Id) -> Result<SubscriptionRecord> {
    let owners = access::owners(db, user).await?;
    db.subscription(&owners, id)
        .await?
        .ok_or(ServiceError::NotFound("subscription"))
}

/// Each list of channels in the settings, with its key.
fn channel_lists(settings: &mut Subscription) -> impl Iterator<Item = (&str, &mut Vec<Id>)> {
    let escalation = settings.escalate.as_mut();
    let levels = settings.levels.iter_mut();
    std::iter::once(("channels", &mut settings.channels))
        .chain(escalation.map(|to| ("escalate.channels", &mut to.channels)))
        .chain(levels.map(|level| ("levels.channels", &mut level.channels)))
}

/// It looks up only the channels that the subscriptions name, however many the user has.
async fn allowed_targets(
    services: &Services,
    user: &User,
    subscriptions: &mut [Subscription],
) -> Result<AllowedTargets> {
    let lists = subscriptions.iter_mut().flat_map(channel_lists);
    let named = HashSet::<Id>::from_iter(lists.flat_map(|(_, list)| list.iter().copied()));
    let mut db = services.store.read().await?;
    let channels = db.channels_by_id(&Vec::from_iter(named)).await?;
    Ok(AllowedTargets {
        owners: access::owners(&mut db, user).await?,
        channels: channels.iter().map(|one| (one.owner, one.id)).collect(),
    })
}

/// The subscriptions with these IDs, including deleted ones. It checks no access: the IDs must come
/// from records that the caller may see.
pub(super) async fn by_id(
    db: &mut Db,
    ids: impl IntoIterator<Item = Id>,
) -> Result<HashMap<Id, SubscriptionRecord>> {
    let ids = Vec::from_iter(BTreeSet::from_iter(ids));
    let found = db.subscriptions_by_id(&ids).await?;
    Ok(found
        .into_iter()
        .map(|record| (record.id, record))
        .collect())
}
