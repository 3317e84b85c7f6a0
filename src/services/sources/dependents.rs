//! Warning an admin whose edit of a source would affect the subscriptions that depend on it.

use crate::model::wording::counted;
use crate::services::access::AdminRights;
use crate::services::{Result, Services};
use crate::sources::SourceConfig;

/// What saving `new` in place of the running source `name` would do to subscriptions, if anything.
/// It gives only counts, since subscriptions are private.
pub(crate) async fn edit_warning(
    services: &Services,
    _: &AdminRights,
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
    if !has_new_type && !["key", "split", "preset", "mode"].iter().any(differs) {
        return Ok(None);
    }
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
