//! A message as plain text, for ntfy, pagers and the `$text` of HTTP channels.

use super::item::NoticeItem;
use super::message::Message;

pub(super) fn body(message: &Message) -> String {
    let mut paragraphs = Vec::new();
    for group in &message.groups {
        let mut lines = Vec::new();
        // A single subscription is already named in the subject.
        if message.groups.len() > 1 || message.omitted > 0 {
            lines.push(group.name.clone());
        }
        for item in &group.items {
            let headline = format!("{}: {}", item.status, item.thing);
            if item.is_over {
                lines.push(format!("{headline} · {}", item.when));
                continue;
            }
            lines.push(headline);
            lines.extend(details(item).map(|line| format!("  {line}")));
        }
        paragraphs.push(lines.join("\n"));
    }
    if let Some(omitted) = message.omitted_text() {
        paragraphs.push(format!("And {omitted}: {}", message.report.url));
    }
    paragraphs.join("\n\n")
}

/// The lines below an item's headline.
fn details(item: &NoticeItem) -> impl Iterator<Item = String> {
    let values = (item.values.iter()).map(|(label, value)| format!("{label}: {value}"));
    let more = (item.more_values > 0).then(|| format!("and {} more", item.more_values));
    let last = item.link.into_iter().chain([item.when.as_str()]);
    let lines = item.text.iter().cloned().chain(values).chain(more);
    lines.chain(last.map(str::to_owned))
}
