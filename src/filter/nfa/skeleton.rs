//! Reduces an event to what the NFA reads, in one pass over its tree.

use super::names::{NodeKind, NodeName, SymbolTable};
use crate::filter::collections::{SlabId, WordId};
use crate::xml::{Document, NodeId, NodeType};
use crate::xpath::Part;

/// A node's index in a [`Skeleton`]. The root is 0, and the order is document order.
pub(crate) type NodeIndex = u32;

/// Identifies a node in the event's parsed tree.
pub(crate) type NodeKey = (NodeId, Part);

/// A node as the NFA sees it. The list of these is the event's *shape*. Its fields are packed into
/// two words, as each event's shape is hashed and compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShapeNode([u64; 2]);

impl ShapeNode {
    #[inline(always)]
    fn new(parent: NodeIndex, NodeName { kind, uri, local }: NodeName<WordId>) -> Self {
        let [uri, local] = [uri, local].map(|word| word.map_or(0, |word| word.index() as u64 + 1));
        Self([(kind as u64) << 32 | u64::from(parent), uri << 32 | local])
    }

    /// Attributes count as children.
    #[inline(always)]
    pub fn parent(self) -> NodeIndex {
        self.0[0] as NodeIndex
    }

    #[inline(always)]
    pub fn name(self) -> NodeName<WordId> {
        let word = |bits: u64| {
            (bits as u32)
                .checked_sub(1)
                .map(|index| WordId::new(index as usize))
        };
        NodeName {
            kind: NodeKind::ALL[(self.0[0] >> 32) as usize],
            uri: word(self.0[1] >> 32),
            local: word(self.0[1]),
        }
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

/// A hash in which the nodes don't wait for each other's multiplication. A collision only costs a run of the NFA.
pub(crate) fn hash_of(shape: &[ShapeNode]) -> u64 {
    const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

    shape.iter().fold(0, |hash: u64, ShapeNode([place, name])| {
        hash.rotate_left(7)
            .wrapping_add((place.rotate_left(16) ^ name).wrapping_mul(MULTIPLIER))
    })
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
            shape.push(ShapeNode::new(parent, name));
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

        let [elements, attributes, texts] = NodeKind::ALL.map(|kind| names.locals(kind));
        let (wants_texts, wants_attributes) = (!texts.is_empty(), !attributes.is_empty());
        let mut uris = Uris::new(names);
        for node in document.descendants() {
            let name = match node.node_type() {
                NodeType::Element => NodeName {
                    kind: NodeKind::Element,
                    uri: uris.find(node.namespace()),
                    local: elements.find(node.name_bytes()),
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
                let local = attributes.find(attribute.name_bytes());
                if local.is_some() || attributes.has_wildcards() {
                    let (kind, uri) = (NodeKind::Attribute, uris.find(attribute.namespace()));
                    let node = (node.id(), Part::Attribute(index as u32));
                    add(node, node_index, NodeName { kind, uri, local });
                }
            }
        }
    }
}
