//! Filling in what a report's notices say: their subscriptions' templates, and the standard message.

use jiff::tz::TimeZone;

use super::channel::{Notice, RenderedTemplates};
use super::description::{Payload, describe};
use super::notice_templates::NoticeTemplates;
use super::values::{detail_values, watched_values};
use crate::engine::Language;
use crate::model::NoticeKind;
use crate::model::wording::counted;
use crate::store::Subscription;
use crate::xml;
use crate::xpath::XPath;

/// Writes the notices of one subscription, whose expressions it parses once.
pub(super) struct NoticeWriter<'a> {
    language: &'a Language,
    subscription: &'a Subscription,
    templates: Result<NoticeTemplates<'a>, String>,
    xpath: Option<XPath>,
    /// The readers' time zone. `None` for a program, which gets the event and no standard message.
    zone: Option<&'a TimeZone>,
}

impl<'a> NoticeWriter<'a> {
    pub fn new(
        language: &'a Language,
        subscription: &'a Subscription,
        zone: Option<&'a TimeZone>,
    ) -> Self {
        Self {
            language,
            subscription,
            templates: NoticeTemplates::parse(language, subscription),
            xpath: zone.and_then(|_| subscription.compile(language).ok()),
            zone,
        }
    }

    /// It evaluates expressions, so it may block.
    pub fn write(&self, notice: &mut Notice) {
        if self.zone.is_none() && self.subscription.templates.is_empty() {
            return;
        }
        notice.description.values = detail_values(&notice.detail);
        // A notice that is about no thing has no XML.
        let Ok(document) = xml::read::parse(&notice.event.xml, &self.language.limits) else {
            return;
        };
        let past = self.language.read_past(&notice.earlier);
        let mut rendered = RenderedTemplates::default();
        match &self.templates {
            Ok(templates) => {
                let event = (document.root(), notice.event.xml.len());
                rendered = templates.render(&notice.variables(), event, &past, notice.at);
            }
            Err(cause) => rendered.problem = Some(format!("can no longer be read: {cause}")),
        }
        let description = self.zone.map(|zone| {
            let environment = self.language.environment(notice.at);
            let mut payload = Payload::new(
                &notice.event,
                &document,
                self.xpath.as_ref(),
                environment,
                zone,
            );
            payload.past = &past;
            let mut description = describe(&payload);
            if notice.kind == NoticeKind::Acknowledged {
                description.fields.clear();
                description.values = detail_values(&notice.detail);
            } else if notice.kind == NoticeKind::Changed && description.follow_up.is_none() {
                let watched = watched_values(
                    self.language,
                    self.subscription,
                    &document,
                    &past,
                    notice.at,
                );
                description.values.splice(..0, watched);
            }
            if notice.inhibits > 0 {
                let count = counted(notice.inhibits, "other incident");
                description
                    .values
                    .insert(0, ("Holds back".to_owned(), count));
            }
            description
        });
        drop((document, past));
        (notice.rendered, notice.description) = (rendered, description.unwrap_or_default());
    }
}
