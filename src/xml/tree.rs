//! A parsed document, and the handles with which to walk it.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::iter::successors;
use std::ops::Range;
use std::{fmt, ptr};

use super::storage::{AttributeData, NodeData, NodeId, NodeType, Tree};

#[derive(Debug)]
pub(crate) struct Document<'a>(pub(super) Tree<'a>);

impl<'a> Document<'a> {
    pub fn input_text(&self) -> &'a str {
        self.0.input
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> Node<'_> {
        Node { document: self, id }
    }

    /// The parent of the root element.
    #[inline]
    pub fn root(&self) -> Node<'_> {
        self.node(NodeId::default())
    }

    pub fn root_element(&self) -> Node<'_> {
        self.root().first_element_child().unwrap_or(self.root())
    }

    /// All nodes in document order, from the root on.
    #[inline]
    pub fn descendants(&self) -> impl Items<Node<'_>> {
        self.root().descendants()
    }

    #[inline]
    fn nodes(&self, ids: Range<NodeId>) -> impl Items<Node<'_>> {
        (ids.start.0..ids.end.0).map(|id| self.node(NodeId(id)))
    }
}

/// An iterator that knows its length, and runs both ways.
pub(crate) trait Items<T>:
    DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone
{
}

impl<T, I: DoubleEndedIterator<Item = T> + ExactSizeIterator + Clone> Items<T> for I {}

/// Any node but an attribute or a namespace. Nodes compare in document order.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    id: NodeId,
}

/// An element's name, with its prefix resolved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ExpandedName<'a> {
    namespace: Option<&'a str>,
    name: &'a str,
}

impl<'a> ExpandedName<'a> {
    pub fn namespace(self) -> Option<&'a str> {
        self.namespace
    }

    pub fn name(self) -> &'a str {
        self.name
    }
}

/// A prefix with its URI. The default namespace has the empty prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Namespace<'a> {
    pub prefix: &'a str,
    pub uri: &'a str,
}

