//! All the values of an event, and how those of two events differ.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::Finding;
use super::label::{Evidence, to_evidence};
use crate::xml::{Document, Node};
use crate::xpath::{Item, Part};

const MAX_VALUES: usize = 300;

/// By label.
pub(crate) type LabelledValues = BTreeMap<String, String>;

/// The first values in an event's payload, labelled as evidence is. Of several with one label, the first.
pub(crate) fn values(document: &Document) -> LabelledValues {
    let elements = document.root_element().descendants().skip(1);
    let fields = elements.filter(Node::is_element).flat_map(|node| {
        let attributes = (0..node.attributes().len() as u32).map(Part::Attribute);
        let has_text = node.first_element_child().is_none() && node.first_child().is_some();
        (attributes.chain(has_text.then_some(Part::Whole))).map(move |part| Item { node, part })
    });
    let mut values = LabelledValues::new();
    for item in fields.take(MAX_VALUES) {
        let Evidence { label, value } = to_evidence(&Finding::Value(item, None));
        values.entry(label).or_insert(value);
    }
    values
}

pub(crate) fn changes(before: &LabelledValues, after: &LabelledValues) -> Vec<Evidence> {
    let labels = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter();
    let change = |label: &String| {
        let [was, now] = [before, after].map(|values| values.get(label).map(String::as_str));
        (was != now).then(|| Evidence {
            label: label.clone(),
            value: was_and_now(was, now),
        })
    };
    labels.filter_map(change).collect()
}

pub(crate) fn was_and_now(was: Option<&str>, now: Option<&str>) -> String {
    format!(
        "was {}, now {}",
        was.unwrap_or("missing"),
        now.unwrap_or("missing")
    )
}
