//! The other subscriptions that an outage affects. A channel gets an outage's notice once, in the name
//! of one subscription, so the message names the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::channel::{is_outage, list};
use crate::engine::outages::Outage;
use crate::model::Id;
use crate::store::{Channel, ReportedNotice, Result, Store};

/// How many of a channel's subscriptions are looked at for each type.
const MAX_SUBSCRIPTIONS: usize = 1000;
const MAX_LIST_LENGTH: usize = 200;

/// A list of names for each `blind` or `resumed` notice that concerns further subscriptions.
pub(super) async fn other_subscriptions(
    store: &Store,
    channel: &Channel,
    notices: &[ReportedNotice],
) -> Result<HashMap<Id, String>> {
    // Notices that differ only in their source share a line of the message, and so a list.
    let mut lines: BTreeMap<_, Vec<(Id, Outage)>> = BTreeMap::new();
    for notice in notices.iter().filter(|one| is_outage(one.kind)) {
        let field = notice.detail.as_ref().and_then(|one| one.field.as_deref());
        let outage = Outage {
            event_type: notice.event.event_type.clone(),
            source: notice.event.key.clone(),
            field: field.unwrap_or_default().to_owned(),
        };
        let line = (
            &notice.event.event_type,
            notice.subscription,
            notice.kind,
            field,
        );
        lines.entry(line).or_default().push((notice.id, outage));
    }
    let mut lists = HashMap::new();
    if lines.is_empty() {
        return Ok(lists);
    }
    let mut db = store.read().await?;
    let types = db.source_types().await?;
    let types = BTreeSet::from_iter(types.iter().map(String::as_str));
    let has_column = lines.keys().any(|(.., field)| field.is_some());
    let sources = if has_column {
        db.sources().await?
    } else {
        Vec::new()
    };
    for ((event_type, named, ..), outages) in lines {
        let names = db
            .subscription_names_of_channel(channel, event_type, MAX_SUBSCRIPTIONS)
            .await?;
        let mut rules = db.rules(&Vec::from_iter(names.keys().copied())).await?;
        let with_columns =
            Vec::from_iter(outages.iter().map(|(_, one)| (one, one.column(&sources))));
        rules.retain(|rule| {
            rule.id != named
                && (with_columns.iter())
                    .any(|(outage, column)| outage.affects(rule, column, &types))
        });
        if rules.is_empty() {
            continue;
        }
        let affected = BTreeSet::from_iter(rules.iter().filter_map(|rule| names.get(&rule.id)));
        let is_abridged = names.len() == MAX_SUBSCRIPTIONS;
        let text = list(affected.into_iter(), MAX_LIST_LENGTH, is_abridged);
        lists.extend(outages.iter().map(|(id, _)| (*id, text.clone())));
    }
    Ok(lists)
}
