//! Keeps a parsed document, so that a copy of one of its elements need not be parsed again. An event
//! is such a copy of a view's payload, inside an envelope.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::xml::storage::{
    AttributeData, NamespaceData, NodeData, NodeId, NodeType, QName, Span, Tree, XML_NAMESPACE,
};
use crate::xml::tree::{Document, Node};
use crate::xml::write::{Placement, is_verbatim};

/// A document's nodes, kept after its input is dropped.
#[derive(Debug)]
pub(crate) struct KeptDocument {
    /// The input, followed by the decoded values. Empty if each copy has its source's bytes.
    text: String,
    nodes: Vec<NodeData>,
    attributes: Vec<AttributeData>,
    namespaces: Vec<NamespaceData>,
    /// The local name that the copies of its elements get.
    rename: Option<String>,
    /// Whether the copies stand under a default namespace.
    under_default_namespace: bool,
    /// In bytes.
    pub size: usize,
}

impl KeptDocument {
    /// `placement` is that of the copies of `elements`. `None` if it would exceed `max_size`.
    pub fn new(
        Document(tree): &Document,
        elements: &[Node],
        placement: Placement,
        max_size: usize,
    ) -> Option<Arc<Self>> {
        let text = match elements.iter().all(|one| is_verbatim(*one, placement)) {
            true => ["", ""],
            false => [tree.input, &tree.decoded],
        };
        let size = (text[0].len() + text[1].len())
            + size_of_val(&tree.nodes[..])
            + size_of_val(&tree.attributes[..])
            + size_of_val(&tree.namespaces[..]);
        (size <= max_size).then(|| {
            Arc::new(Self {
                text: text.concat(),
                nodes: tree.nodes.clone(),
                attributes: tree.attributes.clone(),
                namespaces: tree.namespaces.clone(),
                rename: placement.rename.map(str::to_owned),
                under_default_namespace: placement.under_default_namespace,
                size,
            })
        })
    }
}

/// An element of a kept document.
#[derive(Clone, Debug)]
pub(crate) struct ParsedElement {
    document: Arc<KeptDocument>,
    id: NodeId,
    /// Its copy has the same bytes as its source.
    is_verbatim: bool,
}

impl ParsedElement {
    /// `element` must be one of those given to [`KeptDocument::new`]. `None` in the rare case that the
    /// copy has other nodes: writing drops an empty CDATA section, and changes the line ends in comments
    /// and processing instructions.
    pub fn new(document: &Arc<KeptDocument>, element: Node) -> Option<Self> {
        let placement = Placement {
            rename: document.rename.as_deref(),
            under_default_namespace: document.under_default_namespace,
        };
        let is_changed_by_writing = |node: Node| match node.node_type() {
            NodeType::Text => node.text() == Some(""),
            NodeType::Comment => node.text().is_some_and(|text| text.contains('\r')),
            _ => node.pi().is_some_and(|(_, value)| value.contains('\r')),
        };
        let is_verbatim = is_verbatim(element, placement);
        (is_verbatim || !element.descendants().any(is_changed_by_writing)).then(|| Self {
            document: document.clone(),
            id: element.id(),
            is_verbatim,
        })
    }

