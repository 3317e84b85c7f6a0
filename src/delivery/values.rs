//! The values that a notice shows because of its kind, and not of its event's format.

use super::channel::Values;
use crate::engine::{Detail, Language};
use crate::model::Time;
use crate::qoi::{Feedback, format_value};
use crate::store::Subscription;
use crate::xml::Document;
use crate::xpath::Value;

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

/// For `changed`: the present value of the subscription's `watch`.
pub(super) fn watched_value(
    language: &Language,
    subscription: &Subscription,
    document: &Document,
    at: Time,
) -> Option<(String, String)> {
    let watch = subscription.watch.as_ref()?;
    let xpath = language
        .parse(watch, &subscription.namespaces, subscription.strict)
        .ok()?;
    let shown = match xpath
        .evaluate(document.root(), language.environment(at))
        .ok()?
    {
        Value::Nodes(nodes) => {
            let texts = nodes
                .iter()
                .map(|node| node.text().trim().to_owned())
                .filter(|text| !text.is_empty());
            texts.take(20).collect::<Vec<_>>().join(", ")
        }
        scalar => scalar.string().into_owned(),
    };
    (!shown.is_empty()).then(|| ("Now".to_owned(), shown))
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
