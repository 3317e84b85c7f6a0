//! A subscription's message, as it would arrive for one of the stored things.

use std::ops::ControlFlow;

use jiff::tz::TimeZone;

use super::explorer::Explorer;
use super::scan::{ScanCursor, scan};
use crate::delivery::{self, MailPreview, NoticeTemplates};
use crate::model::Time;
use crate::services::{Result, ServiceError};
use crate::store::Subscription;
use crate::xml::Event;

pub(crate) struct MessagePreview {
    pub key: String,
    pub matches: bool,
    pub mail: MailPreview,
}

/// Takes the first thing that matches or, if a scan finds none, the first of all.
pub(crate) async fn message_preview(
    explorer: &Explorer<'_>,
    subscription: &Subscription,
    zone: TimeZone,
) -> Result<Option<MessagePreview>> {
    let language = &explorer.services.language;
    NoticeTemplates::parse(language, subscription).map_err(ServiceError::Invalid)?;
    let (xpath, environment) = (
        subscription.compile(language).ok(),
        language.environment(Time::now()),
    );
    let (mut example, mut matches) = (None, false);
    let event_type = subscription.event_type.as_deref();
    let moments = Vec::from_iter(xpath.iter().flat_map(|xpath| xpath.moments()));
    scan(
        explorer,
        event_type,
        &moments,
        &mut ScanCursor::default(),
        |thing| {
            let (xpath, document) = (xpath.as_ref(), explorer.parse(thing.xml));
            let result = xpath.zip(document.as_ref()).and_then(|(xpath, document)| {
                let past = language.read_past(&thing.earlier);
                let value = xpath.evaluate_with_past(document.root(), &past, environment);
                value.ok().map(|value| value.boolean())
            });
            matches = result == Some(true);
            if matches || example.is_none() {
                let event = Event {
                    event_type: thing.event_type.to_owned(),
                    key: thing.key.to_owned(),
                    xml: thing.xml.to_owned(),
                };
                let earlier = thing
                    .earlier
                    .iter()
                    .map(|(moment, xml)| (*moment, xml.to_string()));
                example = Some((event, Vec::from_iter(earlier)));
            }
            match result {
                Some(false) => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        },
    )
    .await?;
    let url = explorer.services.settings.urls.page("/");
    Ok(example.and_then(|(event, earlier)| {
        let key = event.key.clone();
        let mail = tokio::task::block_in_place(|| {
            delivery::preview(language, subscription, event, earlier, &url, zone)
        })?;
        Some(MessagePreview { key, matches, mail })
    }))
}
