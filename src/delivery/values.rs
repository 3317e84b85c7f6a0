//! The values that a notice shows because of its kind, and not of its event's format.

use super::channel::Values;
use crate::engine::{Detail, Language, WHOLE_EVENT};
use crate::explain;
use crate::model::Time;
use crate::qoi::{Feedback, format_value, property_label};
use crate::store::Subscription;
use crate::xml::Document;
use crate::xpath::{Moment, Past, Value};

/// How many values a notice lists where the whole event is watched.
const MAX_CHANGES: usize = 6;

/// For `acknowledged` and `expectation`.
pub(super) fn detail_values(detail: &Detail) -> Values {
    if let Some(given) = detail.acknowledgement.clone() {
        let mut values = vec![
            ("By".to_owned(), given.by),
            ("Comment".to_owned(), given.comment),
        ];
        values.retain(|(_, value)| !value.is_empty());
        return values;
    }
    let feedback = (detail.expectation.clone()).and_then(|json| serde_json::from_value(json).ok());
    feedback.map_or(Values::new(), |feedback| expectation_values(&feedback))
}

/// For `changed`: the value of the subscription's `watch`, with the one before if that is known.
pub(super) fn watched_values(
    language: &Language,
    subscription: &Subscription,
    document: &Document,
    past: Past,
    at: Time,
) -> Values {
    let Some(watch) = &subscription.watch else {
        return Values::new();
    };
    let before = past
        .iter()
        .find(|(moment, _)| *moment == Moment::Previous)
        .map(|(_, before)| before);
    if let Some(before) = before.filter(|_| watch.trim() == WHOLE_EVENT) {
        let changes = explain::changes(&explain::values(before), &explain::values(document));
        return changes
            .into_iter()
            .take(MAX_CHANGES)
            .map(|one| (one.label, one.value))
            .collect();
    }
    let xpath = language.parse(watch, &subscription.namespaces, subscription.strict);
    let read = |event: &Document| {
        let value = xpath
            .as_ref()
            .ok()?
            .evaluate(event.root(), language.environment(at));
        Some(shown(value.ok()?)).filter(|text| !text.is_empty())
    };
    Values::from_iter(match (before.map(read), read(document)) {
        (Some(was), now) if was != now => Some((
            "Changed".to_owned(),
            explain::was_and_now(was.as_deref(), now.as_deref()),
        )),
        (_, now) => now.map(|now| ("Changed to".to_owned(), now)),
    })
}

fn shown(value: Value) -> String {
    let Value::Nodes(nodes) = value else {
        return value.string().into_owned();
    };
    let texts = nodes.iter().map(|node| node.text().trim().to_owned());
    Vec::from_iter(texts.filter(|text| !text.is_empty()).take(20)).join(", ")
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
            (property_label(property), shown)
        });
    requirements
        .chain(
            feedback
                .cause
                .map(|cause| ("Why".to_owned(), cause.explain().to_owned())),
        )
        .collect()
}
