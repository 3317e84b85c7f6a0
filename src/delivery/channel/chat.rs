//! Markdown rendering, shared by the chat channels.

use super::item::NoticeItem;
use super::message::NoticeGroup;
use super::text::ZERO_WIDTH_SPACE;

/// The length in UTF-16 units, which is at least what any chat service counts as characters.
pub(super) fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Disables `@channel` and `@name` mentions, but leaves email addresses intact for copying.
pub(super) fn without_mentions(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut previous = ' ';
    for c in text.chars() {
        safe.push(c);
        if c == '@' && !previous.is_ascii_alphanumeric() {
            safe.push(ZERO_WIDTH_SPACE);
        }
        previous = c;
    }
    safe
}

/// Wraps text in a code span, where no Markdown dialect parses markup. Some dialects can't escape a
/// backtick there, so it is replaced by a look-alike.
pub(super) fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("`{}`", without_mentions(text).replace('`', "ˋ"))
}

/// One chat service's dialect of Markdown.
pub(super) struct Markdown {
    pub bold: &'static str,
    /// Escapes untrusted text, so that it is shown literally.
    pub verbatim: fn(&str) -> String,
    /// Formats a link from a trusted label and a URL.
    pub link: fn(&str, &str) -> String,
}

impl Markdown {
    pub fn group(&self, group: &NoticeGroup) -> String {
        let items: Vec<String> = group.items.iter().map(|item| self.item(item)).collect();
        items.join("\n\n")
    }

    /// The links are on the first line, because Slack folds the lines after the fifth.
    pub fn item(&self, item: &NoticeItem) -> String {
        let Self {
            bold,
            verbatim,
            link,
        } = self;
        let mut first = vec![format!(
            "{bold}{}{bold} {}",
            item.status,
            verbatim(&item.thing)
        )];
        first.extend(item.links().map(|(label, url)| link(label, url)));
        let mut lines = vec![first.join(" · ")];
        lines.extend(item.text.iter().map(|line| verbatim(line)));
        for (label, value) in &item.values {
            lines.push(format!("• {}", verbatim(&format!("{label}: {value}"))));
        }
        if item.more_values > 0 {
            lines.push(format!("• and {} more", item.more_values));
        }
        lines.push(item.when.clone());
        lines.join(if item.is_over { " · " } else { "\n" })
    }
}
