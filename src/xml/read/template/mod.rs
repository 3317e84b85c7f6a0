//! Reads a document using the markup of an earlier one, as Deltarser does (Takase et al., 2005).
//!
//! A source's events usually differ only in their values. A *markup template* is a parsed document
//! with a *slot* for each attribute value and each text: `<a x='1'>2</a>` gives `<a x='_'>_</a>`. A
//! later document matches if it has the same bytes around the slots, and only plain characters
//! within them. It is then well-formed and has the same tree, so comparing bytes is enough to find
//! its values.

mod slot;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use roxmltree::{Document, NodeId};

use super::error::Error;
use super::tree::parse;
use crate::model::Limits;
use slot::Slot;

const MAX_DOCUMENT_BYTES: usize = 64 << 10;
/// The cache is cleared when the documents passed to `learn` would take this many bytes as
/// templates. That bounds the memory, and evicts markup that is no longer sent.
const MAX_CACHE_BYTES: usize = 8 << 20;
/// The approximate size of a node or an attribute in a template, apart from its markup.
const BYTES_PER_NODE: usize = 64;
/// The maximum number of different segments after one slot. They are tried in turn.
const MAX_ALTERNATIVES: usize = 32;

/// The markup from one slot to the next. Templates share their leading segments, as in a trie.
struct Segment {
    markup: Box<[u8]>,
    /// `None` at the end of a document.
    slot: Option<Slot>,
    /// The first segment after the slot, or at the end of a document, the index of its template.
    next: usize,
    /// The segment to try if this one does not match.
    alternative: Option<usize>,
}

/// A node's slots. Attributes and texts are numbered separately.
struct NodeSlots {
    first_attribute: usize,
    /// The texts within the node, at any depth.
    texts: Range<usize>,
}

struct MarkupTemplate<T> {
    /// Indexed by node ID.
    slots: Vec<NodeSlots>,
    /// The limit that the document's depth was checked against.
    depth_limit: usize,
    data: T,
}

/// Markup templates, each with a `T` for the caller's data about all documents that match it.
#[derive(Default)]
pub(crate) struct TemplateCache<T> {
    segments: Vec<Segment>,
    templates: Vec<MarkupTemplate<T>>,
    learned_bytes: usize,
    /// The ranges of the values in the last document.
    attributes: Vec<Range<usize>>,
    texts: Vec<Range<usize>>,
}

impl<T: Default> TemplateCache<T> {
    /// Reads a document without parsing it, if it matches a template.
    pub fn find_match<'a>(
        &'a mut self,
        text: &'a str,
        limits: &'a Limits,
    ) -> Option<(TemplateMatch<'a>, &'a mut T)> {
        if text.len() > limits.view_size.0 {
            return None;
        }
        let index = self.find(text.as_bytes())?;
        let template = &mut self.templates[index];
        let matched = TemplateMatch {
            text,
            limits,
            slots: &template.slots,
            attributes: &self.attributes,
            texts: &self.texts,
            document: OnceCell::new(),
        };
        (template.depth_limit <= limits.xml_depth).then_some((matched, &mut template.data))
    }

    fn find(&mut self, text: &[u8]) -> Option<usize> {
        self.attributes.clear();
        self.texts.clear();
        let (mut segment, mut rest) = (self.segments.first()?, text);
        loop {
            let index = match (rest.strip_prefix(&*segment.markup), segment.slot) {
                (Some([]), None) => return Some(segment.next),
                (Some(after), Some(slot)) if let Some(length) = slot.length_in(after) => {
                    let start = text.len() - after.len();
                    match slot {
                        Slot::Attribute { .. } => self.attributes.push(start..start + length),
                        Slot::Text => self.texts.push(start..start + length),
                    }
                    rest = &after[length..];
                    segment.next
                }
                _ => segment.alternative?,
            };
            segment = &self.segments[index];
        }
    }

    /// Makes a template of `document`, which was parsed from `text` within `limits`, if all its
    /// values are plain.
    pub fn learn(&mut self, text: &str, document: &Document, limits: &Limits) {
        if text.len() > MAX_DOCUMENT_BYTES {
            return;
        }
        let nodes = document
            .descendants()
            .map(|node| 1 + node.attributes().len());
        self.learned_bytes += text.len() + BYTES_PER_NODE * nodes.sum::<usize>();
        if self.learned_bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        if let Some(pieces) = split_at_values(text, document)
            && self.add_segments(&pieces).is_some()
        {
            self.templates.push(MarkupTemplate {
                slots: slots_by_node(document),
                depth_limit: limits.xml_depth,
                data: T::default(),
            });
        }
    }

    /// Adds the segments of the next template. Fails if that template exists, or a slot has too
    /// many alternatives.
    fn add_segments(&mut self, mut pieces: &[Piece]) -> Option<()> {
        let (first_new, mut index, mut alternatives) = (self.segments.len(), 0, 1);
        while let Some(segment) = self.segments.get_mut(index) {
            let ((markup, slot), rest) = pieces.split_first()?;
            if (&*segment.markup, segment.slot) == (*markup, *slot) {
                (index, pieces, alternatives) = (slot.and(Some(segment.next))?, rest, 1);
            } else if alternatives == MAX_ALTERNATIVES {
                return None;
            } else {
                index = *segment.alternative.get_or_insert(first_new);
                alternatives += 1;
            }
        }
        for &(markup, slot) in pieces {
            self.segments.push(Segment {
                markup: markup.into(),
                slot,
                next: slot.map_or(self.templates.len(), |_| self.segments.len() + 1),
                alternative: None,
            });
        }
        Some(())
    }
}

