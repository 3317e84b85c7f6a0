//! Adds what the parser finds to a tree: it links the nodes, joins adjacent texts, resolves
//! prefixes, and enforces the limits on nodes and attributes.

use std::collections::HashSet;

use super::error::{Error, Result};
use super::parsed_element::ParsedElement;
use crate::model::Limits;
use crate::xml::storage::{
    AttributeData, NO_NAMESPACE, NS_XML_URI, NamespaceData, NodeData, NodeId, NodeType, QName,
    Span, Tree, XML_NAMESPACE,
};

const NS_XMLNS_URI: &str = "http://www.w3.org/2000/xmlns/";
/// A prefix is found by a linear search among the namespaces in scope.
const MAX_NAMESPACES: usize = 256;
/// A namespace's URI is hashed or compared wherever its prefix is used, so an unbounded one would
/// make the time quadratic.
const MAX_NAMESPACE_BYTES: usize = 2048;
/// Up to this many attributes are checked for a duplicate pair by pair.
const FEW_ATTRIBUTES: usize = 16;
/// Typical XML has a node, and an attribute, in about this many bytes.
const BYTES_PER_NODE: usize = 16;
const MAX_INITIAL_NODES: usize = 1 << 16;

/// The element whose content is being read.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub element: NodeId,
    first_namespace: u32,
    namespace_count: u16,
    default_namespace: u32,
}

pub(super) struct TreeBuilder<'a, 'l> {
    pub tree: Tree<'a>,
    pub limits: &'l Limits,
    pub scope: Scope,
    /// The last child of the open element, or the root if it has none yet.
    last_child: NodeId,
}

impl<'a, 'l> TreeBuilder<'a, 'l> {
    pub fn new(input: &'a str, limits: &'l Limits) -> Self {
        let capacity = (input.len() / BYTES_PER_NODE + 4).min(MAX_INITIAL_NODES);
        let mut tree = Tree {
            input,
            nodes: Vec::with_capacity(capacity),
            attributes: Vec::with_capacity(capacity),
            ..Tree::default()
        };
        tree.nodes.push(NodeData::default());
        let scope = Scope {
            element: NodeId::default(),
            first_namespace: 0,
            namespace_count: 0,
            default_namespace: NO_NAMESPACE,
        };
        Self {
            tree,
            limits,
            scope,
            last_child: NodeId::default(),
        }
    }

