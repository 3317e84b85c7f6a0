//! XPath's nodes. The tree's node type leaves out attributes and namespaces.

use std::borrow::Cow;

use crate::xml::{Attribute, NS_XML_URI, Node, NodeType};

/// A node of any of XPath's seven kinds. The order is document order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Item<'a> {
    /// For an attribute or a namespace, the element that has it.
    pub node: Node<'a>,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Whole,
    /// The index among the namespaces in scope, of which `xml` is the first.
    Namespace(u32),
    Attribute(u32),
}

impl<'a> From<Node<'a>> for Item<'a> {
    fn from(node: Node<'a>) -> Self {
        let part = Part::Whole;
        Self { node, part }
    }
}

impl<'a> Item<'a> {
    /// The tree's node, unless this is an attribute or a namespace.
    pub fn whole(self) -> Option<Node<'a>> {
        (self.part == Part::Whole).then_some(self.node)
    }

    #[inline]
    pub fn attribute(self) -> Option<Attribute<'a>> {
        match self.part {
            Part::Attribute(index) => Some(self.node.attribute_at(index as usize)),
            Part::Whole | Part::Namespace(_) => None,
        }
    }

    pub fn parent(self) -> Option<Node<'a>> {
        self.whole().map_or(Some(self.node), |node| node.parent())
    }

    /// XPath's string-value.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        match self.attribute() {
            Some(attribute) => Cow::Borrowed(attribute.value()),
            None if let Some(text) = self.whole().and_then(|node| node.only_text()) => text.into(),
            None => self.text_of_other(),
        }
    }

    fn text_of_other(self) -> Cow<'a, str> {
        let text = match (self.part, self.node.node_type()) {
            (Part::Namespace(index), _) => self.namespace(index).map(|(_, uri)| uri),
            (_, NodeType::Root | NodeType::Element) => return text_within(self.node),
            (_, NodeType::PI) => self.node.pi().map(|(_, value)| value),
            (_, NodeType::Text | NodeType::Comment) => self.node.text(),
        };
        Cow::Borrowed(text.unwrap_or_default())
    }

    /// How many nodes [`Self::text`] reads.
    pub fn size(self) -> usize {
        self.whole().map_or(1, |node| node.descendants().len())
    }

    pub fn local_name(self) -> &'a str {
        match self.part {
            Part::Attribute(_) => self.attribute().map_or("", |attribute| attribute.name()),
            Part::Namespace(index) => self.namespace(index).map_or("", |(prefix, _)| prefix),
            Part::Whole => self
                .node
                .pi()
                .map_or(self.node.tag_name().name(), |(target, _)| target),
        }
    }

    pub fn namespace_uri(self) -> Option<&'a str> {
        match self.part {
            Part::Whole => self.node.tag_name().namespace(),
            Part::Attribute(_) | Part::Namespace(_) => self.attribute()?.namespace(),
        }
    }

    /// The name with the prefix that the document gives it.
    pub fn written_name(self) -> &'a str {
        let written = match self.attribute() {
            Some(attribute) => Some(attribute.written_name()),
            None => self.whole().and_then(|node| node.written_name()),
        };
        written.unwrap_or_else(|| self.local_name())
    }

    fn namespace(self, index: u32) -> Option<(&'a str, &'a str)> {
        namespaces_in_scope(self.node).nth(index as usize)
    }
}

/// The prefixes and URIs of an element's namespace nodes.
pub(super) fn namespaces_in_scope<'a>(
    element: Node<'a>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let declared = element
        .namespaces()
        .map(|namespace| (namespace.prefix, namespace.uri))
        .filter(|(_, uri)| !uri.is_empty());
    std::iter::once(("xml", NS_XML_URI)).chain(declared)
}

fn text_within<'a>(node: Node<'a>) -> Cow<'a, str> {
    let mut pieces = node
        .descendants()
        .filter(Node::is_text)
        .filter_map(|text| text.text());
    let mut text = Cow::Borrowed(pieces.next().unwrap_or_default());
    for piece in pieces {
        text.to_mut().push_str(piece);
    }
    text
}
