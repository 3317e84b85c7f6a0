//! JSON as XML. A member is an element of its name, and an array repeats its member's element:
//!
//! ```text
//! {"id": 7, "tags": ["a", "b"], "note": null}  ->  <json><id>7</id><tags>a</tags><tags>b</tags></json>
//! ```

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use json_event_parser::{JsonEvent, LowLevelJsonParser};
use serde::Deserializer;
use serde::de::{IgnoredAny, Visitor};

use crate::model::Limits;
use crate::sources::Error;
use crate::sources::format::input::check_size;
use crate::xml::write;

/// The element of a value that has no member's name.
const ITEM: &str = "item";

/// Appends one JSON document as the content of an element whose tags the caller writes. Fails once
/// `out` as a whole exceeds `limits.view_size`.
pub(in crate::sources) fn write_json(
    out: &mut String,
    text: &str,
    limits: &Limits,
) -> Result<(), Error> {
    let mut reader = Reader::new(text, limits);
    reader.write_value(out)?;
    match reader.is_done() {
        true => Ok(()),
        false => Err(invalid(text, reader.offset, "more follows the first value")),
    }
}

/// An object or an array that is being written.
struct Container<'a> {
    /// The element that ends with it, unless its parent writes that.
    element: Option<Cow<'a, str>>,
    /// The element of the next value within it.
    child: Cow<'a, str>,
    is_object: bool,
}

pub(super) struct Reader<'a> {
    text: &'a str,
    offset: usize,
    limits: &'a Limits,
    /// Also read trailing commas, and strings with raw line breaks or unknown escapes.
    pub is_lenient: bool,
    pub first_flaw: Option<Error>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, limits: &'a Limits) -> Self {
        Self {
            text,
            offset: 0,
            limits,
            is_lenient: false,
            first_flaw: None,
        }
    }

    /// Converts a document, or JSON Lines. A single line can't be told from a document, so
    /// `is_lines` says to read it as an array of one value.
    pub fn convert(&mut self, is_lines: bool) -> Result<String, Error> {
        let mut out = String::from("<json>");
        if !is_lines {
            self.write_value(&mut out)?;
            if !self.is_done() {
                (out, self.offset) = ("<json>".into(), 0);
            }
        }
        while !self.is_done() {
            let (before, start) = (out.len(), self.offset);
            out.push_str("<item>");
            self.write_value(&mut out)?;
            match self.text[start..self.offset].trim_ascii() {
                "null" => out.truncate(before),
                _ => out.push_str("</item>"),
            }
        }
        Ok(out + "</json>")
    }

    fn is_done(&self) -> bool {
        self.text[self.offset..].trim_ascii_start().is_empty()
    }

    fn next_event(&mut self, parser: &mut LowLevelJsonParser) -> Result<JsonEvent<'a>, Error> {
        let (text, start) = (self.text, self.offset);
        let parsed = parser.parse_next(&text.as_bytes()[start..], true);
        self.offset += parsed.consumed_bytes;
        let error = match parsed.event {
            Some(Ok(event)) => return Ok(event),
            Some(Err(error)) => error,
            None => return Err(invalid(text, text.len(), "there is no value")),
        };
        let consumed = &text[start..text.floor_char_boundary(self.offset)];
        let token = consumed.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
        let flaw = || invalid(text, start + consumed.len() - token.len(), error.message());
        let is_bad_string =
            token.starts_with('"') && serde_json::from_str::<String>(token).is_err();
        let is_trailing_comma = matches!(token, "}" | "]") && consumed.contains(',');
        // JSON's grammar allows half a surrogate pair, which a program leaves when it cuts a text.
        if !is_bad_string || serde_json::from_str::<IgnoredAny>(token).is_err() {
            if !(self.is_lenient && (is_bad_string || is_trailing_comma)) {
                return Err(flaw());
            }
            self.first_flaw.get_or_insert_with(flaw);
        }
        // The parser has skipped the string, so an empty one takes its place in the grammar. After
        // a trailing comma it has the closing event ready.
        let stand_in: &[u8] = if is_bad_string { b"\"\"" } else { b"" };
        match parser.parse_next(stand_in, false).event {
            Some(Ok(JsonEvent::String(_))) => Ok(JsonEvent::String(lossy_string(token).into())),
            Some(Ok(JsonEvent::ObjectKey(_))) => {
                Ok(JsonEvent::ObjectKey(lossy_string(token).into()))
            }
            Some(Ok(event)) => Ok(event),
            _ => Err(flaw()),
        }
    }

    /// Writes the next value as an element's content.
    fn write_value(&mut self, out: &mut String) -> Result<(), Error> {
        let (mut parser, limits) = (LowLevelJsonParser::new(), self.limits);
        let mut open: Vec<Container> = Vec::new();
        loop {
            let event = self.next_event(&mut parser)?;
            let name = open.last().map(|parent| &parent.child);
            match event {
                JsonEvent::ObjectKey(key) => {
                    if let Some(object) = open.last_mut() {
                        object.child = element_name(key);
                    }
                }
                JsonEvent::Null => {}
                JsonEvent::Boolean(true) => leaf(out, name, "true"),
                JsonEvent::Boolean(false) => leaf(out, name, "false"),
                JsonEvent::String(value) | JsonEvent::Number(value) => leaf(out, name, &value),
                JsonEvent::StartArray if open.last().is_some_and(|parent| parent.is_object) => {
                    let child = name.cloned().unwrap_or_default();
                    open.push(Container {
                        element: None,
                        child,
                        is_object: false,
                    });
                }
                JsonEvent::StartArray | JsonEvent::StartObject => {
                    let element = name.cloned();
                    if let Some(name) = &element {
                        out.extend(["<", name, ">"]);
                    }
                    open.push(Container {
                        element,
                        child: ITEM.into(),
                        is_object: event == JsonEvent::StartObject,
                    });
                }
                JsonEvent::EndArray | JsonEvent::EndObject => {
                    if let Some(name) = open.pop().and_then(|closed| closed.element) {
                        out.extend(["</", &name, ">"]);
                    }
                }
            }
            check_size(out, limits)?;
            if open.is_empty() {
                return Ok(());
            }
            // An array and an object within it make one level of elements.
            if open.len() > limits.xml_depth.saturating_mul(2) {
                return Err(Error::new(format_args!(
                    "the JSON nests more than {} deep (limits.xml_depth)",
                    limits.xml_depth
                )));
            }
        }
    }
}

