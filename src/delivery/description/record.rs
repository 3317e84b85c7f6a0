//! A payload of no known format, such as a row of a table.

use super::payload::Payload;
use crate::delivery::channel::{Description, MAX_VALUES, Values};
use crate::xml::Node;
use crate::xpath::read_time;

/// The names of the fields that may name a record, the most likely first. A name such as
/// `customer_name` ranks after these.
const TITLES: [&str; 6] = ["title", "name", "subject", "headline", "label", "summary"];
/// A longer value is a sentence, and no name.
const MAX_NAME_BYTES: usize = 60;
/// A key of this many hexadecimal digits is a hash or a UUID.
const MIN_HASH_LENGTH: usize = 16;

pub(super) fn describe(payload: &Payload) -> Description {
    let key = &payload.event.key;
    let title = is_opaque(key).then(|| title(payload));
    let mut values = payload.evidence();
    let mut fields = match whole_record(payload.element) {
        Some(fields) => {
            // The labels of the evidence then read like those of the other fields.
            let prefix = format!("{} ", payload.name());
            for (label, _) in &mut values {
                *label = label.strip_prefix(&prefix).unwrap_or(label).to_owned();
            }
            fields
        }
        None => Vec::new(),
    };
    if title.is_some() && fields.iter().all(|(_, value)| value != key) {
        fields.insert(0, ("Key".to_owned(), key.clone()));
    }
    let headline = title.as_ref().unwrap_or(key);
    fields.retain(|(label, value)| {
        value != headline && values.iter().all(|(shown, _)| shown != label)
    });
    Description {
        title,
        values,
        fields,
        ..Description::default()
    }
}

/// Whether the key tells a reader nothing.
fn is_opaque(key: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit() || "-/".contains(c);
    let is_hash = || key.chars().all(|c| is_digit(c) || c.is_ascii_hexdigit());
    let is_date = || key.matches(['-', '/']).count() == 2 && read_time(key).is_some();
    (key.chars().all(is_digit) && !is_date()) || (key.len() >= MIN_HASH_LENGTH && is_hash())
}

/// The record's title or name. Without one it is like `Order 4 (Acme)`, with its first word.
fn title(payload: &Payload) -> String {
    let key = payload.event.key.as_str();
    let worded = own_fields(payload.element).filter(|(_, value)| {
        value.contains(char::is_alphabetic) && !["true", "false", key].contains(value)
    });
    let worded = Vec::from_iter(worded);
    let rank = |name: &str| {
        let name = name.to_lowercase();
        let exact = TITLES.iter().position(|title| name == *title);
        let ending = || TITLES[..2].iter().position(|title| name.ends_with(title));
        exact.or_else(|| Some(TITLES.len() + ending()?))
    };
    let ranked = (worded.iter()).filter_map(|(name, value)| Some((rank(name)?, *value)));
    if let Some((_, title)) = ranked.min_by_key(|(rank, _)| *rank) {
        return title.to_owned();
    }
    let numbered = format!("{} {key}", payload.event.event_type);
    let is_name = |value: &str| value.len() <= MAX_NAME_BYTES && read_time(value).is_none();
    match worded.iter().find(|(_, value)| is_name(value)) {
        Some((_, word)) => format!("{numbered} ({word})"),
        None => numbered,
    }
}

/// The names and values of an element's attributes, and of its children that have only text.
fn own_fields<'a>(element: Node<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let attributes = (element.attributes()).map(|attribute| (attribute.name(), attribute.value()));
    let leaves = (element.children())
        .filter(|child| child.is_element() && child.first_element_child().is_none())
        .map(|leaf| (leaf.tag_name().name(), leaf.text().unwrap_or("")));
    let fields = attributes
        .chain(leaves)
        .map(|(name, value)| (name, value.trim()));
    fields.filter(|(_, value)| !value.is_empty())
}

/// All of a record's fields, if they fit a notice. A list of nested records never does, as their
/// labels would be alike.
fn whole_record(record: Node) -> Option<Values> {
    let mut fields = Values::new();
    for element in record.descendants().filter(Node::is_element) {
        for (name, value) in own_fields(element) {
            let is_nested = element != record;
            let label = match is_nested {
                true => format!("{} {name}", element.tag_name().name()),
                false => name.to_owned(),
            };
            let is_repeated = is_nested && fields.iter().any(|(known, _)| *known == label);
            if is_repeated || fields.len() == MAX_VALUES {
                return None;
            }
            fields.push((label, value.to_owned()));
        }
    }
    Some(fields)
}
