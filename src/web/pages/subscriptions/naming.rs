//! The name that a subscription gets if the user enters none.

use super::form::SubscriptionForm;
use crate::engine::Language;
use crate::explain::builder::form::from_xpath;
use crate::explain::builder::{Fields, shortened};

const MAX_SUGGESTED_NAME: usize = 120;
/// Leaves room for " (copy)" within a name's limit.
const MAX_COPIED_NAME: usize = 190;

pub(super) fn suggested_name(
    form: &SubscriptionForm,
    fields: &Fields,
    language: &Language,
) -> String {
    let xpath = form.compile(language).ok();
    let tree = xpath.and_then(|xpath| from_xpath(xpath.expr(), fields));
    let words = tree.map_or_else(|| form.xpath.trim().to_owned(), |tree| tree.words());
    let name = match (form.event_type(), words.is_empty()) {
        (Some(event_type), true) => format!("Every {event_type}"),
        (Some(event_type), false) if words.starts_with(&format!("{event_type} › ")) => words,
        (Some(event_type), false) => format!("{event_type}: {words}"),
        (None, true) => "Everything".to_owned(),
        (None, false) => words,
    };
    shortened(&name, MAX_SUGGESTED_NAME)
}

/// The name of a copy. It is empty, and so follows the copy's conditions, if the original's name
/// spells out its conditions or one of their numbers.
pub(super) fn name_of_copy(
    form: &SubscriptionForm,
    fields: &Fields,
    language: &Language,
) -> String {
    let has_threshold = numbers_in(&form.name).any(|number| compares(&form.xpath, number));
    match has_threshold || form.name == suggested_name(form, fields, language) {
        true => String::new(),
        false => format!("{} (copy)", shortened(&form.name, MAX_COPIED_NAME)),
    }
}

/// A number in the name that the expression had `before` an edit, and no longer has.
pub(super) fn outdated_number(form: &SubscriptionForm, before: &str) -> Option<f64> {
    numbers_in(&form.name)
        .find(|&number| compares(before, number) && !compares(&form.xpath, number))
}

/// Whether the expression has this number, also as the fraction for a percentage.
fn compares(xpath: &str, number: f64) -> bool {
    numbers_in(xpath).any(|other| other == number || other == number / 100.0)
}

fn numbers_in(text: &str) -> impl Iterator<Item = f64> {
    let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    words.filter_map(|word| word.parse().ok())
}
