//! Bytes to text, and text to a checked tree within the limits.

mod bounds;
mod stencil;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use quick_xml::encoding::detect_encoding;
use quick_xml::events::Event;
use roxmltree::{Document, ParsingOptions};

use crate::model::{Limits, decode_text};
pub(crate) use stencil::{Fitted, Stencils};

#[cfg(test)]
thread_local! {
    /// How many texts this thread has parsed.
    pub(crate) static PARSES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Why some input is not XML that can be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub(crate) struct Error {
    /// Counts from 1.
    pub line: usize,
    /// Counts characters from 1.
    pub column: usize,
    pub cause: String,
}

impl Error {
    /// An error at the place that follows the text `before`.
    fn after(before: &str, cause: impl Into<String>) -> Self {
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            line: before.matches('\n').count() + 1,
            column: last_line.chars().count() + 1,
            cause: cause.into(),
        }
    }

    /// Makes the place count from the start of `skipped`, which came before the parsed text.
    fn behind(self, skipped: &str) -> Self {
        let start = Self::after(skipped, self.cause);
        Self {
            line: start.line + self.line - 1,
            column: match self.line {
                1 => start.column + self.column - 1,
                _ => self.column,
            },
            cause: start.cause,
        }
    }

    fn ill_formed(text: &str, error: &roxmltree::Error) -> Self {
        use roxmltree::Error::{NoRootNode, UnclosedRootNode, UnexpectedEndOfStream, UnknownToken};
        match error {
            NoRootNode => Self::after(text.trim_end(), "there is no XML element"),
            UnclosedRootNode | UnexpectedEndOfStream => Self::after(
                text.trim_end(),
                "the XML ends before its elements are closed",
            ),
            _ => Self {
                line: error.pos().row as usize,
                column: error.pos().col as usize,
                cause: match error {
                    UnknownToken(_) => {
                        "this is not XML, or it stands outside the one root element".to_owned()
                    }
                    _ => error
                        .to_string()
                        .replace(&format!(" at {}", error.pos()), ""),
                },
            },
        }
    }
}

/// Decodes XML by its byte order mark or its declaration, and else as UTF-8.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let decoded = decode_text(bytes, Some(declared_encoding(bytes)?));
    let Some(offset) = decoded.malformed_at else {
        return Ok(decoded.text);
    };
    if bytes.starts_with(b"\x1f\x8b") {
        return Err(Error::after(
            "",
            "this is compressed with gzip; unpack it first",
        ));
    }
    let cause = format!(
        "the bytes here are not {}; name the real encoding, as in <?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>",
        decoded.encoding.name()
    );
    Err(Error::after(&decoded.text[..offset], cause))
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding, Error> {
    let start = bytes.trim_ascii_start();
    if !start.starts_with(b"<?xml") {
        // The declaration may itself be in UTF-16.
        return Ok(detect_encoding(bytes).map_or(UTF_8, |found| found.encoding()));
    }
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(start).read_event() else {
        return Ok(UTF_8);
    };
    match (declaration.encoder(), declaration.encoding()) {
        // A declaration that could be read byte by byte is not in UTF-16, whatever it says.
        (Some(encoding), _) => Ok(encoding.output_encoding()),
        (None, Some(Ok(name))) => {
            let blank = String::from_utf8_lossy(&bytes[..bytes.len() - start.len()]);
            let cause = format!("the declared encoding {name:?} is unknown");
            Err(Error::after(&blank, cause))
        }
        (None, _) => Ok(UTF_8),
    }
}

/// Builds the tree of a well-formed document. Nothing outside `text` is ever loaded.
pub(crate) fn parse<'a>(text: &'a str, limits: &Limits) -> Result<Document<'a>, Error> {
    #[cfg(test)]
    PARSES.set(PARSES.get() + 1);
    // XML allows nothing before the declaration, but feeds often have a blank line there.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let content = text.trim_ascii_start();
    let blank = &text[..text.len() - content.len()];
    parse_content(content, limits).map_err(|error| error.behind(blank))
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
