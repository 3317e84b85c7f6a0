//! The labelled values that people see in a notice, in place of its XML.

use crate::engine::{GONE_TYPE, Language, health};
use crate::explain;
use crate::model::{NoticeKind, Time};
use crate::qoi::{Feedback, format_value};
use crate::store::{ReportedNotice, Subscription};
use crate::xml::{self, Event};

const ATOM: &str = "http://www.w3.org/2005/Atom";
const CAP: &str = "urn:oasis:names:tc:emergency:cap:";

/// Labels and values.
type Values = Vec<(String, String)>;

pub(super) fn notice_values(
    language: &Language,
    subscription: &Subscription,
    notice: &ReportedNotice,
) -> Values {
    let detail = notice.detail.clone().unwrap_or_default();
    if let Some(given) = detail.acknowledgement {
        let comment =
            Some(("Comment".to_owned(), given.comment)).filter(|(_, comment)| !comment.is_empty());
        return std::iter::once(("By".to_owned(), given.by))
            .chain(comment)
            .collect();
    }
    if let Some(feedback) = detail
        .expectation
        .and_then(|json| serde_json::from_value(json).ok())
    {
        return expectation_values(&feedback);
    }
    let mut values = Values::new();
    if let Some(watch) = subscription
        .watch
        .as_ref()
        .filter(|_| notice.kind == NoticeKind::Changed)
    {
        values = watched_values(language, subscription, watch, &notice.event, notice.at)
            .unwrap_or_default();
    }
    for pair in matched_values(language, subscription, &notice.event, notice.at) {
        if !values.contains(&pair) {
            values.push(pair);
        }
    }
    values
}

/// The values that explain why an event matches a subscription, or no longer does.
pub(crate) fn matched_values(
    language: &Language,
    subscription: &Subscription,
    event: &Event,
    at: Time,
) -> Values {
    let (Ok(xpath), Ok(document)) = (
        subscription.compile(language),
        xml::read::parse(&event.xml, &language.limits),
    ) else {
        return Vec::new();
    };
    let named = |names: &[&str]| {
        let payload = document.root_element().first_element_child();
        let attributes = payload.iter().flat_map(|payload| payload.attributes());
        let attributes = attributes
            .filter(|attribute| names.contains(&attribute.name()) && !attribute.value().is_empty());
        attributes
            .map(|attribute| (attribute.name().to_owned(), attribute.value().to_owned()))
            .collect()
    };
    // Pathbell's own events show fixed attributes, whatever the subscription compares.
    match event.event_type.as_str() {
        health::EVENT_TYPE => return named(&["Status", "Error"]),
        GONE_TYPE => return named(&["Type", "Source"]),
        _ => {}
    }
    let mut values = Values::new();
    // A CAP alert always shows what it is about, and whether it is a cancellation.
    for name in ["msgType", "headline", "areaDesc"] {
        let is_cap = |node: &crate::xml::Node| {
            node.tag_name()
                .namespace()
                .is_some_and(|uri| uri.starts_with(CAP))
                && node.tag_name().name() == name
        };
        let text = document
            .descendants()
            .find(is_cap)
            .and_then(|node| node.text());
        values.extend(text.map(|text| (name.to_owned(), text.to_owned())));
    }
    let evidence = explain::evidence(&xpath, &document, &[], language.environment(at));
    values.extend(evidence.into_iter().map(|found| (found.label, found.value)));
    let entry = document.root_element().first_element_child();
    for (label, value) in entry.map(entry_values).unwrap_or_default() {
        if values.iter().all(|(_, shown)| *shown != value) {
            values.push((label, value));
        }
    }
    values
}

/// The title and link of an Atom or RSS entry, which are always shown.
fn entry_values(entry: crate::xml::Node) -> Values {
    let namespace = entry.tag_name().namespace();
    if !matches!(
        (namespace, entry.tag_name().name()),
        (Some(ATOM), "entry") | (None, "item")
    ) {
        return Values::new();
    }
    let value = |name: &str| {
        let field = entry.children().find(|field| {
            (field.tag_name().namespace(), field.tag_name().name()) == (namespace, name)
                && field
                    .attribute("rel")
                    .is_none_or(|relation| relation == "alternate")
        })?;
        let text = field.attribute("href").or(field.text())?.trim();
        Some((name.to_owned(), text.to_owned())).filter(|_| !text.is_empty())
    };
    ["title", "link"].into_iter().filter_map(value).collect()
}

fn watched_values(
    language: &Language,
    subscription: &Subscription,
    watch: &str,
    event: &Event,
    at: Time,
) -> Option<Values> {
    let xpath = language
        .parse(watch, &subscription.namespaces, subscription.strict)
        .ok()?;
    let document = xml::read::parse(&event.xml, &language.limits).ok()?;
    let shown = match xpath
        .evaluate(document.root(), language.environment(at))
        .ok()?
    {
        crate::xpath::Value::Nodes(nodes) => {
            let texts = nodes
                .iter()
                .map(|node| node.text().trim().to_owned())
                .filter(|text| !text.is_empty());
            texts.take(20).collect::<Vec<_>>().join(", ")
        }
        scalar => scalar.string().into_owned(),
    };
    (!shown.is_empty()).then(|| vec![("Now".to_owned(), shown)])
}

fn expectation_values(feedback: &Feedback) -> Values {
    let requirements = feedback
        .expectation
        .require
        .iter()
        .map(|(property, range)| {
            let amount = |value| format_value(property, value);
            let asked = match (range.min.map(amount), range.max.map(amount)) {
                (Some(min), Some(max)) => format!("{min} to {max}"),
                (Some(min), None) => format!("at least {min}"),
                (None, Some(max)) => format!("at most {max}"),
                (None, None) => "any".to_owned(),
            };
            let shown = match feedback
                .reasons
                .iter()
                .find(|reason| reason.property == *property)
                .map(|reason| reason.provided)
            {
                Some(Some(provided)) => format!("{asked}, but it is {}", amount(provided)),
                _ => asked,
            };
            (property.replace('_', " "), shown)
        });
    requirements
        .chain(
            feedback
                .cause
                .map(|cause| ("Why".to_owned(), cause.explain().to_owned())),
        )
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_of_a_feed_shows_its_title_and_its_link_once() {
        let atom = format!(
            "<entry xmlns='{ATOM}'><title>Outage</title><link rel='edit' href='x'/><link href='https://example.org/1'/></entry>"
        );
        let rss = "<item><title>Outage</title><link> https://example.org/1 </link></item>";
        for (payload, xpath) in [(atom.as_str(), "//title = 'Outage'"), (rss, "true()")] {
            let event = Event {
                event_type: "News".to_owned(),
                key: "1".to_owned(),
                xml: format!("<Event>{payload}</Event>"),
            };
            let subscription = Subscription::new("news", xpath, Vec::new());
            let values = matched_values(&Language::default(), &subscription, &event, Time(0));
            let shown = Vec::from_iter(values.iter().map(|(_, value)| value.as_str()));
            assert_eq!(shown, ["Outage", "https://example.org/1"]);
        }
    }
}
