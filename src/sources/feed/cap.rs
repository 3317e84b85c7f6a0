//! The Common Alerting Protocol: how its messages name each other, and how long they are in force.

use super::entry::{child_text, link_of};
use crate::engine::StreamFacts;
use crate::model::Span;
use crate::xml::Node;
use crate::xpath::read_time;

/// CAP leaves it to the recipient how long an alert without `expires` is in force.
const DEFAULT_VALIDITY: Span = Span::days(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MessageType {
    Alert,
    Update,
    Cancel,
}

pub(crate) fn message_type(alert: Node) -> MessageType {
    match child_text(alert, "msgType")
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "update" => MessageType::Update,
        "cancel" => MessageType::Cancel,
        _ => MessageType::Alert,
    }
}

/// Adds what CAP defines to the facts, whose `until` is that of the source's expression.
pub(in crate::sources) fn describe(alert: Node, facts: &mut StreamFacts) {
    let text = |name| child_text(alert, name).unwrap_or_default();
    let sender = text("sender");
    facts.name = Some(name(&sender, &text("identifier")));
    facts.sent = read_time(&text("sent"));
    facts.until = facts
        .until
        .or(facts.sent.map(|sent| sent + DEFAULT_VALIDITY));
    let message_type = message_type(alert);
    facts.supersedes = match message_type {
        MessageType::Alert => Vec::new(),
        _ => references(&text("references"), &sender),
    };
    if message_type == MessageType::Cancel {
        (facts.is_news, facts.until) = (false, None);
    }
}

/// A message's name leaves out `sent`, which references often spell in another way.
fn name(sender: &str, identifier: &str) -> String {
    format!("{},{}", sender.trim(), identifier.trim())
}

/// The names in a list of `sender,identifier,sent`. Some senders list only identifiers.
fn references(list: &str, own_sender: &str) -> Vec<String> {
    if !list.contains(',') {
        return list
            .split_whitespace()
            .map(|one| name(own_sender, one))
            .collect();
    }
    let (mut parts, mut names) = (list.split(',').map(str::trim), Vec::new());
    let mut sender = parts.next();
    while let Some((from, identifier)) = sender.zip(parts.next()) {
        names.push(name(from, identifier));
        let after_time = parts
            .next()
            .and_then(|sent| sent.split_once(char::is_whitespace));
        sender = after_time.map(|(_, next)| next).or_else(|| parts.next());
    }
    names
}

/// The link from an entry of an index feed to its alert, as it is written.
pub(in crate::sources) fn alert_link(entry: Node) -> Option<String> {
    let is_cap = |node: &Node| {
        let media_type = node.attribute("type").unwrap_or_default();
        media_type.contains("cap+xml") || media_type.contains("common-alerting-protocol")
    };
    let mut typed = entry.children().filter(is_cap);
    let typed = typed.find_map(|link| {
        ["href", "url", "src"]
            .into_iter()
            .find_map(|name| link.attribute(name))
    });
    typed
        .map(|link| link.trim().to_owned())
        .or_else(|| link_of(entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_however_they_are_spaced() {
        for list in [
            "Met Office,a,2026-01-05T10:00:00Z\n Met Office,b,2026-01-05T11:00:00-00:00",
            "Met Office, a, 2026-01-05T10:00:00Z, Met Office, b, 2026-01-05T11:00:00Z",
            "a b",
        ] {
            assert_eq!(
                references(list, "Met Office"),
                ["Met Office,a", "Met Office,b"]
            );
        }
    }
}
