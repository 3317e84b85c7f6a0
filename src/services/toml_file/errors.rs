//! Rewrites the errors of the TOML parser and of serde so that they say how to fix the file.

use serde::de::DeserializeOwned;

use crate::model::nearest;

/// Characters that get in by copying from a web page or a word processor, each with its advice.
const LOOKALIKES: [(&str, &str); 2] = [
    ("“”„‘’", "a curly quote; write a straight \" or '"),
    (
        "\u{a0}\u{2009}\u{200b}\u{202f}\u{3000}",
        "a special space; write an ordinary one",
    ),
];

/// Returns the byte offset in `text` to point at, and the message.
pub(super) fn syntax_error(error: &toml::de::Error, text: &str) -> (usize, String) {
    let offset = error.span().map_or(0, |span| span.start);
    let message = error.message();
    if message.contains("escaped value") || message.contains("unicode value") {
        let advice = "between double quotes, \\ begins an escape; use single quotes, or write \\\\";
        return (offset, advice.to_owned());
    }
    let before = text.get(..offset).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    // Lookalikes are harmless inside a string or a comment.
    let bare = line.split(['"', '\'', '#']).next().unwrap_or_default();
    let lookalike = LOOKALIKES.iter().find_map(|(letters, advice)| {
        let column = bare.find(|letter| letters.contains(letter))?;
        Some((start + column, format!("this is {advice}")))
    });
    lookalike.unwrap_or_else(|| (offset, message.to_owned()))
}

/// Rewrites a deserialization error. `T` is the type of the whole file.
pub(in crate::services) fn content_error<T: DeserializeOwned>(message: &str) -> String {
    // Serde gives the known keys or values only in its message: "unknown field `a`, expected one of
    // `b`, `c`".
    let mut parts = message.split('`');
    let what = match parts.next() {
        Some("unknown field ") => "key",
        Some("unknown variant ") => "value",
        _ => return type_error(message).unwrap_or_else(|| message.to_owned()),
    };
    let mut names = parts.step_by(2);
    let given = names.next().unwrap_or_default();
    let advice = match nearest(given, names.clone()) {
        _ if what == "key" && is_top_level_key::<T>(given) => {
            return format!("`{given}` is no key of this section; move it above the first one");
        }
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("known here: {}", names.collect::<Vec<_>>().join(", ")),
    };
    format!("unknown {what} `{given}`; {advice}")
}

fn is_top_level_key<T: DeserializeOwned>(key: &str) -> bool {
    toml::from_str::<T>(&format!("{key:?} = []"))
        .err()
        .is_none_or(|error| error.message().starts_with("invalid type"))
}

/// Rewrites serde's "invalid type: integer `1`, expected a string", leaving out the value, which
/// may be a password.
fn type_error(message: &str) -> Option<String> {
    let types = message.strip_prefix("invalid type: ")?;
    let (found, expected) = types.rsplit_once(", expected ")?;
    let advice = match expected {
        "a string" | "path string" => "text in quotes",
        "a boolean" => "true or false, without quotes",
        "u8" | "u16" | "u32" | "u64" | "usize" | "i64" => "a whole number, without quotes",
        "f64" => "a number, without quotes",
        "a sequence" if found == "map" => "a list of tables, each headed in [[double brackets]]",
        "a sequence" => "a list in [brackets]",
        _ if expected == "a map" || expected.starts_with("struct ") => {
            "a table, headed in [single brackets] or written in {braces}"
        }
        _ => expected,
    };
    Some(format!("expected {advice}"))
}
