//! Enforces the limits on size and depth, since the parser has none.

use std::collections::HashMap;

use quick_xml::events::Event;
use roxmltree::Document;

use super::error::Error;
use crate::model::Limits;

/// A longer text has its depth checked before parsing, which could take long.
const LONG_TEXT: usize = 256 << 10;
/// The depth to which the parser expands nested entities.
const MAX_ENTITY_NESTING: usize = 10;
const ENTITY_DECLARATION: &str = "<!ENTITY";

/// Rejects a text that would be too costly to parse.
pub(super) fn check_text(text: &str, limits: &Limits) -> Result<(), Error> {
    let too_large = |what: &str| format!("{what} {} (limits.view_size)", limits.view_size);
    if text.len() > limits.view_size.0 {
        return Err(Error::after("", too_large("the XML is larger than")));
    }
    if let Some(offset) = offset_of_excess_expansion(text, limits.view_size.0) {
        let cause = too_large("entities expand the XML to more than");
        return Err(Error::after(&text[..offset], cause));
    }
    if text.len() > LONG_TEXT
        && let Some(offset) = offset_of_excess_depth(text, limits.xml_depth)
    {
        return Err(too_deep(text, offset, limits));
    }
    Ok(())
}

/// Rejects a tree that is too deep, including one that entities made so.
pub(super) fn check_tree(document: &Document, limits: &Limits) -> Result<(), Error> {
    if document.descendants().size_hint().0 <= limits.xml_depth {
        return Ok(());
    }
    let mut open = Vec::new();
    for element in document.descendants().filter(|node| node.is_element()) {
        let parent = element.parent().map(|parent| parent.id());
        while open.pop_if(|id| Some(*id) != parent).is_some() {}
        open.push(element.id());
        if open.len() > limits.xml_depth {
            let offset = element.range().start;
            return Err(too_deep(document.input_text(), offset, limits));
        }
    }
    Ok(())
}

fn too_deep(text: &str, offset: usize, limits: &Limits) -> Error {
    let depth = limits.xml_depth;
    let cause = format!("elements nest more than {depth} deep (limits.xml_depth)");
    Error::after(&text[..text.floor_char_boundary(offset)], cause)
}

/// The offset of the first start tag that is deeper than `limit`.
fn offset_of_excess_depth(text: &str, limit: usize) -> Option<usize> {
    let mut reader = quick_xml::Reader::from_str(text);
    let mut depth: usize = 0;
    loop {
        let offset = reader.buffer_position() as usize;
        match reader.read_event().ok()? {
            Event::Start(_) | Event::Empty(_) if depth == limit => return Some(offset),
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// The offset of the reference at which the expanded text exceeds `limit`.
///
/// This overestimates: whatever looks like a declaration or a reference counts as one.
fn offset_of_excess_expansion(text: &str, limit: usize) -> Option<usize> {
    // Declarations are in the prolog, and a prolog starts with `<?` or `<!`.
    if !matches!(text.as_bytes().get(1), Some(b'?' | b'!')) || !text.contains(ENTITY_DECLARATION) {
        return None;
    }
    let declared: Vec<(&str, &str)> = text
        .match_indices(ENTITY_DECLARATION)
        .filter_map(|(offset, keyword)| name_and_value(&text[offset + keyword.len()..]))
        .collect();
    let mut sizes: HashMap<&str, usize> = HashMap::new();
    for _ in 0..MAX_ENTITY_NESTING {
        for (name, value) in &declared {
            let size = references(value)
                .filter_map(|(_, name)| sizes.get(name))
                .fold(value.len(), |sum, size| sum.saturating_add(*size));
            let known = sizes.entry(name).or_default();
            *known = size.max(*known);
        }
    }
    let mut total = text.len();
    references(text).find_map(|(offset, name)| {
        total = total.saturating_add(*sizes.get(name)?);
        (total > limit).then_some(offset)
    })
}

fn name_and_value(declaration: &str) -> Option<(&str, &str)> {
    let (name, rest) = declaration
        .trim_ascii_start()
        .split_once([' ', '\t', '\r', '\n', '<'])?;
    let mut rest = rest.trim_ascii_start().chars();
    let quote = rest.next().filter(|c| matches!(c, '"' | '\''))?;
    Some((name, rest.as_str().split_once(quote)?.0))
}

/// The offset and name of each `&name;`.
fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices('&').filter_map(|(offset, _)| {
        let name = text[offset + 1..].split([';', '&']).next()?;
        Some((offset, name))
    })
}
