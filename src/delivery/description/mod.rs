//! The standard message: what a notice says about its event where the subscription has no template.
//!
//! A payload of a known format chooses its own title, text, link and values. Any other is described
//! as a record. The format is told from the payload, so it is also known in a pushed or linked event.
//!
//! To add a format, write a function that returns `None` for other payloads, and list it in
//! [`FORMATS`]. `grid.rs` has short examples.

mod builtin;
mod cap;
mod feeds;
mod grid;
mod payload;
mod record;
#[cfg(test)]
mod tests;

use jiff::tz::TimeZone;

use super::channel::{Description, Values};
use crate::engine::Language;
use crate::model::Time;
use crate::store::Subscription;
use crate::xml::{self, Event};
use crate::xpath::Past;
pub(super) use payload::Payload;

const FORMATS: &[fn(&Payload) -> Option<Description>] = &[
    builtin::health_or_gone,
    builtin::group,
    feeds::entry,
    feeds::prometheus_alert,
    feeds::status_page,
    cap::alert,
    grid::ganglia_host,
    grid::gocdb_downtime,
    grid::osg_downtime,
];

pub(super) fn describe(payload: &Payload) -> Description {
    let known = FORMATS.iter().find_map(|format| format(payload));
    known.unwrap_or_else(|| record::describe(payload))
}

/// For pages: the values that explain why an event matches a subscription, or no longer does.
pub(crate) fn matched_values(
    language: &Language,
    subscription: &Subscription,
    event: &Event,
    past: Past,
    at: Time,
) -> Values {
    let Ok(document) = xml::read::parse(&event.xml, &language.limits) else {
        return Values::new();
    };
    let xpath = subscription.compile(language).ok();
    let environment = language.environment(at);
    let mut payload = Payload::new(
        event,
        &document,
        xpath.as_ref(),
        environment,
        &TimeZone::UTC,
    );
    payload.past = past;
    let Some(known) = FORMATS.iter().find_map(|format| format(&payload)) else {
        return payload.evidence();
    };
    let title = known.title.map(|title| ("title".to_owned(), title));
    let link = known.link.map(|link| ("link".to_owned(), link));
    title.into_iter().chain(known.values).chain(link).collect()
}
