//! What the chat channels share.

use reqwest::StatusCode;

use super::http::Verdict;
use super::story::{Group, Item};
use super::text::ZERO_WIDTH_SPACE;

/// A chat service that refuses a message will refuse it again, unless it is busy or down.
pub(super) fn judge(status: StatusCode, _body: &str) -> Verdict {
    match status {
        _ if status.is_success() => Verdict::Delivered,
        StatusCode::GONE => Verdict::Gone,
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Verdict::Retry,
        _ if status.is_server_error() => Verdict::Retry,
        _ => Verdict::Refused,
    }
}

/// Services differ in what they call a character; UTF-16 units are never too few.
pub(super) fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Breaks `@channel` and `@name`, and leaves email addresses fit to copy.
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

/// A code span, the one place where no dialect of Markdown sees markup. Not all of them can escape
/// a backtick there, so it becomes its look-alike.
pub(super) fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("`{}`", without_mentions(text).replace('`', "ˋ"))
}

/// How one service's Markdown is written.
pub(super) struct Dialect {
    pub bold: &'static str,
    /// Shows others' text as it is.
    pub verbatim: fn(&str) -> String,
    /// Takes our own label, and a URL.
    pub link: fn(&str, &str) -> String,
}

impl Dialect {
    pub fn group(&self, group: &Group) -> String {
        let items: Vec<String> = group.items.iter().map(|item| self.item(item)).collect();
        items.join("\n\n")
    }

    fn item(&self, item: &Item) -> String {
        let Self {
            bold,
            verbatim,
            link,
        } = self;
        let mut lines = vec![format!(
            "{bold}{}{bold} {}",
            item.status,
            verbatim(&item.thing)
        )];
        for (label, value) in &item.values {
            lines.push(format!("• {}", verbatim(&format!("{label}: {value}"))));
        }
        if item.more_values > 0 {
            lines.push(format!("• and {} more", item.more_values));
        }
        let mut last = vec![item.when.clone(), link("Details", item.url)];
        last.extend(item.acknowledge_url.map(|url| link("Acknowledge", url)));
        lines.push(last.join(" · "));
        lines.join("\n")
    }
}
