//! Making untrusted text safe to show on one line.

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

/// An unterminated bidirectional control would reverse the words that follow the text.
fn is_bidi_control(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Truncates a response or an error to fit a row of the history.
pub(super) fn detail(text: &str) -> String {
    line(text, 300)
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
