//! Filling in what a report's notices say: their subscriptions' templates, and the standard message.

use jiff::tz::TimeZone;

use super::channel::{Notice, RenderedTemplates};
use super::description::{Payload, describe};
use super::notice_templates::NoticeTemplates;
use super::values::{detail_values, watched_value};
use crate::engine::Language;
use crate::model::NoticeKind;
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
        let mut rendered = RenderedTemplates::default();
        match &self.templates {
            Ok(templates) => {
                let event = (document.root(), notice.event.xml.len());
                rendered = templates.render(&notice.variables(), event, notice.at);
            }
            Err(cause) => rendered.problem = Some(format!("can no longer be read: {cause}")),
        }
        let description = self.zone.map(|zone| {
            let environment = self.language.environment(notice.at);
            let payload = Payload::new(
                &notice.event,
                &document,
                self.xpath.as_ref(),
                environment,
                zone,
            );
            let mut description = describe(&payload);
            if notice.kind == NoticeKind::Acknowledged {
                description.fields.clear();
                description.values = detail_values(&notice.detail);
            } else if notice.kind == NoticeKind::Changed && description.follow_up.is_none() {
                let watched = watched_value(self.language, self.subscription, &document, notice.at);
                description.values.splice(..0, watched);
            }
            description
        });
        drop(document);
        (notice.rendered, notice.description) = (rendered, description.unwrap_or_default());
    }
}
