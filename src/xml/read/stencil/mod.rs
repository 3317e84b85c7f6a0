//! Reads a document from the markup of an earlier one, as Deltarser does (Takase et al., 2005).
//!
//! The events of a source mostly differ in their values alone. A *stencil* is a parsed document with
//! a gap in place of each attribute's value and each text. A later document *fits* if it has the
//! stencil's very bytes around the gaps, and only plain characters within them. It is then
//! well-formed and has the same tree, so comparing bytes is all that it takes to find its values.

mod gap;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use roxmltree::{Document, NodeId};

use super::Error;
use crate::model::Limits;
use gap::Gap;

const LONGEST_DOCUMENT: usize = 64 << 10;
/// Once the documents that were offered would take this many bytes as stencils, all are forgotten.
/// That bounds the memory, and makes room for the markup of the day.
const ROOM: usize = if cfg!(test) { 512 << 10 } else { 8 << 20 };
/// About what a stencil takes for a node or an attribute, beside its markup.
const ROOM_PER_NODE: usize = 64;
/// How many different pieces of markup may follow one gap. They are tried in turn.
const MAX_ALTERNATIVES: usize = 32;

/// Markup from one gap to the next. Stencils share their steps for as long as they start alike.
struct Step {
    markup: Box<[u8]>,
    /// None at the end of a document.
    gap: Option<Gap>,
    /// The first step after the gap, or else the stencil that ends here.
    next: usize,
    /// The step to try if this one does not fit.
    alternative: Option<usize>,
}

/// The gaps of a node, which count separately for attributes and for texts.
struct Gaps {
    first_attribute: usize,
    /// Those within it, at any depth.
    texts: Range<usize>,
}

struct Stencil<T> {
    /// By node.
    gaps: Vec<Gaps>,
    /// The limit that its depth was checked against.
    depth_limit: usize,
    note: T,
}

/// Stencils, each with a note of the caller's about all documents that fit it.
#[derive(Default)]
pub(crate) struct Stencils<T> {
    steps: Vec<Step>,
    stencils: Vec<Stencil<T>>,
    offered: usize,
    /// Where the latest document has its values.
    attributes: Vec<Range<usize>>,
    texts: Vec<Range<usize>>,
}

impl<T: Default> Stencils<T> {
    /// Reads a document without parsing it, if it fits a stencil.
    pub fn fit<'a>(
        &'a mut self,
        text: &'a str,
        limits: &'a Limits,
    ) -> Option<(Fitted<'a>, &'a mut T)> {
        if text.len() > limits.view_size.0 {
            return None;
        }
        let index = self.find(text.as_bytes())?;
        let stencil = &mut self.stencils[index];
        let fitted = Fitted {
            text,
            limits,
            gaps: &stencil.gaps,
            attributes: &self.attributes,
            texts: &self.texts,
            document: OnceCell::new(),
        };
        (stencil.depth_limit <= limits.xml_depth).then_some((fitted, &mut stencil.note))
    }

    fn find(&mut self, text: &[u8]) -> Option<usize> {
        self.attributes.clear();
        self.texts.clear();
        let (mut step, mut rest) = (self.steps.first()?, text);
        loop {
            let index = match (rest.strip_prefix(&*step.markup), step.gap) {
                (Some([]), None) => return Some(step.next),
                (Some(after), Some(gap)) if let Some(length) = gap.length_in(after) => {
                    let start = text.len() - after.len();
                    match gap {
                        Gap::Attribute { .. } => self.attributes.push(start..start + length),
                        Gap::Text => self.texts.push(start..start + length),
                    }
                    rest = &after[length..];
                    step.next
                }
                _ => step.alternative?,
            };
            step = &self.steps[index];
        }
    }

    /// Makes a stencil of the document that `text` was parsed into within `limits`, if it is plain enough.
    pub fn offer(&mut self, text: &str, document: &Document, limits: &Limits) {
        if text.len() > LONGEST_DOCUMENT {
            return;
        }
        let nodes = document
            .descendants()
            .map(|node| 1 + node.attributes().len());
        self.offered += text.len() + ROOM_PER_NODE * nodes.sum::<usize>();
        if self.offered > ROOM {
            *self = Self::default();
        }
        if let Some(pieces) = cut(text, document)
            && self.add_steps(&pieces).is_some()
        {
            self.stencils.push(Stencil {
                gaps: gaps_by_node(document),
                depth_limit: limits.xml_depth,
                note: T::default(),
            });
        }
    }

    /// Makes some pieces lead to the next stencil, unless they lead to one already or have no room.
    fn add_steps(&mut self, mut pieces: &[Piece]) -> Option<()> {
        let (first_new, mut index, mut alternatives) = (self.steps.len(), 0, 1);
        while let Some(step) = self.steps.get_mut(index) {
            let ((markup, gap), rest) = pieces.split_first()?;
            if (&*step.markup, step.gap) == (*markup, *gap) {
                (index, pieces, alternatives) = (gap.and(Some(step.next))?, rest, 1);
            } else if alternatives == MAX_ALTERNATIVES {
                return None;
            } else {
                index = *step.alternative.get_or_insert(first_new);
                alternatives += 1;
            }
        }
        for &(markup, gap) in pieces {
            self.steps.push(Step {
                markup: markup.into(),
                gap,
                next: gap.map_or(self.stencils.len(), |_| self.steps.len() + 1),
                alternative: None,
            });
        }
        Some(())
    }
}