    pub fn finish(mut self) -> Tree<'a> {
        self.tree.nodes[0].end = self.next_id();
        self.tree
    }

    #[cold]
    pub fn error_at(&self, offset: u32, cause: impl Into<String>) -> Box<Error> {
        let before = self.tree.input.get(..offset as usize);
        Error::after(before.unwrap_or(self.tree.input), cause).into()
    }

    #[inline(always)]
    fn next_id(&self) -> NodeId {
        NodeId(self.tree.nodes.len() as u32)
    }

    /// Fails if the tree is past the limit. `offset` is where the parser stands.
    #[inline(always)]
    pub fn check_size(&self, offset: usize) -> Result<()> {
        let (tree, max) = (&self.tree, self.limits.xml_nodes);
        if tree.nodes.len() + tree.attributes.len() + tree.namespaces.len() > max {
            let cause = format!("the XML has more than {max} nodes (limits.xml_nodes)");
            return Err(self.error_at(offset as u32, cause));
        }
        Ok(())
    }

    /// Adds a text, a comment or a processing instruction.
    #[inline(always)]
    pub fn add_leaf(&mut self, node_type: NodeType, name: QName) {
        let id = self.next_id();
        self.tree.nodes.push(NodeData {
            node_type,
            parent: self.scope.element,
            previous_sibling: self.last_child,
            end: NodeId(id.0 + 1),
            first_attribute: self.tree.attributes.len() as u32,
            name,
            ..NodeData::default()
        });
        self.last_child = id;
    }

    /// Adds the open element's first child, whose copy is at `offset`.
    pub fn add_parsed(&mut self, element: &ParsedElement, offset: usize) {
        self.last_child = self.next_id();
        element.append_to(&mut self.tree, self.scope.element, offset);
    }

    /// Adds a range of the input to the text that is being read.
    #[inline(always)]
    pub fn add_text(&mut self, local: Span) {
        match self.is_in_text() {
            true => self.add_decoded_text(&self.tree.input[local.range()]),
            false => self.add_leaf(NodeType::Text, QName { start: 0, local }),
        }
    }

    #[inline(always)]
    fn is_in_text(&self) -> bool {
        self.tree.nodes[self.last_child.get_usize()].node_type == NodeType::Text
    }

    /// Adds to the text that is being read, which moves to [`Tree::decoded`] for that.
    #[inline(never)]
    pub fn add_decoded_text(&mut self, piece: &str) {
        if !self.is_in_text() {
            self.add_leaf(NodeType::Text, QName::default());
        }
        let Tree {
            input,
            decoded,
            nodes,
            ..
        } = &mut self.tree;
        let text = &mut nodes[self.last_child.get_usize()].name.local;
        if let Some(so_far) = input.get(text.range()) {
            text.start = (input.len() + decoded.len()) as u32;
            decoded.push_str(so_far);
        }
        decoded.push_str(piece);
        text.end = (input.len() + decoded.len()) as u32;
    }

    /// Adds an element with the attributes from `first_attribute` on, and makes it the scope.
    /// `has_prefixes` is set if an attribute has a prefix or is called `xmlns`.
    #[inline(always)]
    pub fn open(&mut self, name: QName, first_attribute: usize, has_prefixes: bool) -> Result<()> {
        let parent = self.scope.element;
        self.scope.element = self.next_id();
        if has_prefixes {
            self.resolve_attributes(first_attribute)?;
        }
        if self.tree.attributes.len() > first_attribute + 1 {
            self.check_duplicates(first_attribute)?;
        }
        let namespace = match name.has_prefix() {
            true => self.namespace_of(name)?,
            false => self.scope.default_namespace,
        };
        self.tree.nodes.push(NodeData {
            node_type: NodeType::Element,
            first_namespace: self.scope.first_namespace,
            namespace_count: self.scope.namespace_count,
            parent,
            previous_sibling: std::mem::take(&mut self.last_child),
            first_attribute: first_attribute as u32,
            namespace,
            name,
            ..NodeData::default()
        });
        Ok(())
    }

    #[inline(always)]
    pub fn is_open_element_empty(&self) -> bool {
        self.last_child == NodeId::default()
    }

    #[inline(always)]
    pub fn close(&mut self, outer: Scope, source_end: usize, is_canonical: bool) {
        self.last_child = std::mem::replace(&mut self.scope, outer).element;
        let end = self.next_id();
        let element = &mut self.tree.nodes[self.last_child.get_usize()];
        (element.end, element.source_end) = (end, source_end as u32);
        element.is_canonical = is_canonical;
    }

    /// Takes the namespace declarations out of an element's attributes, and resolves the others.
    #[inline(never)]
    fn resolve_attributes(&mut self, first: usize) -> Result<()> {
        let (own, mut kept) = (self.tree.namespaces.len(), first);
        for index in first..self.tree.attributes.len() {
            let attribute = self.tree.attributes[index];
            let AttributeData { name, value, .. } = attribute;
            match (self.tree.text(name.prefix()), self.tree.text(name.local)) {
                ("xmlns", _) => self.declare(name, name.local, value, own)?,
                ("", "xmlns") => self.declare(name, name.prefix(), value, own)?,
                _ => {
                    self.tree.attributes[kept] = attribute;
                    kept += 1;
                }
            }
        }
        self.tree.attributes.truncate(kept);
        if self.tree.namespaces.len() > own {
            self.inherit_namespaces(own)?;
        }
        for index in first..kept {
            let name = self.tree.attributes[index].name;
            if name.has_prefix() {
                self.tree.attributes[index].namespace = self.namespace_of(name)?;
            }
        }
        Ok(())
    }

    /// `own` is the index of the element's first declaration.
    fn declare(&mut self, name: QName, prefix: Span, uri: Span, own: usize) -> Result<()> {
        let tree = &self.tree;
        let cause = match (tree.text(prefix), tree.text(uri)) {
            ("xml", NS_XML_URI) => return Ok(()),
            ("xml" | "xmlns", _) | (_, NS_XML_URI | NS_XMLNS_URI) => "declares what is reserved",
            (_, long) if long.len() > MAX_NAMESPACE_BYTES => {
                let cause = format!("a namespace is longer than {MAX_NAMESPACE_BYTES} bytes");
                return Err(self.error_at(name.start, cause));
            }
            (new, _) if self.find_prefix(own..tree.namespaces.len(), new).is_some() => {
                "is already defined"
            }
            _ => {
                let declared_by = self.scope.element;
                return self.add_namespace(
                    NamespaceData {
                        prefix,
                        uri,
                        declared_by,
                    },
                    own,
                );
            }
        };
        let written = tree.text(name.written());
        Err(self.error_at(name.start, format!("attribute '{written}' {cause}")))
    }

    fn add_namespace(&mut self, namespace: NamespaceData, own: usize) -> Result<()> {
        if self.tree.namespaces.len() - own == MAX_NAMESPACES {
            let cause = format!("more than {MAX_NAMESPACES} namespaces are in scope");
            return Err(self.error_at(self.tree.namespaces[own].prefix.start, cause));
        }
        self.tree.namespaces.push(namespace);
        Ok(())
    }

    /// Makes the scope of an element's own namespaces, followed by those of its parent that they
    /// don't replace.
    fn inherit_namespaces(&mut self, own: usize) -> Result<()> {
        let declared = own..self.tree.namespaces.len();
        for index in self.namespaces_in_scope() {
            let inherited = self.tree.namespaces[index];
            let prefix = self.tree.text(inherited.prefix);
            if self.find_prefix(declared.clone(), prefix).is_none() {
                self.add_namespace(inherited, own)?;
            }
        }
        self.scope.first_namespace = own as u32;
        self.scope.namespace_count = (self.tree.namespaces.len() - own) as u16;
        let default = self.find_prefix(self.namespaces_in_scope(), "");
        let default = default.filter(|index| self.tree.uri(*index) != Some(""));
        self.scope.default_namespace = default.unwrap_or(NO_NAMESPACE);
        Ok(())
    }

    fn namespaces_in_scope(&self) -> std::ops::Range<usize> {
        let first = self.scope.first_namespace as usize;
        first..first + usize::from(self.scope.namespace_count)
    }

    fn find_prefix(&self, mut among: std::ops::Range<usize>, prefix: &str) -> Option<u32> {
        let has_prefix =
            |index: &usize| self.tree.text(self.tree.namespaces[*index].prefix) == prefix;
        among.find(has_prefix).map(|index| index as u32)
    }

    fn namespace_of(&self, name: QName) -> Result<u32> {
        let prefix = self.tree.text(name.prefix());
        let found = self.find_prefix(self.namespaces_in_scope(), prefix);
        (found.or((prefix == "xml").then_some(XML_NAMESPACE))).ok_or_else(|| {
            self.error_at(name.start, format!("unknown namespace prefix '{prefix}'"))
        })
    }

    #[inline(always)]
    fn check_duplicates(&self, first: usize) -> Result<()> {
        let attributes = &self.tree.attributes[first..];
        if attributes.len() > FEW_ATTRIBUTES {
            return self.find_duplicate(attributes);
        }
        // Names that differ in their length or their last byte need no closer look.
        let (mut seen, bytes) = (0_u64, self.tree.input.as_bytes());
        for AttributeData { name, .. } in attributes {
            let local = name.local.range();
            let bit = 1 << ((usize::from(bytes[local.end - 1]) + 29 * local.len()) % 64);
            if seen & bit != 0 {
                return self.find_duplicate(attributes);
            }
            seen |= bit;
        }
        Ok(())
    }

    #[inline(never)]
    fn find_duplicate(&self, attributes: &[AttributeData]) -> Result<()> {
        let name =
            |one: &AttributeData| (self.tree.text(one.name.local), self.tree.uri(one.namespace));
        let duplicate = if attributes.len() <= FEW_ATTRIBUTES {
            let has_twin = |at: &usize| {
                attributes[..*at]
                    .iter()
                    .any(|one| name(one) == name(&attributes[*at]))
            };
            (1..attributes.len()).find(has_twin)
        } else {
            let mut seen = HashSet::new();
            attributes.iter().position(|one| !seen.insert(name(one)))
        };
        duplicate.map_or(Ok(()), |at| {
            let (name, start) = (name(&attributes[at]).0, attributes[at].name.start);
            Err(self.error_at(start, format!("attribute '{name}' is already defined")))
        })
    }
}
