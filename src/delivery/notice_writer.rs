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
            // An ended incident holds the others back only for a last `gather`.
            if notice.inhibits > 0 && !notice.has_ended() {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Ending;
    use crate::model::Time;
    use crate::xml::Event;

    #[test]
    fn only_an_open_incident_is_said_to_hold_others_back() {
        let (language, zone, now) = (Language::default(), TimeZone::UTC, Time::now());
        let subscription = Subscription::new("Down", "//Site", Vec::new());
        let writer = NoticeWriter::new(&language, &subscription, Some(&zone));
        for (ended, holds_back) in [(None, true), (Some((Ending::Restored, now)), false)] {
            let event = Event::with_attributes("Site", "bari", &[("up", "0")]);
            let mut notice = Notice::sample("id", "Down", event, String::new(), now);
            (notice.inhibits, notice.ended) = (2, ended);
            writer.write(&mut notice);
            let values = &notice.description.values;
            let is_said = values.iter().any(|(label, _)| label == "Holds back");
            assert_eq!(is_said, holds_back);
        }
    }
}