/// Decodes a quoted string that is not valid. With an unknown escape, it stays as it is written.
fn lossy_string(quoted: &str) -> String {
    struct Bytes;

    impl Visitor<'_> for Bytes {
        type Value = String;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            // Each of a surrogate's three bytes would become a replacement character.
            Ok(String::from_utf8_lossy(bytes).replace("\u{FFFD}\u{FFFD}\u{FFFD}", "\u{FFFD}"))
        }
    }

    let decoded = serde_json::Deserializer::from_str(quoted).deserialize_bytes(Bytes);
    decoded.unwrap_or_else(|_| quoted.trim_matches('"').to_owned())
}

fn element_name(key: Cow<str>) -> Cow<str> {
    match &*key {
        "" => "_".into(),
        name if write::is_name(name) => key,
        other => write::name(other).into_owned().into(),
    }
}

fn leaf(out: &mut String, name: Option<&Cow<str>>, value: &str) {
    let Some(name) = name else {
        return write::text(out, value);
    };
    out.extend(["<", name, ">"]);
    write::text(out, value);
    out.extend(["</", name, ">"]);
}

fn invalid(text: &str, offset: usize, cause: &str) -> Error {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    let starts_with = |words: &[&str]| {
        words
            .iter()
            .any(|one| text[before.len()..].starts_with(one))
    };
    let cause = match cause {
        _ if text.trim_ascii().is_empty() => "it is empty",
        _ if text.trim_ascii_start().starts_with('<') => "it looks like XML or HTML",
        _ if starts_with(&["NaN", "Infinity", "-Inf"]) => {
            "NaN and Infinity are no JSON; write null"
        }
        _ if starts_with(&["//", "/*", "#"]) => "comments are not allowed",
        _ if starts_with(&["```"]) => "remove the Markdown fence around it",
        _ if starts_with(&["'"]) => "strings need double quotes",
        other => other,
    };
    Error::new(format_args!(
        "line {line}, column {column}: not JSON: {cause:.200}"
    ))
}
