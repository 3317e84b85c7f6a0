//! The events that Pathbell makes itself. They show fixed values, whatever the subscription compares.

use super::payload::Payload;
use crate::delivery::channel::Description;
use crate::engine::{GONE_TYPE, health};

/// More would not fit the line.
const MAX_MEMBERS: usize = 100;

pub(super) fn health_or_gone(payload: &Payload) -> Option<Description> {
    let names = match payload.event.event_type.as_str() {
        health::EVENT_TYPE => ["Status", "Error"],
        GONE_TYPE => ["Type", "Source"],
        _ => return None,
    };
    let value = |name: &str| {
        let value = payload
            .element
            .attribute(name)
            .filter(|value| !value.is_empty())?;
        Some((name.to_owned(), value.to_owned()))
    };
    Some(Description {
        values: names.into_iter().filter_map(value).collect(),
        ..Description::default()
    })
}

pub(super) fn group(payload: &Payload) -> Option<Description> {
    let group = Some(payload.element).filter(|_| payload.name() == "Group")?;
    let (matching, total) = (group.attribute("Matching")?, group.attribute("Total")?);
    let members = group
        .children()
        .filter_map(|member| member.attribute("Key"));
    let members = Vec::from_iter(members.take(MAX_MEMBERS)).join(", ");
    let mut values = vec![("Matching".to_owned(), format!("{matching} of {total}"))];
    values.extend((!members.is_empty()).then(|| ("Members".to_owned(), members)));
    Some(Description {
        values,
        ..Description::default()
    })
}
