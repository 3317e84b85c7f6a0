//! Making untrusted text safe to show, and writing times and lists.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use crate::model::{Time, plain_error};

/// Inserted into markup such as `@all`, it invisibly stops a renderer from recognizing it.
pub(super) const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// Returns `text` as one line of at most `max` characters, ending in an ellipsis if truncated.
pub(super) fn line(text: &str, max: usize) -> String {
    let mut characters = text
        .split(|c: char| c.is_whitespace() || c.is_control() || is_bidi_control(c))
        .filter(|word| !word.is_empty())
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(max).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Splits `text` into lines that are safe to show, of at most `max` characters in all.
pub(super) fn lines(text: &str, max: usize) -> Vec<String> {
    let kept = match text.trim().chars().nth(max) {
        Some(_) => text.trim().chars().take(max - 1).chain(['…']).collect(),
        None => text.trim().to_owned(),
    };
    let mut lines = Vec::from_iter(kept.lines().map(|text| line(text, max)));
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    lines
}

pub(crate) fn local_time(time: Time, zone: &TimeZone) -> String {
    let local = time.timestamp().to_zoned_datetime(zone.clone());
    local.strftime("%-d %b %H:%M %Z").to_string()
}

/// "a, b and 3 more". An abridged report gives no number, because not all its names are loaded.
pub(crate) fn list<'a>(
    names: impl Iterator<Item = &'a String>,
    max_length: usize,
    is_abridged: bool,
) -> String {
    let mut seen = HashSet::new();
    let mut names = names.filter(|name| seen.insert(*name)).peekable();
    let mut list = names
        .next()
        .map_or_else(String::new, |first| line(first, max_length));
    while let Some(name) =
        names.next_if(|name| list.chars().count() + name.chars().count() < max_length)
    {
        list = format!("{list}, {}", line(name, max_length));
    }
    match names.count() {
        _ if is_abridged => format!("{list} and more"),
        0 => list,
        omitted => format!("{list} and {omitted} more"),
    }
}

/// An unterminated bidirectional control would reverse the words that follow the text.
fn is_bidi_control(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A response or an error in plain words, truncated to fit a row of the history.
pub(super) fn detail(text: &str) -> String {
    line(&plain_error(text), 300)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_no_breaks_and_a_bounded_length() {
        assert_eq!(line(" a\r\nb\0\u{2028}c\u{202e}\t", 20), "a b c");
        assert_eq!(line("àèìòù", 5), "àèìòù");
        assert_eq!(line("àèìòù!", 5), "àèìò…");
        assert_eq!(line("\n", 5), "");
    }
}
