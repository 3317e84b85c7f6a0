//! The names of the aggregates that every site has.

use crate::dias::ShortName;
use crate::engine::digest;

/// Healthy sources.
pub(super) const PUBLISHERS: &str = "publishers";
/// Owners of subscriptions. One with an account at two sites counts twice.
pub(super) const SUBSCRIBERS: &str = "subscribers";
/// New, changed and gone things a minute.
pub(super) const EVENT_RATE: &str = "event_rate";
/// In the order of [`GLOBAL_PROPERTIES`](crate::qoi::GLOBAL_PROPERTIES).
pub(super) const ALL: [&str; 3] = [PUBLISHERS, SUBSCRIBERS, EVENT_RATE];
/// Separates a built-in aggregate's name from a type, as in `publishers/Host`.
pub(super) const SEPARATOR: char = '/';

/// The built-in aggregates that are published as events. Those for a single type are not.
pub(super) fn names() -> impl Iterator<Item = ShortName> {
    ALL.into_iter()
        .filter_map(|aggregate| name(aggregate, None))
}

pub(super) fn name(aggregate: &str, event_type: Option<&str>) -> Option<ShortName> {
    let text = event_type.map_or(aggregate.to_owned(), |event_type| {
        format!("{aggregate}{SEPARATOR}{event_type}")
    });
    text.try_into().ok()
}

/// The name of the flag that a site sets while one of its sources of `aggregate` is out. It
/// holds a digest, because the aggregate's own name may leave no room for a prefix.
pub(super) fn outage_name(aggregate: &ShortName) -> Option<ShortName> {
    name("outage", Some(&format!("{:x}", digest(aggregate.as_str()))))
}
