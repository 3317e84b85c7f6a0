use super::identity::identify;
use super::*;
use crate::xml::Document;

/// Reads `guid|link|title|hour|text`, where any part may be empty or left off.
fn entry(parts: &str) -> Entry {
    let element = |(name, text): (&str, &str)| match (name, text) {
        (_, "") => String::new(),
        ("link", path) if !path.contains("://") => {
            format!("<link>https://example.org{path}</link>")
        }
        ("pubDate", hour) => format!("<pubDate>2026-01-05 {hour}</pubDate>"),
        _ => format!("<{name}>{text}</{name}>"),
    };
    let names = ["guid", "link", "title", "pubDate", "description"];
    let content = String::from_iter(names.into_iter().zip(parts.split('|')).map(element));
    let xml = format!("<item>{content}</item>");
    Entry::read(Document::parse(&xml).unwrap().root_element())
}

fn recognized(stored: &[&str], view: &[&str]) -> Vec<Option<usize>> {
    let known = |parts: &&str| KnownEntry {
        key: String::new(),
        entry: entry(parts),
        is_listed: true,
        origin: Origin::OwnSource,
    };
    let entries = Vec::from_iter(view.iter().map(|parts| entry(parts)));
    identify(
        &Vec::from_iter(&entries),
        &Vec::from_iter(stored.iter().map(known)),
    )
}

#[test]
fn an_edited_entry_is_the_same_entry() {
    for (before, after) in [
        ("1|/a|Outage|10:00", "1|/b|All is well again|10:00"),
        ("1|/|Investigating|10:00", "1|/|Resolved|12:00"),
        (
            "http://example.org/1||Outage",
            "https://example.org/1||Outage",
        ),
        ("x81|/a|Outage|10:00", "k27|/a?utm_source=rss|Outage|10:00"),
        ("1|/a|Outage|10:00", "2|https://example.com/a|Outage|10:00"),
        ("|/a|Outage|10:00", "1|/a|Outage|10:00"),
        ("1|/a|Outage|10:00", "2|/a|Outage|10:05"),
        ("1||Outage|10:00|Mail", "2||Outage|10:05|Mail"),
        ("1|/a|Mial outage|10:00", "2|/a|Mail outage|10:00"),
        ("|/a|Outage", "|https://www.example.org/a|Outage"),
        ("|/a?PHPSESSID=1|Outage", "|/a?PHPSESSID=2|Outage"),
        ("|/a|Mial outage", "|/a|Mail outage"),
        ("|/a|Outage|10:00", "|/a|Power cut in Bari|10:00"),
        ("|/a|Outage|10:00", "|/a|Outage|15:00"),
        ("||Mial outage|10:00", "||Mail outage|10:00"),
        ("||Outage|10:00|4 comments", "||Outage|10:00|5 comments"),
        ("|/|Outage|10:00", "|/|Outage|10:05"),
    ] {
        assert_eq!(recognized(&[before], &[after]), [Some(0)], "{after}");
    }
}

#[test]
fn another_entry_is_new_whatever_it_shares() {
    for (before, after) in [
        ("1|/a|Mail outage|10:00", "1|/b|Disk full|11:00"),
        ("1|/a|Outage|10:00", "2|/a|Outage|15:00"),
        ("1|/a|Outage|10:00|Mail", "2|/a|Outage|10:01|Disks"),
        ("1||Outage|10:00", "2||Outage|10:01"),
        ("1||Outage|10:00", "2||Outage|10:00"),
        ("|/a|Outage|10:00", "|/b|Outage|10:00"),
        ("|/a?sid=1|Outage", "|/a?sid=2|Outage"),
        ("|/|Mail outage|10:00", "|/|Disk outage|10:00"),
        ("|/news|1.8 is out|10:00", "|/news|1.9 is out|11:00"),
        ("|/|Outage|10:00", "|/|Outage|15:00"),
        ("||Outage|10:00|Mail", "||Outage|10:05|Disks"),
        ("||Outage||Mail", "||Outage||Disks"),
    ] {
        assert_eq!(recognized(&[before], &[after]), [None], "{after}");
    }
}

#[test]
fn entries_that_share_a_guid_or_a_link_are_told_apart_in_any_order() {
    let [a, b, c] = ["x|/a|A|10:00", "x|/b|B|10:00", "x|/c|C|10:00"];
    assert_eq!(recognized(&[a], &[b, a]), [None, Some(0)]);
    assert_eq!(
        recognized(&[a, b], &[c, "x|/b|B, resolved|10:00"]),
        [None, Some(1)]
    );
    for [old, again] in [
        ["|/status|Outage|10:00", "|/status|Outage|10:01"],
        ["1|/status|Outage|10:00", "2|/status|Outage|10:01"],
    ] {
        assert_eq!(recognized(&[old], &[again, old]), [None, Some(0)]);
    }
}

#[test]
fn a_relative_link_is_resolved_against_the_nearest_base() {
    let feed = "https://feeds.example.org/a/feed".parse().unwrap();
    for (xml, link) in [
        (
            "<feed><entry><link href='1'/></entry></feed>",
            Some("https://feeds.example.org/a/1"),
        ),
        (
            "<feed xml:base='https://example.org/n/'><entry xml:base='x/'><link rel='edit' href='e'/><link href='1'/></entry></feed>",
            Some("https://example.org/n/x/1"),
        ),
        (
            "<channel><link>https://example.org/blog/</link><item><link>/1</link></item></channel>",
            Some("https://example.org/1"),
        ),
        (
            "<rss><channel><link>https://example.org/</link></channel><item><link>1</link></item></rss>",
            Some("https://example.org/1"),
        ),
        (
            "<channel><item xmlns:a='http://www.w3.org/2005/Atom'><link/><a:link href='1'/></item></channel>",
            Some("https://feeds.example.org/a/1"),
        ),
        (
            "<channel><item><link>https://example.org/1</link></item></channel>",
            None,
        ),
    ] {
        let document = Document::parse(xml).unwrap();
        let entry = document.root_element().children().last().unwrap();
        let resolved = absolute_link(entry, Some(&feed));
        assert_eq!(resolved.as_ref().map(url::Url::as_str), link);
    }
}
