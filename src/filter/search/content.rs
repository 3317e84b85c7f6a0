//! Reads an event's values, either from its parsed tree or through a markup template.

use std::borrow::Cow;

use crate::filter::nfa::NodeKey;
use crate::xml::Document;
use crate::xml::read::TemplateMatch;
use crate::xpath::{Item, Part};

pub(crate) trait EventContent {
    /// XPath's string-value.
    fn text(&self, node: NodeKey) -> Cow<'_, str>;
    /// The node in the parsed tree, which the evaluator needs. A template match is parsed on first
    /// use.
    fn item(&self, node: NodeKey) -> Option<Item<'_>>;
}

impl EventContent for Document<'_> {
    fn text(&self, node: NodeKey) -> Cow<'_, str> {
        self.item(node).map(Item::text).unwrap_or_default()
    }

    #[inline]
    fn item(&self, (id, part): NodeKey) -> Option<Item<'_>> {
        let node = self.get_node(id)?;
        Some(Item { node, part })
    }
}

impl EventContent for TemplateMatch<'_> {
    fn text(&self, (id, part): NodeKey) -> Cow<'_, str> {
        match part {
            Part::Attribute(index) => self.attribute(id, index as usize).into(),
            _ => self.text_within(id),
        }
    }

    fn item(&self, node: NodeKey) -> Option<Item<'_>> {
        self.document().ok()?.item(node)
    }
}
