//! An event as indented lines, for `templates/things/outline.html`.

mod marks;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use roxmltree::{Document, Node};

use super::{path, shortened};
use crate::xpath::{Environment, Item, XPath};
use marks::Marks;

/// Past this many lines only the marked ones follow, and at most as many again.
const MAX_LINES: usize = 1500;
const LONGEST_VALUE: usize = 4000;
/// A longer value makes a poor condition, and a long link.
const LONGEST_LINKED: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// One for each element, in document order.
    pub lines: Vec<Line>,
    /// How many elements of a large event have no line.
    pub left_out: usize,
    /// If set, each value links to this address followed by its [`Shown::query`].
    pub link: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub name: String,
    pub is_marked: bool,
    pub attributes: Vec<Shown>,
    pub text: Option<Shown>,
    /// Whether the next line is inside this one.
    pub opens: bool,
    /// How many of the elements around it end after it.
    pub closes: usize,
    depth: usize,
}

/// An attribute, or the text of an element.
#[derive(Debug)]
pub(crate) struct Shown {
    pub name: String,
    pub value: String,
    pub is_marked: bool,
    /// The `field` and `value` parameters of the conditions that single out this value.
    pub query: Option<String>,
}

/// The lines of `document`, with the nodes marked that make `marking` match, if it does.
pub(crate) fn outline(
    document: &Document,
    marking: Option<&XPath>,
    environment: Environment,
) -> Outline {
    let marks = marking.map_or_else(Marks::default, |xpath| {
        Marks::of(xpath, document, environment)
    });
    let mut writer = Writer {
        marks,
        outline: Outline::default(),
    };
    writer.element(document.root_element(), &Place::default(), false);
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
struct Place {
    path: String,
    depth: usize,
    /// What tells the repeated elements on the way from their siblings: a path and its value.
    identities: Vec<(String, String)>,
}

impl Place {
    fn show(&self, name: &str, field: &str, value: &str, is_marked: bool) -> Shown {
        let query = (value.len() <= LONGEST_LINKED && !value.contains('\n')).then(|| {
            let others = self.identities.iter().filter(|(path, _)| path != field);
            let others = others.map(|(path, value)| (path.as_str(), value.as_str()));
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            for (field, value) in others.chain([(field, value)]) {
                query.extend_pairs([("field", field), ("value", value)]);
            }
            query.finish()
        });
        Shown {
            name: name.to_owned(),
            value: shortened(value, LONGEST_VALUE),
            is_marked,
            query,
        }
    }
}

struct Writer {
    marks: Marks,
    outline: Outline,
}

impl Writer {
    fn element(&mut self, element: Node, outer: &Place, is_repeated: bool) {
        let most = match self.marks.lie_within(element) {
            true => 2 * MAX_LINES,
            false => MAX_LINES,
        };
        if self.outline.lines.len() >= most {
            self.outline.left_out += element.descendants().filter(Node::is_element).count();
            return;
        }
        let mut place = Place {
            path: format!("{}/{}", outer.path, element.tag_name().name()),
            depth: outer.depth + 1,
            identities: outer.identities.clone(),
        };
        if is_repeated {
            let identity = identity(element).filter(|(_, value)| value.len() <= LONGEST_LINKED);
            let absolute = |(step, value)| (format!("{}/{step}", place.path), value);
            place.identities.extend(identity.map(absolute));
        }
        self.outline.lines.push(self.line(element, &place));

        let mut counts: HashMap<&str, usize> = HashMap::new();
        let children = || element.children().filter(Node::is_element);
        for child in children() {
            *counts.entry(child.tag_name().name()).or_default() += 1;
        }
        for child in children() {
            self.element(child, &place, counts[child.tag_name().name()] > 1);
        }
    }

    fn line(&self, element: Node, place: &Place) -> Line {
        let attributes = element.attributes().map(|attribute| {
            let field = format!("{}/{}", place.path, path::attribute_step(&attribute));
            let is_marked = self.marks.has_attribute(element, &attribute);
            place.show(attribute.name(), &field, attribute.value(), is_marked)
        });
        let pieces = element.children().filter(Node::is_text);
        let text: String = pieces.filter_map(|piece| piece.text()).collect();
        let (name, text) = (Item::from(element).written_name(), text.trim_ascii());
        let is_marked = self.marks.has(element);
        Line {
            name: name.to_owned(),
            is_marked,
            attributes: attributes.collect(),
            text: (!text.is_empty()).then(|| place.show(name, &place.path, text, is_marked)),
            opens: false,
            closes: 0,
            depth: place.depth - 1,
        }
    }
}

/// Feeds name a repeated element in its first attribute, or else in its first child.
fn identity(element: Node) -> Option<(String, String)> {
    if let Some(attribute) = element.attributes().next() {
        let step = path::attribute_step(&attribute);
        return Some((step, attribute.value().to_owned()));
    }
    let child = element.first_element_child()?;
    let text = child.text()?.trim_ascii();
    (!text.is_empty()).then(|| (child.tag_name().name().to_owned(), text.to_owned()))
}
