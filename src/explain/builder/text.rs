//! Truncates text for display.

/// Truncates `text` to `max` characters, and appends an ellipsis if it was longer.
pub(crate) fn shortened(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
