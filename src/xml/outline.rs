//! A document's nodes and names without its values, for recognizing another of the same form.

use std::iter::zip;

use super::storage::{NodeId, NodeType, Span, Tree};
use super::tree::Document;

const HEAD_BYTES: usize = size_of::<u128>();

/// Two documents with the same outline have the same nodes under the same IDs.
#[derive(Default)]
pub(crate) struct Outline {
    nodes: Vec<OutlineNode>,
    attributes: Vec<Name>,
    uris: Vec<Box<str>>,
}

struct OutlineNode {
    node_type: NodeType,
    parent: NodeId,
    first_attribute: u32,
    /// Only an element's.
    name: Option<Name>,
}

struct Name {
    namespace: u32,
    local: Box<[u8]>,
    /// The first bytes of `local`, and the bits that they take. Comparing these needs no loop.
    head: u128,
    mask: u128,
}

impl Name {
    fn of(tree: &Tree, namespace: u32, local: Span) -> Self {
        let local = tree.bytes(local);
        let (mut head, mut mask, length) = (
            [0; HEAD_BYTES],
            [0; HEAD_BYTES],
            local.len().min(HEAD_BYTES),
        );
        head[..length].copy_from_slice(&local[..length]);
        mask[..length].fill(u8::MAX);
        Self {
            namespace,
            local: local.into(),
            head: u128::from_ne_bytes(head),
            mask: u128::from_ne_bytes(mask),
        }
    }

    #[inline(always)]
    fn matches(&self, tree: &Tree, namespace: u32, local: Span) -> bool {
        let (start, length) = (local.start as usize, (local.end - local.start) as usize);
        (self.namespace, self.local.len()) == (namespace, length)
            && match tree.input.as_bytes().get(start..start + HEAD_BYTES) {
                Some(head)
                    if length <= HEAD_BYTES
                        && let Ok(head) = head.try_into() =>
                {
                    u128::from_ne_bytes(head) & self.mask == self.head
                }
                _ => *self.local == *tree.bytes(local),
            }
    }
}

impl Outline {
    pub fn of(Document(tree): &Document) -> Self {
        let nodes = tree.nodes.iter().map(|node| OutlineNode {
            node_type: node.node_type,
            parent: node.parent,
            first_attribute: node.first_attribute,
            name: (node.node_type == NodeType::Element)
                .then(|| Name::of(tree, node.namespace, node.name.local)),
        });
        let attributes =
            (tree.attributes.iter()).map(|one| Name::of(tree, one.namespace, one.name.local));
        Self {
            nodes: nodes.collect(),
            attributes: attributes.collect(),
            uris: Vec::from_iter(tree.namespaces.iter().map(|one| tree.text(one.uri).into())),
        }
    }

    /// The numbers of nodes and attributes, which tell most of a source's outlines apart.
    pub fn counts(Document(tree): &Document) -> (usize, usize) {
        (tree.nodes.len(), tree.attributes.len())
    }

    pub fn fits(&self, document @ Document(tree): &Document) -> bool {
        Self::counts(document) == (self.nodes.len(), self.attributes.len())
            && zip(&self.nodes, &tree.nodes).all(|(own, node)| {
                (own.node_type, own.parent, own.first_attribute)
                    == (node.node_type, node.parent, node.first_attribute)
                    && (own.name.as_ref())
                        .is_none_or(|name| name.matches(tree, node.namespace, node.name.local))
            })
            && zip(&self.attributes, &tree.attributes)
                .all(|(name, one)| name.matches(tree, one.namespace, one.name.local))
            && (self.uris.iter().map(|uri| &**uri))
                .eq(tree.namespaces.iter().map(|one| tree.text(one.uri)))
    }
}
