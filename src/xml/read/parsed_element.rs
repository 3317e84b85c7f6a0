//! Keeps the nodes of a parsed document, so that a verbatim copy of one of its elements need not be
//! parsed again. An event is such a copy of a view's payload, inside an envelope.

use std::sync::Arc;

use crate::xml::storage::{AttributeData, NodeData, NodeId, QName, Span, Tree};
use crate::xml::tree::{Document, Node};

/// A document's nodes and attributes, without its text.
#[derive(Debug)]
pub(crate) struct Structure {
    nodes: Vec<NodeData>,
    attributes: Vec<AttributeData>,
}

impl Structure {
    pub fn of(Document(tree): &Document) -> Arc<Self> {
        Arc::new(Self {
            nodes: tree.nodes.clone(),
            attributes: tree.attributes.clone(),
        })
    }

    /// The bytes that the structure of this document takes.
    pub fn size_for(Document(tree): &Document) -> usize {
        size_of_val(&tree.nodes[..]) + size_of_val(&tree.attributes[..])
    }
}

/// An element whose source has no namespaces, references or other markup than elements and text.
#[derive(Clone, Debug)]
pub(crate) struct ParsedElement {
    structure: Arc<Structure>,
    id: NodeId,
}

impl ParsedElement {
    /// `structure` is that of the element's document, and the element is
    /// [written verbatim](crate::xml::write::is_verbatim).
    pub fn new(structure: &Arc<Structure>, element: Node) -> Self {
        Self {
            structure: structure.clone(),
            id: element.id(),
        }
    }

    /// The bytes that the structures of these elements take. Those of one document must be adjacent.
    pub fn shared_size<'a>(elements: impl Iterator<Item = &'a Self>) -> usize {
        let mut structures = Vec::from_iter(elements.map(|one| &one.structure));
        structures.dedup_by(|one, other| Arc::ptr_eq(one, other));
        let size =
            |one: &Arc<Structure>| size_of_val(&one.nodes[..]) + size_of_val(&one.attributes[..]);
        structures.into_iter().map(size).sum()
    }

    fn data(&self) -> &NodeData {
        &self.structure.nodes[self.id.get_usize()]
    }

    /// The length of the element's source.
    pub(super) fn len(&self) -> usize {
        (self.data().source_end + 1 - self.data().name.start) as usize
    }

    /// Adds the element to a tree whose input has its source at `offset`, as the first child of `parent`.
    pub(super) fn append_to(&self, tree: &mut Tree, parent: NodeId, offset: usize) {
        let (Structure { nodes, attributes }, top) = (&*self.structure, self.data());
        let end_of_attributes = (nodes.get(top.end.get_usize()))
            .map_or(attributes.len(), |next| next.first_attribute as usize);
        // Each distance is negative if the element moves toward the start, and so wraps around.
        let distance = |from: u32, to: usize| (to as u32).wrapping_sub(from);
        let in_text = distance(top.name.start - 1, offset);
        let in_nodes = distance(self.id.0, tree.nodes.len());
        let in_attributes = distance(top.first_attribute, tree.attributes.len());
        let span = |span: Span| Span {
            start: span.start.wrapping_add(in_text),
            end: span.end.wrapping_add(in_text),
        };
        let name = |name: QName| QName {
            start: name.start.wrapping_add(in_text),
            local: span(name.local),
        };
        let id = |id: NodeId| NodeId(id.0.wrapping_add(in_nodes));

        let own = &attributes[top.first_attribute as usize..end_of_attributes];
        tree.attributes.extend(own.iter().map(|one| AttributeData {
            name: name(one.name),
            value: span(one.value),
            source_end: one.source_end.wrapping_add(in_text),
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
            first_attribute: one.first_attribute.wrapping_add(in_attributes),
            name: name(one.name),
            source_end: one.source_end.wrapping_add(in_text),
            ..*one
        }));
        tree.nodes[id(self.id).get_usize()].parent = parent;
    }
}
