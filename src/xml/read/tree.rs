//! Parses text into a tree, within the limits.

use roxmltree::{Document, ParsingOptions};

use super::bounds;
use super::error::Error;
use crate::model::Limits;

#[cfg(test)]
thread_local! {
    /// How many texts this thread has parsed.
    pub(crate) static PARSES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Builds the tree of a well-formed document. Nothing outside `text` is ever loaded.
pub(crate) fn parse<'a>(text: &'a str, limits: &Limits) -> Result<Document<'a>, Error> {
    #[cfg(test)]
    PARSES.set(PARSES.get() + 1);
    // XML allows nothing before the declaration, but feeds often have a blank line there.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let content = text.trim_ascii_start();
    let blank = &text[..text.len() - content.len()];
    parse_content(content, limits).map_err(|error| error.offset_by(blank))
}

fn parse_content<'a>(text: &'a str, limits: &Limits) -> Result<Document<'a>, Error> {
    bounds::check_text(text, limits)?;
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text, options)
        .map_err(|error| Error::ill_formed(text, &error))?;
    bounds::check_tree(&document, limits)?;
    Ok(document)
}