impl<'a> Node<'a> {
    #[inline]
    fn data(&self) -> &'a NodeData {
        &self.document.0.nodes[self.id.get_usize()]
    }

    #[inline]
    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn document(&self) -> &'a Document<'a> {
        self.document
    }

    #[inline]
    pub fn node_type(&self) -> NodeType {
        self.data().node_type
    }

    pub fn is_root(&self) -> bool {
        self.id == NodeId::default()
    }

    #[inline]
    pub fn is_element(&self) -> bool {
        self.node_type() == NodeType::Element
    }

    #[inline]
    pub fn is_text(&self) -> bool {
        self.node_type() == NodeType::Text
    }

    pub fn is_comment(&self) -> bool {
        self.node_type() == NodeType::Comment
    }

    /// It is empty for a node that is not an element.
    #[inline]
    pub fn tag_name(&self) -> ExpandedName<'a> {
        let (tree, data) = (&self.document.0, self.data());
        match data.node_type {
            NodeType::Element => ExpandedName {
                namespace: tree.uri(data.namespace),
                name: tree.text(data.name.local),
            },
            _ => ExpandedName::default(),
        }
    }

    /// An element's namespace.
    #[inline(always)]
    pub fn namespace(&self) -> Option<&'a str> {
        self.document.0.uri(self.data().namespace)
    }

    /// An element's local name. Bytes need no check for the boundaries of characters.
    #[inline(always)]
    pub fn name_bytes(&self) -> &'a [u8] {
        self.document.0.bytes(self.data().name.local)
    }

    /// An element's name with the prefix that the document gives it.
    pub fn written_name(&self) -> Option<&'a str> {
        let name = self.data().name.written();
        self.is_element().then(|| self.document.0.text(name))
    }

    /// An element's source, from its start tag to its end tag. Other nodes give the whole input.
    /// It is a range of the input only in a document that was parsed whole, and not by `parse_envelope`.
    pub fn range(&self) -> Range<usize> {
        let data = self.data();
        match data.node_type {
            NodeType::Element => data.name.start as usize - 1..data.source_end as usize,
            _ => 0..self.document.0.input.len(),
        }
    }

    /// An element's source, if writing the element would give the same text.
    pub(super) fn canonical_source(&self) -> Option<&'a str> {
        (self.data().is_canonical).then(|| &self.document.0.input[self.range()])
    }

    /// The content of a text or a comment; for an element, that of the text that it starts with.
    #[inline]
    pub fn text(&self) -> Option<&'a str> {
        let holder = match self.node_type() {
            NodeType::Text | NodeType::Comment => *self,
            _ => self.first_child().filter(Node::is_text)?,
        };
        Some(self.document.0.text(holder.data().name.local))
    }

    /// The content of an element that has one text and nothing else.
    #[inline(always)]
    pub fn only_text(&self) -> Option<&'a str> {
        let tree = &self.document.0;
        match &tree.nodes[self.id.get_usize()..self.data().end.get_usize()] {
            [_, child] if child.node_type == NodeType::Text => Some(tree.text(child.name.local)),
            _ => None,
        }
    }

    /// A processing instruction's target and value.
    pub fn pi(&self) -> Option<(&'a str, &'a str)> {
        (self.node_type() == NodeType::PI).then(|| {
            let name = self.data().name;
            let (target, value) = (self.document.0.text(name.written()))
                .split_at((name.local.start - name.start) as usize);
            (target, value.trim_ascii_start())
        })
    }

    #[inline]
    fn attribute_data(&self) -> &'a [AttributeData] {
        let tree = &self.document.0;
        let next = tree.nodes.get(self.id.get_usize() + 1);
        let end = next.map_or(tree.attributes.len(), |next| next.first_attribute as usize);
        &tree.attributes[self.data().first_attribute as usize..end]
    }

    /// Namespace declarations are not among them.
    #[inline]
    pub fn attributes(&self) -> impl Items<Attribute<'a>> + use<'a> {
        let tree = &self.document.0;
        (self.attribute_data().iter()).map(move |data| Attribute { tree, data })
    }

    /// `index` must be less than the number of attributes.
    #[inline]
    pub fn attribute_at(&self, index: usize) -> Attribute<'a> {
        let tree = &self.document.0;
        let data = &tree.attributes[self.data().first_attribute as usize + index];
        Attribute { tree, data }
    }

    /// Finds an attribute by its name as written, such as `Key` or `xml:lang`.
    pub fn attribute_node(&self, name: &str) -> Option<Attribute<'a>> {
        self.attributes().find(|one| one.written_name() == name)
    }

    pub fn attribute(&self, name: &str) -> Option<&'a str> {
        self.attribute_node(name).map(|found| found.value())
    }

    /// The namespaces in scope, the element's own first. `xmlns=""` is one with an empty URI.
    pub fn namespaces(&self) -> impl Items<Namespace<'a>> + use<'a> {
        let tree = &self.document.0;
        (tree.namespaces_of(self.data()).iter()).map(|data| Namespace {
            prefix: tree.text(data.prefix),
            uri: tree.text(data.uri),
        })
    }

    /// The namespaces that the element's own start tag declares.
    pub fn declared_namespaces(&self) -> impl Iterator<Item = Namespace<'a>> + use<'a> {
        let in_scope = self.document.0.namespaces_of(self.data()).iter();
        let own = in_scope.take_while(|data| data.declared_by == self.id);
        self.namespaces().take(own.count())
    }

    #[inline]
    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| self.document.node(self.data().parent))
    }

    pub fn parent_element(&self) -> Option<Self> {
        self.parent().filter(Node::is_element)
    }

    #[inline]
    pub fn first_child(&self) -> Option<Self> {
        self.descendants().nth(1)
    }

    pub fn first_element_child(&self) -> Option<Self> {
        self.children().find(Node::is_element)
    }

    #[inline]
    pub fn next_sibling(&self) -> Option<Self> {
        let next = self.data().end;
        (next < self.parent()?.data().end).then(|| self.document.node(next))
    }

    pub fn prev_sibling(&self) -> Option<Self> {
        Some(self.document.node(self.data().previous_sibling)).filter(|node| !node.is_root())
    }

    pub fn next_sibling_element(&self) -> Option<Self> {
        self.next_siblings().skip(1).find(Node::is_element)
    }

    pub fn prev_sibling_element(&self) -> Option<Self> {
        self.prev_siblings().skip(1).find(Node::is_element)
    }

    #[inline]
    pub fn children(&self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        successors(self.first_child(), Node::next_sibling)
    }

    /// This node, and then its ancestors.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        successors(Some(*self), Node::parent)
    }

    /// This node, and then the siblings after it.
    pub fn next_siblings(&self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        successors(Some(*self), Node::next_sibling)
    }

    /// This node, and then the siblings before it, nearest first.
    pub fn prev_siblings(&self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        successors(Some(*self), Node::prev_sibling)
    }

    /// This node, and then its descendants.
    #[inline]
    pub fn descendants(&self) -> impl Items<Self> + use<'a> {
        self.document.nodes(self.id..self.data().end)
    }

    /// Whether elements nest `limit` deep or more in this subtree.
    pub fn has_depth(&self, limit: usize) -> bool {
        let mut open = Vec::new();
        self.descendants().len() >= limit
            && self.descendants().filter(Node::is_element).any(|element| {
                while open.pop_if(|id| *id != element.data().parent).is_some() {}
                open.push(element.id);
                open.len() >= limit
            })
    }

    /// The nodes after this node's last descendant.
    pub fn following(&self) -> impl Items<Self> + use<'a> {
        (self.document).nodes(self.data().end..self.document.root().data().end)
    }

    #[inline]
    fn position(&self) -> (NodeId, *const ()) {
        (self.id, ptr::from_ref(self.document).cast())
    }
}

impl PartialEq for Node<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.position() == other.position()
    }
}

impl Eq for Node<'_> {}

impl PartialOrd for Node<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The nodes of one document stay together.
impl Ord for Node<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let ((id, document), (other_id, other_document)) = (self.position(), other.position());
        (document, id).cmp(&(other_document, other_id))
    }
}

impl Hash for Node<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.position().hash(state)
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let content = self.written_name().or(self.text()).unwrap_or_default();
        write!(f, "{:?} {} {content:?}", self.node_type(), self.id.0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Attribute<'a> {
    tree: &'a Tree<'a>,
    data: &'a AttributeData,
}

impl<'a> Attribute<'a> {
    /// The local name.
    #[inline]
    pub fn name(&self) -> &'a str {
        self.tree.text(self.data.name.local)
    }

    #[inline(always)]
    pub fn name_bytes(&self) -> &'a [u8] {
        self.tree.bytes(self.data.name.local)
    }

    pub fn written_name(&self) -> &'a str {
        self.tree.text(self.data.name.written())
    }

    #[inline]
    pub fn namespace(&self) -> Option<&'a str> {
        self.tree.uri(self.data.namespace)
    }

    #[inline]
    pub fn value(&self) -> &'a str {
        self.tree.text(self.data.value)
    }

    /// The attribute's source, from its name to its closing quote.
    pub fn range(&self) -> Range<usize> {
        self.data.name.start as usize..self.data.source_end as usize
    }
}
