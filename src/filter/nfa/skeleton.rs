//! Reduces an event to what the NFA reads, in one pass over its tree.

use std::hash::{Hash, Hasher};

use super::names::{NodeKind, NodeName, SymbolTable};
use crate::filter::collections::{SlabId, WordId};
use crate::xml::{Document, NodeId, NodeType};
use crate::xpath::Part;

/// A node's index in a [`Skeleton`]. The root is 0, and the order is document order.
pub(crate) type NodeIndex = u32;

/// Identifies a node in the event's parsed tree.
pub(crate) type NodeKey = (NodeId, Part);

/// A node as the NFA sees it. The list of these is the event's *shape*.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShapeNode {
    /// Attributes count as children.
    pub parent: NodeIndex,
    pub name: NodeName<WordId>,
}

/// One number hashes much faster than the fields one by one.
impl Hash for ShapeNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let NodeName { kind, uri, local } = self.name;
        let [uri, local] = [uri, local].map(|word| word.map_or(0, |word| word.index() + 1));
        let parts = [self.parent as usize, kind as usize, uri, local];
        state.write_u128(
            parts
                .into_iter()
                .fold(0, |all, part| all << 32 | part as u128),
        );
    }
}

/// An event without its values: every element, and the attributes and texts that some path names.
#[derive(Default)]
pub(crate) struct Skeleton {
    /// Indexed by [`NodeIndex`].
    pub shape: Vec<ShapeNode>,
    /// Indexed by [`NodeIndex`].
    pub nodes: Vec<NodeKey>,
    /// Indexed by the node's ID in the parsed tree.
    node_indexes: Vec<NodeIndex>,
}

/// Looks up namespace URIs and remembers the last, since adjacent nodes usually share it.
struct Uris<'a> {
    names: &'a SymbolTable,
    absent: Option<WordId>,
    last: (&'a str, Option<WordId>),
}

impl<'a> Uris<'a> {
    fn new(names: &'a SymbolTable) -> Self {
        let absent = names.find_uri("");
        Self {
            names,
            absent,
            last: ("", absent),
        }
    }

    #[inline(always)]
    fn find(&mut self, uri: Option<&'a str>) -> Option<WordId> {
        let Some(uri) = uri else { return self.absent };
        if !std::ptr::eq(uri, self.last.0) {
            self.last = (uri, self.names.find_uri(uri));
        }
        self.last.1
    }
}

impl Skeleton {
    pub fn read(&mut self, document: &Document, names: &SymbolTable) {
        let Self {
            shape,
            nodes,
            node_indexes,
        } = self;
        shape.clear();
        nodes.clear();
        node_indexes.clear();
        node_indexes.resize(document.descendants().len(), 0);
        let mut add = |node, parent, name| {
            nodes.push(node);
            shape.push(ShapeNode { parent, name });
            shape.len() as NodeIndex - 1
        };
        let nameless = |kind| NodeName {
            kind,
            uri: None,
            local: None,
        };
        add(
            (document.root().id(), Part::Whole),
            0,
            nameless(NodeKind::Element),
        );

        let [elements, attributes, texts] =
            [NodeKind::Element, NodeKind::Attribute, NodeKind::Text].map(|kind| names.locals(kind));
        let (wants_texts, wants_attributes) = (!texts.is_empty(), !attributes.is_empty());
        let mut uris = Uris::new(names);
        for node in document.descendants() {
            let name = match node.node_type() {
                NodeType::Element => NodeName {
                    kind: NodeKind::Element,
                    uri: uris.find(node.tag_name().namespace()),
                    local: elements.find(node.tag_name().name()),
                },
                NodeType::Text if wants_texts => nameless(NodeKind::Text),
                _ => continue,
            };
            let parent = node
                .parent()
                .map_or(0, |parent| node_indexes[parent.id().get_usize()]);
            let node_index = add((node.id(), Part::Whole), parent, name);
            node_indexes[node.id().get_usize()] = node_index;
            if !wants_attributes {
                continue;
            }
            for (index, attribute) in node.attributes().enumerate() {
                let local = attributes.find(attribute.name());
                if local.is_some() || attributes.has_wildcards() {
                    let (kind, uri) = (NodeKind::Attribute, uris.find(attribute.namespace()));
                    let node = (node.id(), Part::Attribute(index as u32));
                    add(node, node_index, NodeName { kind, uri, local });
                }
            }
        }
    }
}
