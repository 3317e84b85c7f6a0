//! What lets someone who knows no XPath subscribe.

mod outline;
mod path;
#[cfg(test)]
mod testing;

pub(crate) use outline::{Outline, outline};

/// `text` in at most `most` characters and an ellipsis.
fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
