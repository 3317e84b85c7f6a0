//! What a notice shows a person, in place of its XML.

use crate::explain;
use crate::model::{NoticeKind, Time};
use crate::notify::{GONE_TYPE, Language, health};
use crate::qoi::Feedback;
use crate::store::{ReportedNotice, Subscription};
use crate::xml::{self, Event};

/// Labels and values.
type Values = Vec<(String, String)>;

pub(crate) fn notice_values(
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
    for pair in telling_values(language, subscription, &notice.event, notice.at) {
        if !values.contains(&pair) {
            values.push(pair);
        }
    }
    values
}

/// The values by which a subscription matched an event, or no longer does.
pub(crate) fn telling_values(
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
    // Of the service's own events, the same is worth knowing whatever the subscription compares.
    match event.event_type.as_str() {
        health::EVENT_TYPE => return named(&["Status", "Error"]),
        GONE_TYPE => return named(&["Type", "Source"]),
        _ => {}
    }
    let mut values = Values::new();
    // That an alert is cancelled matters more than whatever it still matches.
    if document
        .root_element()
        .attribute("Follows")
        .is_some_and(|keys| !keys.is_empty())
    {
        let kind = document
            .descendants()
            .find(|node| node.tag_name().name() == "msgType");
        values.extend(
            kind.and_then(|node| node.text())
                .map(|text| ("msgType".to_owned(), text.to_owned())),
        );
    }
    let evidence = explain::evidence(&xpath, &document, language.environment(at));
    values.extend(evidence.into_iter().map(|found| (found.label, found.value)));
    values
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
    let round = |number: f64| (number * 1000.0).round() / 1000.0;
    let requirements = feedback
        .expectation
        .require
        .iter()
        .map(|(property, range)| {
            let asked = match (range.min, range.max) {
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
                Some(Some(provided)) => format!("{asked}, but it is {}", round(provided)),
                Some(None) => format!("{asked}, but no source offers it"),
                None => asked,
            };
            (property.clone(), shown)
        });
    requirements
        .chain(
            feedback
                .cause
                .map(|cause| ("Why".to_owned(), cause.explain().to_owned())),
        )
        .collect()
}
