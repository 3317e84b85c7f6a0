//! Keeps the nodes of a parsed document, so that a verbatim copy of one of its elements need not be
//! parsed again. An event is such a copy of a view's payload, inside an envelope.

use std::sync::Arc;

use crate::xml::storage::{AttributeData, NodeData, NodeId, QName, Span, Tree};
use crate::xml::tree::{Document, Node};

/// A document's nodes and attributes, without its text.
#[derive(Debug)]
pub(crate) struct DocumentNodes {
    nodes: Vec<NodeData>,
    attributes: Vec<AttributeData>,
}

impl DocumentNodes {
    pub fn of(Document(tree): &Document) -> Arc<Self> {
        Arc::new(Self {
            nodes: tree.nodes.clone(),
            attributes: tree.attributes.clone(),
        })
    }

    /// The bytes that the nodes of this document take.
    pub fn bytes_for(Document(tree): &Document) -> usize {
        size_of_val(&tree.nodes[..]) + size_of_val(&tree.attributes[..])
    }
}

/// An element whose source is in canonical form, and has no namespaces.
#[derive(Clone, Debug)]
pub(crate) struct ParsedElement {
    document_nodes: Arc<DocumentNodes>,
    id: NodeId,
}

impl ParsedElement {
    /// `document_nodes` has the nodes of the element's document, and the element is
    /// [written verbatim](crate::xml::write::is_verbatim).
    pub fn new(document_nodes: &Arc<DocumentNodes>, element: Node) -> Self {
        Self {
            document_nodes: document_nodes.clone(),
            id: element.id(),
        }
    }

    /// The bytes that these elements keep alive. It counts a document once if its elements are consecutive.
    pub fn shared_size<'a>(elements: impl Iterator<Item = &'a Self>) -> usize {
        let mut documents = Vec::from_iter(elements.map(|one| &one.document_nodes));
        documents.dedup_by(|one, other| Arc::ptr_eq(one, other));
        let size = |one: &Arc<DocumentNodes>| {
            size_of_val(&one.nodes[..]) + size_of_val(&one.attributes[..])
        };
        documents.into_iter().map(size).sum()
    }

    fn data(&self) -> &NodeData {
        &self.document_nodes.nodes[self.id.get_usize()]
    }

    /// The length of the element's source.
    pub(super) fn source_len(&self) -> usize {
        (self.data().source_end + 1 - self.data().name.start) as usize
    }

    /// Adds the element to a tree whose input has its source at `offset`, as the first child of `parent`.
    pub(super) fn append_to(&self, tree: &mut Tree, parent: NodeId, offset: usize) {
        let (DocumentNodes { nodes, attributes }, top) = (&*self.document_nodes, self.data());
        let end_of_attributes = (nodes.get(top.end.get_usize()))
            .map_or(attributes.len(), |next| next.first_attribute as usize);
        // Each shift is negative if the element moves toward the start, and so wraps around.
        let shift = |from: u32, to: usize| (to as u32).wrapping_sub(from);
        let text_shift = shift(top.name.start - 1, offset);
        let node_shift = shift(self.id.0, tree.nodes.len());
        let attribute_shift = shift(top.first_attribute, tree.attributes.len());
        let span = |span: Span| Span {
            start: span.start.wrapping_add(text_shift),
            end: span.end.wrapping_add(text_shift),
        };
        let name = |name: QName| QName {
            start: name.start.wrapping_add(text_shift),
            local: span(name.local),
        };
        let id = |id: NodeId| NodeId(id.0.wrapping_add(node_shift));

        let own = &attributes[top.first_attribute as usize..end_of_attributes];
        tree.attributes.extend(own.iter().map(|one| AttributeData {
            name: name(one.name),
            value: span(one.value),
            source_end: one.source_end.wrapping_add(text_shift),
            ..*one
        }));
        let own = &nodes[self.id.get_usize()..top.end.get_usize()];
        tree.nodes.extend(own.iter().map(|one| NodeData {
            parent: id(one.parent),
            previous_sibling: match one.previous_sibling > self.id {
                true => id(one.previous_sibling),
                false => NodeId::default(),
            },
            end: id(one.end),
            first_attribute: one.first_attribute.wrapping_add(attribute_shift),
            name: name(one.name),
            source_end: one.source_end.wrapping_add(text_shift),
            ..*one
        }));
        tree.nodes[id(self.id).get_usize()].parent = parent;
    }
}
