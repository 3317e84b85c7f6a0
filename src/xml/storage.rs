//! How a parsed document is stored: three flat arrays, whose names and values are ranges of the
//! input. Nodes are in document order, so a subtree is a range of IDs.

use std::ops::Range;

pub(crate) const NS_XML_URI: &str = "http://www.w3.org/XML/1998/namespace";

/// A node's position in document order. The root is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub(super) u32);

impl NodeId {
    #[inline]
    pub fn get_usize(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NodeType {
    #[default]
    Root,
    Element,
    Text,
    Comment,
    /// A processing instruction.
    PI,
}

/// A range of the input. Offsets past the input's end continue in [`Tree::decoded`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The parser has checked that the input with all its expansions has 32-bit offsets.
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A name as written: `m:a` has its local part at `a`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct QName {
    pub start: u32,
    pub local: Span,
}

impl QName {
    #[inline]
    pub fn has_prefix(self) -> bool {
        self.start + 1 < self.local.start
    }

    #[inline]
    pub fn written(self) -> Span {
        Span {
            start: self.start,
            ..self.local
        }
    }

    /// Without the colon. It is empty if there is none.
    pub fn prefix(self) -> Span {
        Span {
            start: self.start,
            end: self.local.start.saturating_sub(1).max(self.start),
        }
    }
}

/// The namespace of a name that is in none.
pub(super) const NO_NAMESPACE: u32 = u32::MAX;
/// The namespace of the prefix `xml`, which needs no declaration.
pub(super) const XML_NAMESPACE: u32 = u32::MAX - 1;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct NodeData {
    pub node_type: NodeType,
    /// The element is written in the input exactly as [`super::write`] would write it.
    pub is_canonical: bool,
    pub namespace_count: u16,
    /// The namespaces in scope are this one and the following ones.
    pub first_namespace: u32,
    pub parent: NodeId,
    /// The root if there is none.
    pub previous_sibling: NodeId,
    /// The ID after the last descendant.
    pub end: NodeId,
    /// The attributes reach up to the first of the next node.
    pub first_attribute: u32,
    /// An index into [`Tree::namespaces`], or one of the two constants.
    pub namespace: u32,
    /// An element's name. Other nodes have their content in `name.local`, and a processing
    /// instruction has its target before that.
    pub name: QName,
    /// The offset after an element's end tag.
    pub source_end: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct AttributeData {
    pub name: QName,
    pub namespace: u32,
    pub value: Span,
    /// The offset after the closing quote.
    pub source_end: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NamespaceData {
    pub prefix: Span,
    pub uri: Span,
    pub declared_by: NodeId,
}

#[derive(Debug, Default)]
pub(super) struct Tree<'a> {
    pub input: &'a str,
    /// The values that differ from their source, because of a reference, CDATA or a line end. Also the
    /// text of an element that was added from another tree.
    pub decoded: String,
    pub nodes: Vec<NodeData>,
    pub attributes: Vec<AttributeData>,
    pub namespaces: Vec<NamespaceData>,
}

impl Tree<'_> {
    #[inline]
    pub fn text(&self, span: Span) -> &str {
        let Range { start, end } = span.range();
        match self.input.get(start..end) {
            Some(text) => text,
            None => &self.decoded[start - self.input.len()..end - self.input.len()],
        }
    }

    #[inline(always)]
    pub fn bytes(&self, span: Span) -> &[u8] {
        (self.input.as_bytes().get(span.range())).unwrap_or_else(|| self.decoded_bytes(span))
    }

    #[inline(never)]
    fn decoded_bytes(&self, span: Span) -> &[u8] {
        self.text(span).as_bytes()
    }

    #[inline(always)]
    pub fn uri(&self, namespace: u32) -> Option<&str> {
        match self.namespaces.get(namespace as usize) {
            Some(declared) => Some(self.text(declared.uri)),
            None => (namespace == XML_NAMESPACE).then_some(NS_XML_URI),
        }
    }

    pub fn namespaces_of(&self, node: &NodeData) -> &[NamespaceData] {
        &self.namespaces[node.first_namespace as usize..][..node.namespace_count.into()]
    }
}
