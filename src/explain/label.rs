//! Turns a finding into a short label and value.

use super::finding::{Finding, field_and_text, naming_terms};
use crate::xml::Node;
use crate::xpath::syntax::{Expr, Function, NodeTest, Step};
use crate::xpath::{Item, Part, normalize_space};

const MAX_VALUE_LENGTH: usize = 120;
const MAX_NAME_LENGTH: usize = 40;
/// The characters of context shown before a keyword that is far into a long text.
const BEFORE_KEYWORD: usize = 40;
/// Names of fields that identify an element, the most likely first. Any name ending in `name` ranks
/// after these.
const IDENTIFYING: [&str; 4] = ["name", "key", "id", "title"];

/// One of an event's values, with a readable label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub label: String,
    pub value: String,
}

pub(super) fn to_evidence(finding: &Finding) -> Evidence {
    let (words, value) = match finding {
        Finding::Value(item, _) if item.whole().is_some_and(has_no_value) => {
            (element_words(item.node, None), "present".to_owned())
        }
        Finding::Value(item, keyword) => {
            let (field, owner) = field_and_owner(*item);
            let mut words = owner
                .map(|owner| element_words(owner, Some(field)))
                .unwrap_or_default();
            words.push(shorten(field.local_name(), MAX_NAME_LENGTH));
            (words, excerpt(&normalize_space(item.text()), *keyword))
        }
        Finding::Missing(item, step) => {
            let mut words = element_words(item.node, None);
            words.push(step_name(step));
            let names = naming_terms(step).filter_map(field_and_text).take(1);
            words.extend(names.map(|(_, name)| shorten(name, MAX_NAME_LENGTH)));
            (words, "missing".to_owned())
        }
        Finding::Total(function, step, total) => {
            let what = match (function, step.predicates.is_empty()) {
                (Function::Sum, _) => "Sum of",
                (Function::Min, _) => "Lowest",
                (Function::Max, _) => "Highest",
                (_, true) => "Number of",
                (_, false) => "Number of matching",
            };
            (vec![what.to_owned(), step_name(step)], total.clone())
        }
    };
    let words: Vec<String> = words.into_iter().filter(|word| !word.is_empty()).collect();
    let label = if words.is_empty() {
        "Event".to_owned()
    } else {
        words.join(" ")
    };
    Evidence { label, value }
}

/// The identifying field whose value appears in the finding's label, if any.
pub(super) fn identifier_in_label<'a>(finding: &Finding<'a>) -> Option<Item<'a>> {
    let Finding::Value(item, _) = finding else {
        return None;
    };
    let (field, owner) = field_and_owner(*item);
    identifier(owner?).filter(|identifier| *identifier != field)
}

/// Whether a node has attributes or child elements, but no text of its own.
fn has_no_value(node: Node) -> bool {
    let holds_text = || {
        node.children().any(|child| {
            child.is_text() && child.text().is_some_and(|text| !text.trim().is_empty())
        })
    };
    let is_structure = node.attributes().len() > 0 || node.first_element_child().is_some();
    is_structure && !holds_text()
}

/// The attribute or element that has this value, and the element that it describes.
fn field_and_owner(item: Item<'_>) -> (Item<'_>, Option<Node<'_>>) {
    let field = match item.whole() {
        Some(node) if !node.is_element() => node.parent().map_or(item, Item::from),
        _ => item,
    };
    (field, field.parent().filter(Node::is_element))
}

/// An element's name, followed by its identifier's value unless the identifier is the field being
/// shown.
fn element_words(element: Node, shown: Option<Item>) -> Vec<String> {
    let which = identifier(element).filter(|identifier| Some(*identifier) != shown);
    let which =
        which.map(|identifier| shorten(&normalize_space(identifier.text()), MAX_NAME_LENGTH));
    [shorten(element.tag_name().name(), MAX_NAME_LENGTH)]
        .into_iter()
        .chain(which)
        .collect()
}

/// The field that distinguishes an element from others of the same name. The envelope and a single
/// payload get none, since the notice already names the thing.
fn identifier<'a>(element: Node<'a>) -> Option<Item<'a>> {
    let is_repeated = [
        element.prev_sibling_element(),
        element.next_sibling_element(),
    ]
    .iter()
    .flatten()
    .any(|sibling| sibling.tag_name() == element.tag_name());
    if element.ancestors().nth(3).is_none() && !is_repeated {
        return None;
    }
    let attributes = (0..element.attributes().len() as u32).map(|index| Item {
        node: element,
        part: Part::Attribute(index),
    });
    let leaves = element
        .children()
        .filter(|child| child.is_element() && child.first_element_child().is_none());
    let rank = |field: &Item| {
        let name = field.local_name().to_ascii_lowercase();
        let known = IDENTIFYING.iter().position(|known| *known == name);
        known.or(name.ends_with("name").then_some(IDENTIFYING.len()))
    };
    let named = attributes
        .clone()
        .chain(leaves.map(Item::from))
        .filter(|field| rank(field).is_some());
    let is_word = |field: &Item| field.text().parse::<f64>().is_err();
    named
        .min_by_key(rank)
        .or_else(|| attributes.take(1).find(is_word))
}

/// Whether `term`, which has the form `field = 'text'`, tests this element's identifying field.
pub(super) fn is_identified_by(element: Item, term: &Expr) -> bool {
    let asked = field_and_text(term)
        .and_then(|(field, _)| field.steps.last())
        .map(step_name);
    identifier(element.node)
        .is_some_and(|identifier| Some(identifier.local_name()) == asked.as_deref())
}

fn step_name(step: &Step) -> String {
    match &step.test {
        NodeTest::Name(name) => {
            shorten(name.local.as_deref().unwrap_or("element"), MAX_NAME_LENGTH)
        }
        NodeTest::Text => "text".to_owned(),
        _ => "node".to_owned(),
    }
}

fn excerpt(text: &str, keyword: Option<&str>) -> String {
    match keyword.and_then(|keyword| Some((text.find(keyword)?, keyword.len()))) {
        Some((at, length)) if at > BEFORE_KEYWORD && at + length > MAX_VALUE_LENGTH => {
            let start = text.ceil_char_boundary(at - BEFORE_KEYWORD);
            format!("…{}", shorten(&text[start..], MAX_VALUE_LENGTH - 1))
        }
        _ if text.is_empty() => "empty".to_owned(),
        _ => shorten(text, MAX_VALUE_LENGTH),
    }
}

fn shorten(text: &str, characters: usize) -> String {
    match text.chars().nth(characters) {
        Some(_) => text.chars().take(characters - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

pub(super) fn is_identifying_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    IDENTIFYING.contains(&name.as_str()) || name.ends_with("name")
}
