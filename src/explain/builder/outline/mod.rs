//! Renders an event as one indented line for each element, for `templates/things/outline.html`.
//!
//! The nodes that make an expression match are highlighted, and each value can link to a new
//! subscription for that value.

mod highlights;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use super::path;
use super::text::shortened;
use crate::xml::{Document, Node};
use crate::xpath::{Environment, Item, XPath};
use highlights::Highlights;

/// After this many lines, only elements that contain a highlight are added, up to twice the number.
const MAX_LINES: usize = 1500;
const MAX_VALUE_LENGTH: usize = 4000;
/// A longer value gets no link: it would make a poor condition and a long URL.
const MAX_LINKED_LENGTH: usize = 200;
const AGGREGATE_PATH: &str = "/Event/Aggregate";

#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// One for each element, in document order.
    pub lines: Vec<OutlineLine>,
    /// The number of elements that were omitted because the event is large.
    pub left_out: usize,
    /// If set, each value links to this URL followed by its [`LineValue::query`].
    pub link: Option<String>,
}

#[derive(Debug)]
pub(crate) struct OutlineLine {
    pub name: String,
    pub is_marked: bool,
    pub attributes: Vec<LineValue>,
    pub text: Option<LineValue>,
    /// Whether the next line is a child of this one.
    pub opens: bool,
    /// How many enclosing elements end after this line.
    pub closes: usize,
    depth: usize,
}

/// An attribute, or the text of an element.
#[derive(Debug)]
pub(crate) struct LineValue {
    pub name: String,
    pub value: String,
    pub is_marked: bool,
    /// The `field` and `value` query parameters for conditions that select this value.
    pub query: Option<String>,
}

/// Outlines `document`. If `xpath` matches it, the nodes that cause the match are highlighted.
pub(crate) fn outline(
    document: &Document,
    xpath: Option<&XPath>,
    environment: Environment,
) -> Outline {
    let highlights = xpath.map_or_else(Highlights::default, |xpath| {
        Highlights::of(xpath, document, environment)
    });
    let mut writer = OutlineWriter {
        highlights,
        outline: Outline::default(),
    };
    writer.element(document.root_element(), &OutlinePosition::default(), false);
    let lines = &mut writer.outline.lines;
    for index in 0..lines.len() {
        let next_depth = lines.get(index + 1).map_or(0, |next| next.depth);
        let line = &mut lines[index];
        line.opens = next_depth > line.depth;
        line.closes = line.depth.saturating_sub(next_depth);
    }
    writer.outline
}

#[derive(Clone, Default)]
struct OutlinePosition {
    path: String,
    depth: usize,
    /// For each repeated element on the path, the field and value that distinguish it from its
    /// siblings.
    identities: Vec<(String, String)>,
}

impl OutlinePosition {
    fn show(&self, name: &str, field: &str, value: &str, is_marked: bool) -> LineValue {
        let query = (value.len() <= MAX_LINKED_LENGTH && !value.contains('\n')).then(|| {
            let others = self.identities.iter().filter(|(path, _)| path != field);
            let others = others.map(|(path, value)| (path.as_str(), value.as_str()));
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            for (field, value) in others.chain([(field, value)]) {
                query.extend_pairs([("field", field), ("value", value)]);
            }
            query.finish()
        });
        LineValue {
            name: name.to_owned(),
            value: shortened(value, MAX_VALUE_LENGTH),
            is_marked,
            query,
        }
    }
}

struct OutlineWriter {
    highlights: Highlights,
    outline: Outline,
}

impl OutlineWriter {
    fn element(&mut self, element: Node, outer: &OutlinePosition, is_repeated: bool) {
        let max_lines = match self.highlights.any_within(element) {
            true => 2 * MAX_LINES,
            false => MAX_LINES,
        };
        if self.outline.lines.len() >= max_lines {
            self.outline.left_out += element.descendants().filter(Node::is_element).count();
            return;
        }
        let mut position = OutlinePosition {
            path: format!("{}/{}", outer.path, element.tag_name().name()),
            depth: outer.depth + 1,
            identities: outer.identities.clone(),
        };
        // Each aggregate measures something else, so its values mean nothing without its name.
        if is_repeated || position.path == AGGREGATE_PATH {
            let identity = identity(element).filter(|(_, value)| value.len() <= MAX_LINKED_LENGTH);
            let absolute = |(step, value)| (format!("{}/{step}", position.path), value);
            position.identities.extend(identity.map(absolute));
        }
        self.outline.lines.push(self.line(element, &position));

        let mut counts: HashMap<&str, usize> = HashMap::new();
        let children = || element.children().filter(Node::is_element);
        for child in children() {
            *counts.entry(child.tag_name().name()).or_default() += 1;
        }
        for child in children() {
            self.element(child, &position, counts[child.tag_name().name()] > 1);
        }
    }

    fn line(&self, element: Node, position: &OutlinePosition) -> OutlineLine {
        let attributes = element.attributes().map(|attribute| {
            let field = format!("{}/{}", position.path, path::attribute_step(&attribute));
            let is_marked = self.highlights.has_attribute(element, &attribute);
            position.show(attribute.name(), &field, attribute.value(), is_marked)
        });
        let pieces = element.children().filter(Node::is_text);
        let text: String = pieces.filter_map(|piece| piece.text()).collect();
        let (name, text) = (Item::from(element).written_name(), text.trim_ascii());
        let is_marked = self.highlights.has(element);
        OutlineLine {
            name: name.to_owned(),
            is_marked,
            attributes: attributes.collect(),
            text: (!text.is_empty()).then(|| position.show(name, &position.path, text, is_marked)),
            opens: false,
            closes: 0,
            depth: position.depth - 1,
        }
    }
}

/// The field and value that identify a repeated element. Feeds usually put them in the first
/// attribute, or else in the first child.
fn identity(element: Node) -> Option<(String, String)> {
    if let Some(attribute) = element.attributes().next() {
        let step = path::attribute_step(&attribute);
        return Some((step, attribute.value().to_owned()));
    }
    let child = element.first_element_child()?;
    let text = child.text()?.trim_ascii();
    (!text.is_empty()).then(|| (child.tag_name().name().to_owned(), text.to_owned()))
}
