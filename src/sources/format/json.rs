//! JSON as XML. A member is an element of its name, and an array repeats its member's element:
//!
//! ```text
//! {"id": 7, "tags": ["a", "b"], "note": null}  ->  <json><id>7</id><tags>a</tags><tags>b</tags></json>
//! ```

use std::borrow::Cow;

use json_event_parser::{JsonEvent, LowLevelJsonParser};

use crate::model::Limits;
use crate::sources::Error;
use crate::sources::format::text::check_size;
use crate::xml::write;

/// The element of a value that has no member's name.
const ITEM: &str = "item";

/// Converts a document, or JSON Lines. A single line can't be told from a document, so `is_lines`
/// says to read it as an array of one value.
pub(super) fn to_xml(text: &str, is_lines: bool, limits: &Limits) -> Result<String, Error> {
    let mut out = String::from("<json>");
    let start = out.len();
    let mut offset = 0;
    if !is_lines {
        offset = write_value(&mut out, text, 0, limits)?;
    }
    let is_done = |offset: usize| text[offset..].trim_ascii_start().is_empty();
    if !is_lines && !is_done(offset) {
        out.truncate(start);
        offset = 0;
    }
    while !is_done(offset) {
        let before = out.len();
        out.push_str("<item>");
        let end = write_value(&mut out, text, offset, limits)?;
        match text[offset..end].trim_ascii() {
            "null" => out.truncate(before),
            _ => out.push_str("</item>"),
        }
        offset = end;
    }
    out.push_str("</json>");
    Ok(out)
}

/// Appends one JSON document as the content of an element whose tags the caller writes. Fails once
/// `out` as a whole exceeds `limits.view_size`.
pub(in crate::sources) fn write_json(
    out: &mut String,
    text: &str,
    limits: &Limits,
) -> Result<(), Error> {
    let end = write_value(out, text, 0, limits)?;
    match text[end..].trim_ascii_start() {
        "" => Ok(()),
        _ => Err(invalid(text, end, "more follows the first value")),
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

/// Writes the value that starts at `start` as an element's content, and returns where it ends.
fn write_value(
    out: &mut String,
    text: &str,
    start: usize,
    limits: &Limits,
) -> Result<usize, Error> {
    let (mut parser, mut offset) = (LowLevelJsonParser::new(), start);
    let mut open: Vec<Container> = Vec::new();
    loop {
        let parsed = parser.parse_next(&text.as_bytes()[offset..], true);
        offset += parsed.consumed_bytes;
        let event = match parsed.event {
            Some(Ok(event)) => event,
            Some(Err(error)) => {
                let at = start + error.location().start.offset as usize;
                return Err(invalid(text, at, error.message()));
            }
            None => return Err(invalid(text, text.len(), "there is no value")),
        };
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
            return Ok(offset);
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
    let cause = match text.trim_ascii_start().starts_with('<') {
        true => "it looks like XML or HTML",
        false => cause,
    };
    Error::new(format_args!(
        "line {line}, column {column}: not JSON: {cause:.200}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Size;

    fn content(json: &str) -> String {
        let xml = to_xml(json, false, &Limits::default()).unwrap();
        xml["<json>".len()..xml.len() - "</json>".len()].to_owned()
    }

    #[test]
    fn members_and_items_become_elements() {
        for (json, xml) in [
            (
                r#"{"b": "Q&A", "a": {"c": true}, "n": null, "e": []}"#,
                "<b>Q&amp;A</b><a><c>true</c></a>",
            ),
            (
                r#"{"t": [1, null, {"x": 2}, [3, 4]]}"#,
                "<t>1</t><t><x>2</x></t><t><item>3</item><item>4</item></t>",
            ),
            ("[1, [2]]", "<item>1</item><item><item>2</item></item>"),
            (
                r#"{"up time": 0.50, "5": 9007199254740993, "": 1E400}"#,
                "<up_x0020_time>0.50</up_x0020_time><_x0035_>9007199254740993</_x0035_><_>1E400</_>",
            ),
            (r#""a\u0000\ud83d\ude00""#, "a\u{fffd}😀"),
        ] {
            assert_eq!(content(json), xml);
        }
    }

    #[test]
    fn json_lines_are_an_array() {
        let array = content(r#"[{"a": 1}, null, [2], 3]"#);
        assert_eq!(content("{\"a\": 1}\r\nnull\n\n[2]\n3"), array);
        let lines = |text| to_xml(text, true, &Limits::default()).unwrap();
        assert_eq!(lines("{\"a\": 1}\n"), "<json><item><a>1</a></item></json>");
        assert_eq!(lines("\n"), "<json></json>");
    }

    #[test]
    fn an_error_has_its_place() {
        for (json, start) in [
            ("{\"a\": 1}\n{\"é\": x}", "line 2, column 7: not JSON"),
            ("[1, 2", "line 1, column "),
            ("", "line 1, column 1: not JSON"),
            ("<html>", "line 1, column 1: not JSON: it looks like XML"),
        ] {
            let error = to_xml(json, false, &Limits::default()).unwrap_err();
            assert!(error.to_string().starts_with(start), "{error}");
        }
        write_json(&mut String::new(), "1 2", &Limits::default()).unwrap_err();
    }

    #[test]
    fn the_limits_stop_the_conversion() {
        let limits = Limits {
            view_size: Size(1000),
            ..Limits::default()
        };
        let repeating = format!("{{\"{}\": [{}0]}}", "k".repeat(100), "0,".repeat(100));
        assert!(
            to_xml(&repeating, false, &limits)
                .unwrap_err()
                .is_too_large()
        );
        let empty_lines = "{}\n".repeat(200);
        assert!(
            to_xml(&empty_lines, false, &limits)
                .unwrap_err()
                .is_too_large()
        );
        let error = to_xml(&"[".repeat(100_000), false, &Limits::default()).unwrap_err();
        assert!(error.to_string().contains("limits.xml_depth"), "{error}");
    }
}