/// Some markup, and the gap after it.
type Piece<'a> = (&'a [u8], Option<Gap>);

/// Cuts a document's text at its values, if all of them are plain.
fn cut<'a>(text: &'a str, document: &Document) -> Option<Vec<Piece<'a>>> {
    // With a DTD or CDATA sections, nodes need not stand where they are written.
    if text.contains("<!DOCTYPE") || text.contains("<![CDATA[") {
        return None;
    }
    let skipped = text.len().checked_sub(document.input_text().len())?;
    let (text, mut done, mut pieces) = (text.as_bytes(), 0, Vec::new());
    let mut cut_out = |start: usize, value: &str, gap_after: fn(u8) -> Gap| {
        let (markup, rest) = (
            text.get(done..skipped + start)?,
            text.get(skipped + start..)?,
        );
        let gap = gap_after(*markup.last()?);
        let length = gap.length_in(rest)?;
        done += markup.len() + length;
        pieces.push((markup, Some(gap)));
        (rest[..length] == *value.as_bytes() && gap.is_closed_by(*rest.get(length)?)).then_some(())
    };
    for node in document.descendants() {
        if node.is_text() {
            cut_out(node.range().start, node.text()?, |_| Gap::Text)?;
        }
        for attribute in node.attributes() {
            let start = attribute.range_value().start;
            cut_out(start, attribute.value(), |quote| Gap::Attribute { quote })?;
        }
    }
    pieces.push((&text[done..], None));
    Some(pieces)
}

fn gaps_by_node(document: &Document) -> Vec<Gaps> {
    let (mut all, mut attributes, mut texts) = (Vec::new(), 0, 0);
    for node in document.descendants() {
        let own = usize::from(node.is_text());
        all.push(Gaps {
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

/// A document that fits a stencil. Its nodes have the IDs that they have in its tree.
pub(crate) struct Fitted<'a> {
    text: &'a str,
    limits: &'a Limits,
    gaps: &'a [Gaps],
    attributes: &'a [Range<usize>],
    texts: &'a [Range<usize>],
    document: OnceCell<Result<Document<'a>, Error>>,
}

impl<'a> Fitted<'a> {
    #[inline]
    pub fn attribute(&self, element: NodeId, index: usize) -> &'a str {
        let first = self.gaps[element.get_usize()].first_attribute;
        &self.text[self.attributes[first + index].clone()]
    }

    /// A text, or all texts within an element.
    #[inline]
    pub fn text_within(&self, node: NodeId) -> Cow<'a, str> {
        match &self.texts[self.gaps[node.get_usize()].texts.clone()] {
            [only] => Cow::Borrowed(&self.text[only.clone()]),
            texts => texts.iter().map(|text| &self.text[text.clone()]).collect(),
        }
    }

    /// Its tree, which is built when it is first asked for.
    pub fn document(&self) -> Result<&Document<'a>, &Error> {
        let parse = || super::parse(self.text, self.limits);
        self.document.get_or_init(parse).as_ref()
    }
}