    /// The bytes that these elements keep alive. It counts a document once if its elements are consecutive.
    pub fn shared_size<'a>(elements: impl Iterator<Item = &'a Self>) -> usize {
        let mut documents = Vec::from_iter(elements.map(|one| &one.document));
        documents.dedup_by(|one, other| Arc::ptr_eq(one, other));
        documents.into_iter().map(|one| one.size).sum()
    }

    /// Adds the element to a tree whose input has its copy at `offset`, as the first child of `parent`.
    pub(super) fn append_to(&self, tree: &mut Tree, parent: NodeId, offset: usize) {
        let kept = &*self.document;
        let top = &kept.nodes[self.id.get_usize()];
        let source = top.name.start as usize - 1..top.source_end as usize;
        let new_top = NodeId(tree.nodes.len() as u32);
        let id = |id: NodeId| NodeId(id.0 - self.id.0 + new_top.0);
        let mut texts =
            SpanMapper::new(&kept.text, source, tree, self.is_verbatim.then_some(offset));

        let end_of_attributes = (kept.nodes.get(top.end.get_usize()))
            .map_or(kept.attributes.len(), |next| next.first_attribute as usize);
        let first_attribute = tree.attributes.len() as u32;
        let own = &kept.attributes[top.first_attribute as usize..end_of_attributes];
        tree.attributes.extend(own.iter().map(|one| AttributeData {
            name: texts.name(one.name),
            value: texts.span(one.value),
            source_end: one.source_end.wrapping_add(texts.shift),
            ..*one
        }));
        let own = &kept.nodes[self.id.get_usize()..top.end.get_usize()];
        tree.nodes.extend(own.iter().map(|one| NodeData {
            parent: if one.parent < self.id {
                parent
            } else {
                id(one.parent)
            },
            previous_sibling: match one.previous_sibling > self.id {
                true => id(one.previous_sibling),
                false => NodeId::default(),
            },
            end: id(one.end),
            first_attribute: one.first_attribute - top.first_attribute + first_attribute,
            name: match one.node_type {
                NodeType::Text | NodeType::Comment => QName {
                    start: 0,
                    local: texts.span(one.name.local),
                },
                _ => texts.name(one.name),
            },
            source_end: one.source_end.wrapping_add(texts.shift),
            is_canonical: one.is_canonical && self.is_verbatim,
            ..*one
        }));
        if !self.is_verbatim {
            self.append_namespaces(tree, new_top, &mut texts);
        }
        if let Some(local) = &kept.rename {
            let prefix = &kept.text[top.name.start as usize..top.name.local.start as usize];
            let (start, local) = (texts.add(prefix).start, texts.add(local));
            tree.nodes[new_top.get_usize()].name = QName { start, local };
        }
        tree.decoded = texts.decoded;
    }

    /// Copies the namespaces that are in scope at the appended elements, and makes their names refer to
    /// those copies.
    fn append_namespaces(&self, tree: &mut Tree, new_top: NodeId, texts: &mut SpanMapper) {
        let kept = &*self.document;
        let originals = &kept.nodes[self.id.get_usize()..];
        // Many elements may repeat a long declaration of an ancestor, whose text is copied only once.
        let mut mapped = HashMap::default();
        let mut span = |span: Span| {
            *mapped
                .entry(span.range())
                .or_insert_with(|| texts.span(span))
        };
        for (at, original) in (new_top.get_usize()..tree.nodes.len()).zip(originals) {
            if original.namespace_count == 0 {
                continue;
            }
            let parent = &kept.nodes[original.parent.get_usize()];
            let shares_parent_scope = at > new_top.get_usize()
                && (parent.first_namespace, parent.namespace_count)
                    == (original.first_namespace, original.namespace_count);
            let first = match shares_parent_scope {
                true => tree.nodes[tree.nodes[at].parent.get_usize()].first_namespace,
                false => tree.namespaces.len() as u32,
            };
            if !shares_parent_scope {
                let in_scope = kept.namespaces[original.first_namespace as usize..].iter();
                let in_scope = in_scope.take(original.namespace_count.into());
                tree.namespaces.extend(in_scope.map(|one| NamespaceData {
                    prefix: span(one.prefix),
                    uri: span(one.uri),
                    declared_by: NodeId(one.declared_by.max(self.id).0 - self.id.0 + new_top.0),
                }));
            }
            let moved = |namespace: u32| match namespace {
                XML_NAMESPACE.. => namespace,
                _ => namespace - original.first_namespace + first,
            };
            let end = (tree.nodes.get(at + 1)).map(|next| next.first_attribute as usize);
            let (end, element) = (end.unwrap_or(tree.attributes.len()), &mut tree.nodes[at]);
            (element.first_namespace, element.namespace) = (first, moved(element.namespace));
            for attribute in &mut tree.attributes[element.first_attribute as usize..end] {
                attribute.namespace = moved(attribute.namespace);
            }
        }
    }
}

/// Turns ranges of a kept document's text into ranges of another tree's.
struct SpanMapper<'a> {
    kept_text: &'a str,
    /// The element's source, which has most of its names and values.
    source: Range<usize>,
    /// How far the source has moved. It wraps around for a move toward the start.
    shift: u32,
    /// The other tree's [`Tree::decoded`], and the offset at which that begins.
    decoded: String,
    decoded_start: usize,
}

impl<'a> SpanMapper<'a> {
    /// `offset` is where the tree's input has the source. Without one, the source is added to the tree.
    fn new(
        kept_text: &'a str,
        source: Range<usize>,
        tree: &mut Tree,
        offset: Option<usize>,
    ) -> Self {
        let mut mapper = Self {
            kept_text,
            source: source.clone(),
            shift: 0,
            decoded: std::mem::take(&mut tree.decoded),
            decoded_start: tree.input.len(),
        };
        let start = offset.map_or_else(
            || mapper.add(&kept_text[source.clone()]).start,
            |at| at as u32,
        );
        mapper.shift = start.wrapping_sub(source.start as u32);
        mapper
    }

    fn add(&mut self, text: &str) -> Span {
        let start = self.decoded_start + self.decoded.len();
        self.decoded.push_str(text);
        Span::new(start, start + text.len())
    }

    #[inline(always)]
    fn span(&mut self, span: Span) -> Span {
        match self.source.contains(&(span.start as usize)) {
            true => shifted(span, self.shift),
            false => self.add(&self.kept_text[span.range()]),
        }
    }

    #[inline(always)]
    fn name(&mut self, name: QName) -> QName {
        let start = self.span(name.written()).start;
        QName {
            start,
            local: shifted(name.local, start.wrapping_sub(name.start)),
        }
    }
}

#[inline(always)]
fn shifted(span: Span, shift: u32) -> Span {
    Span {
        start: span.start.wrapping_add(shift),
        end: span.end.wrapping_add(shift),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Limits;
    use crate::xml::read::{parse, parse_envelope};
    use crate::xml::write::subtree;

    #[test]
    fn an_ancestors_namespace_is_copied_once_however_many_elements_have_it_in_scope() {
        let (uri, children) = ("u".repeat(1000), "<c xmlns:b='v'/>".repeat(100));
        let view = format!("<view xmlns:a='{uri}'><payload>{children}</payload></view>");
        let (limits, placement) = (Limits::default(), Placement::default());
        let view = parse(&view, &limits).unwrap();
        let payload = view.root_element().first_child().unwrap();
        let kept = KeptDocument::new(&view, &[payload], placement, usize::MAX).unwrap();
        let mut text = "<Event>".to_owned();
        subtree(&mut text, payload, placement);
        text.push_str("</Event>");

        let payload = ParsedElement::new(&kept, payload).unwrap();
        let Document(event) = parse_envelope(&text, &payload, &limits).unwrap();
        assert!(event.decoded.len() < text.len(), "{}", event.decoded.len());
    }
}
