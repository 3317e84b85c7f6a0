//! Warning an admin whose edit of a source would affect the subscriptions that depend on it.

use std::collections::BTreeSet;

use super::preview::preview;
use crate::engine::outages::Outage;
use crate::model::wording::{counted, listed};
use crate::services::access::AdminRights;
use crate::services::{Result, Services};
use crate::sources::SourceConfig;

/// What saving `new` in place of the running source `name` would do to subscriptions, if anything.
/// It gives only counts, since subscriptions are private.
pub(crate) async fn edit_warning(
    services: &Services,
    admin: &AdminRights,
    name: &str,
    new: &SourceConfig,
) -> Result<Option<String>> {
    let Some(running) = services.runtime.running_source(name) else {
        return Ok(None);
    };
    let (old, old_type) = (running.source().config(), running.source().event_type());
    let differs = |key: &&str| old.text(key) != new.text(key);
    let has_new_type = match new.text("type") {
        Some(new_type) => new_type != old_type,
        None => ["type", "preset"].iter().any(differs),
    };
    let mut warnings = Vec::new();
    if has_new_type || ["key", "split", "preset", "mode"].iter().any(differs) {
        warnings.extend(identity_warning(services, old_type, has_new_type).await?);
    }
    if !has_new_type && ["query", "view", "url"].iter().any(differs) {
        warnings.extend(lost_columns_warning(services, admin, name, new).await?);
    }
    Ok((!warnings.is_empty()).then(|| warnings.join(" ")))
}

/// For an edit that gives the source's things another type, or may give them other keys.
async fn identity_warning(
    services: &Services,
    old_type: &str,
    has_new_type: bool,
) -> Result<Option<String>> {
    let mut db = services.store.read().await?;
    let (subscriptions, owners) = db.count_dependents(old_type).await?;
    let effect = match has_new_type {
        true => {
            "With another type, they will hear nothing more of this source until their owners edit them."
        }
        false => {
            "If this changes the keys of its things, the things count as gone and come back as new, which closes their incidents and opens others. Conditions and mutes that name an old key stop matching."
        }
    };
    Ok((subscriptions > 0).then(|| {
        format!(
            "The type {old_type} has {}, of {}. {effect}",
            counted(subscriptions, "subscription"),
            counted(owners, "owner"),
        )
    }))
}

/// Names the columns that subscriptions read, and that a trial poll with `new` lacks. A poll that
/// fails is no reason to warn, since the source's page will show that.
async fn lost_columns_warning(
    services: &Services,
    admin: &AdminRights,
    name: &str,
    new: &SourceConfig,
) -> Result<Option<String>> {
    let sources = services.store.read().await?.sources().await?;
    let Some(record) = sources
        .iter()
        .find(|one| one.name == name && !one.columns.is_empty())
    else {
        return Ok(None);
    };
    let Ok(trial) = preview(services, admin, new.clone(), name, "").await else {
        return Ok(None);
    };
    let types = BTreeSet::from_iter(sources.iter().map(|one| one.event_type.as_str()));
    let (mut db, mut phrases) = (services.store.read().await?, Vec::new());
    for column in record.columns_missing_from(&trial.columns) {
        let outage = Outage {
            event_type: record.event_type.clone(),
            source: name.to_owned(),
            field: column.name.clone(),
        };
        let candidates = db
            .subscriptions_containing(&record.event_type, &column.name)
            .await?;
        let readers = db
            .count_rules(&candidates, |rule| outage.affects(rule, &column, &types))
            .await?;
        if readers > 0 {
            phrases.push(format!(
                "{} (read by {})",
                column.name,
                counted(readers, "subscription")
            ));
        }
    }
    Ok((!phrases.is_empty()).then(|| {
        format!(
            "The edit removes or moves {}. Such a subscription can neither open nor close incidents until its owner edits it or the column is back.",
            listed(&phrases)
        )
    }))
}