/// Some markup, and the slot after it.
type Piece<'a> = (&'a [u8], Option<Slot>);

/// Splits a document's text at its values, if all of them are plain.
fn split_at_values<'a>(text: &'a str, document: &Document) -> Option<Vec<Piece<'a>>> {
    // With a DTD or CDATA sections, a node's value may not be at its position in the text.
    if text.contains("<!DOCTYPE") || text.contains("<![CDATA[") {
        return None;
    }
    let skipped = text.len().checked_sub(document.input_text().len())?;
    let (text, mut done, mut pieces) = (text.as_bytes(), 0, Vec::new());
    let mut add_slot = |start: usize, value: &str, slot_after: fn(u8) -> Slot| {
        let (markup, rest) = (
            text.get(done..skipped + start)?,
            text.get(skipped + start..)?,
        );
        let slot = slot_after(*markup.last()?);
        let length = slot.length_in(rest)?;
        done += markup.len() + length;
        pieces.push((markup, Some(slot)));
        (rest[..length] == *value.as_bytes() && slot.is_closed_by(*rest.get(length)?)).then_some(())
    };
    for node in document.descendants() {
        if node.is_text() {
            add_slot(node.range().start, node.text()?, |_| Slot::Text)?;
        }
        for attribute in node.attributes() {
            let start = attribute.range_value().start;
            add_slot(start, attribute.value(), |quote| Slot::Attribute { quote })?;
        }
    }
    pieces.push((&text[done..], None));
    Some(pieces)
}

fn slots_by_node(document: &Document) -> Vec<NodeSlots> {
    let (mut all, mut attributes, mut texts) = (Vec::new(), 0, 0);
    for node in document.descendants() {
        let own = usize::from(node.is_text());
        all.push(NodeSlots {
            first_attribute: attributes,
            texts: texts..texts + own,
        });
        attributes += node.attributes().len();
        texts += own;
    }
    for node in document.descendants().rev() {
        if let Some(parent) = node.parent() {
            let end = all[node.id().get_usize()].texts.end;
            let parent = &mut all[parent.id().get_usize()].texts;
            parent.end = parent.end.max(end);
        }
    }
    all
}

/// A document that matches a template. Its nodes have the same IDs as in its parsed tree.
pub(crate) struct TemplateMatch<'a> {
    text: &'a str,
    limits: &'a Limits,
    slots: &'a [NodeSlots],
    attributes: &'a [Range<usize>],
    texts: &'a [Range<usize>],
    document: OnceCell<Result<Document<'a>, Error>>,
}

impl<'a> TemplateMatch<'a> {
    #[inline]
    pub fn attribute(&self, element: NodeId, index: usize) -> &'a str {
        let first = self.slots[element.get_usize()].first_attribute;
        &self.text[self.attributes[first + index].clone()]
    }

    /// The value of a text node, or of all texts within an element.
    #[inline]
    pub fn text_within(&self, node: NodeId) -> Cow<'a, str> {
        match &self.texts[self.slots[node.get_usize()].texts.clone()] {
            [only] => Cow::Borrowed(&self.text[only.clone()]),
            texts => texts.iter().map(|text| &self.text[text.clone()]).collect(),
        }
    }

    /// The document's tree, which is parsed on first use.
    pub fn document(&self) -> Result<&Document<'a>, &Error> {
        self.document
            .get_or_init(|| parse(self.text, self.limits))
            .as_ref()
    }
}
