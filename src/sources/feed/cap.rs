//! The Common Alerting Protocol: how its messages name each other, and how long they are in force.

use url::Url;

use super::entry::{child_text, link_of, resolve};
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

/// The link from an entry of an index feed to its alert. An entry may also link to a page for
/// people, so a link with CAP's media type comes first, and then one with XML's.
pub(in crate::sources) fn alert_link(entry: Node, feed: &Url) -> Option<Url> {
    let typed = |wanted: &str| {
        let has_type = |node: &Node| {
            node.attribute("type")
                .is_some_and(|one| one.contains(wanted))
        };
        entry.children().filter(has_type).find_map(|link| {
            let mut targets = ["href", "url", "src"].into_iter();
            Some((
                link,
                targets.find_map(|name| link.attribute(name))?.to_owned(),
            ))
        })
    };
    let permalink = || {
        let id = child_text(entry, "guid").or_else(|| child_text(entry, "id"));
        id.filter(|id| id.starts_with("http"))
    };
    let types = ["cap+xml", "common-alerting-protocol", "/xml"];
    let (element, link) = (types.into_iter().find_map(typed))
        .or_else(|| Some((entry, link_of(entry).or_else(permalink)?)))?;
    resolve(element, &link, Some(feed.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_links_to_its_alert_rather_than_to_its_page() {
        let feed = "https://example.org/feed".parse().unwrap();
        for entry in [
            "<entry xml:base='cap/'><link href='1'/></entry>",
            "<entry><link href='1.html'/><link rel='related' type='text/xml' href='cap/1'/></entry>",
            "<item><link>1.html</link><enclosure type='application/cap+xml' url='cap/1'/></item>",
            "<item><guid>https://example.org/cap/1</guid></item>",
        ] {
            let document = crate::xml::Document::parse(entry).unwrap();
            let link = alert_link(document.root_element(), &feed).unwrap();
            assert_eq!(link.as_str(), "https://example.org/cap/1");
        }
    }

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
