//! Entries of Atom, RSS and JSON feeds, and the payloads of the other presets for news and status.

use mail_parser::decoders::html::html_to_text;

use super::payload::Payload;
use crate::delivery::channel::Description;
use crate::delivery::template::web_url;
use crate::sources::feed::{child, child_text, link_of};
use crate::xml::{Node, write};

const MAX_SUMMARY_CHARS: usize = 400;
/// Without a title, this much of the summary is the headline.
const MAX_STAND_IN_CHARS: usize = 80;
const SUMMARIES: [&str; 5] = [
    "summary",
    "description",
    "content_text",
    "content",
    "content_html",
];
/// The tags that separate words.
const BLOCKS: &str = "p div li dt dd td th tr h1 h2 h3 h4 h5 h6 hr br blockquote pre figcaption";

pub(super) fn entry(payload: &Payload) -> Option<Description> {
    let entry = Some(payload.element).filter(|_| matches!(payload.name(), "entry" | "item"))?;
    // Without one of these it is a record, such as an item of a JSON array.
    let marks = [
        "link",
        "guid",
        "pubDate",
        "updated",
        "content_html",
        "content_text",
        "date_published",
    ];
    let has_title = child(entry, "title").is_some();
    let is_marked = marks.iter().any(|name| child(entry, name).is_some());
    let is_only_text = entry.children().filter(Node::is_element).all(|field| {
        matches!(
            field.tag_name().name(),
            "title" | "description" | "id" | "url" | "summary"
        )
    });
    let looks_like_entry = is_marked || (has_title && is_only_text);
    if !looks_like_entry && entry.tag_name().namespace().is_none() {
        return None;
    }
    let text = |name: &str| Some(plain_text(child(entry, name)?)).filter(|text| !text.is_empty());
    // Such as `content:encoded`, `dc:title`, or `media:description` within a `media:group`.
    let of_extension = |name: &str| {
        let is_named = |node: &Node| {
            node.tag_name().name() == name
                && node.tag_name().namespace() != entry.tag_name().namespace()
        };
        let texts = entry.descendants().filter(is_named).take(1).map(plain_text);
        texts.last().filter(|text| !text.is_empty())
    };
    let summary = (SUMMARIES.into_iter().find_map(text)).or_else(|| {
        ["encoded", "description", "summary"]
            .into_iter()
            .find_map(of_extension)
    });
    let title = (text("title").or_else(|| of_extension("title")))
        .or_else(|| Some(shortened(summary.as_ref()?, MAX_STAND_IN_CHARS)));
    let resolved = payload
        .document
        .root_element()
        .attribute("Link")
        .map(str::to_owned);
    let permalink =
        child(entry, "guid").filter(|guid| guid.attribute("isPermaLink") != Some("false"));
    let links = [
        resolved,
        link_of(entry),
        permalink.and_then(|_| child_text(entry, "guid")),
        child_text(entry, "external_url"),
        child(entry, "enclosure").and_then(|file| Some(file.attribute("url")?.to_owned())),
    ];
    let mut values = payload.evidence();
    let is_shown = |name: &str| name == "title" || SUMMARIES.contains(&name);
    values.retain(|(label, value)| value != "present" && !label.split(' ').any(is_shown));
    let summary = summary.filter(|summary| Some(summary) != title.as_ref());
    Some(Description {
        text: summary.map(|summary| shortened(&summary, MAX_SUMMARY_CHARS)),
        link: links.iter().flatten().find_map(|link| web_url(link)),
        title,
        values,
        ..Description::default()
    })
}

/// A title or a summary as one line without markup.
fn plain_text(field: Node) -> String {
    let mut source = field.text().unwrap_or_default().to_owned();
    let has_elements = field.first_element_child().is_some();
    if has_elements {
        source.clear();
        write::subtree(&mut source, field, write::Placement::default());
    }
    let is_atom = field
        .parent()
        .is_some_and(|entry| entry.tag_name().name() == "entry");
    let is_literal = match field.attribute("type") {
        _ if has_elements => false,
        Some(kind) => !kind.contains("html"),
        None => is_atom || field.tag_name().name() == "content_text",
    };
    if !is_literal {
        source = html_to_text(&prepare_html(&source));
    }
    let text: String = source.chars().map(as_windows_1252).collect();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// `html_to_text` takes every `<` for the start of a tag, joins the words of adjacent blocks, and
/// shows the content of a `style` or `script` that has attributes.
fn prepare_html(html: &str) -> String {
    // RSS does not say which texts are HTML. In one without tags, `<` is a character.
    let lower = html.to_ascii_lowercase();
    let tags = ["</", "/>", "<br", "<p>", "<li>", "<img", "<!--"];
    let has_tags = tags.iter().any(|tag| lower.contains(tag));
    let mut parts = html.split('<');
    let mut prepared = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name = part.split(|c: char| c == '>' || c.is_whitespace()).next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        let is_tag =
            has_tags && name.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c));
        prepared.push_str(match name.as_str() {
            _ if !is_tag => "&lt;",
            "style" => "<style><",
            "script" => "<script><",
            name if BLOCKS.split(' ').any(|one| one == name.trim_matches('/')) => "<br><",
            _ => "<",
        });
        prepared.push_str(part);
    }
    prepared
}

/// Publishers write `&#146;` for an apostrophe. Browsers read such control characters as Windows-1252.
fn as_windows_1252(c: char) -> char {
    if !('\u{80}'..='\u{9f}').contains(&c) {
        return c;
    }
    let bytes = [c as u8];
    let (text, _) = encoding_rs::WINDOWS_1252.decode_without_bom_handling(&bytes);
    text.chars().next().unwrap_or(c)
}

/// Cuts at a word's end, where the text has words.
fn shortened(text: &str, max_chars: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(max_chars) else {
        return text.to_owned();
    };
    let end = text[..end]
        .rfind(' ')
        .filter(|space| *space > end / 2)
        .unwrap_or(end);
    format!("{}…", &text[..end])
}

pub(super) fn prometheus_alert(payload: &Payload) -> Option<Description> {
    let labels = child(payload.element, "fingerprint").and(child(payload.element, "labels"))?;
    let annotation = |name| child_text(child(payload.element, "annotations")?, name);
    let name = [
        child_text(labels, "alertname"),
        child_text(labels, "instance"),
    ];
    let name = Vec::from_iter(name.into_iter().flatten()).join(" on ");
    let pair = |label: Node| Some((label.tag_name().name().to_owned(), label.text()?.to_owned()));
    Some(Description {
        title: annotation("summary").or((!name.is_empty()).then_some(name)),
        text: annotation("description"),
        link: child_text(payload.element, "generatorURL").and_then(|link| web_url(&link)),
        values: payload.fields(&[("Status", "status")]),
        fields: labels
            .children()
            .filter(Node::is_element)
            .filter_map(pair)
            .collect(),
        ..Description::default()
    })
}

/// A component or an incident of Statuspage.
pub(super) fn status_page(payload: &Payload) -> Option<Description> {
    let text = |name| child_text(payload.element, name);
    let name = text("page_id").and(text("name"))?;
    let page = payload.document.root_element().attribute("Page");
    let value = |(label, name): (&str, _)| Some((label.to_owned(), text(name)?.replace('_', " ")));
    Some(Description {
        title: Some(page.map_or(name.clone(), |page| format!("{page}: {name}"))),
        // The newest update comes first.
        text: child(payload.element, "incident_updates")
            .and_then(|update| child_text(update, "body")),
        link: text("shortlink").and_then(|link| web_url(&link)),
        values: [("Status", "status"), ("Impact", "impact")]
            .into_iter()
            .filter_map(value)
            .collect(),
        ..Description::default()
    })
}

#[cfg(test)]
mod tests {
    use crate::delivery::description::tests::described;

    #[test]
    fn an_entry_reads_as_text() {
        let long = "word ".repeat(200);
        for (entry, expected) in [
            (
                "<item><title>Q&amp;amp;A: Vec&lt;T></title><guid>https://example.org/1</guid>
                 <description>&lt;p>Mail &lt;b>is&lt;/b> down.&lt;/p>&lt;ul>&lt;li>EU&lt;li>US&lt;/ul></description></item>",
                "Q&A: Vec<T> | Mail is down. EU US | https://example.org/1".to_owned(),
            ),
            (
                "<item><title>It&#146;s slow</title>
                 <description>&lt;div>1 &lt; 2&lt;/div>again</description></item>",
                "It’s slow | 1 < 2 again".to_owned(),
            ),
            (
                "<item xmlns:x='urn:x'><guid>1</guid><x:title>Down</x:title><enclosure url='https://example.org/1'/>
                 <x:encoded><![CDATA[<style type='text/css'>b {}</style>Mail<BR>is<H2>down]]></x:encoded></item>",
                "Down | Mail is down | https://example.org/1".to_owned(),
            ),
            (
                "<entry><title type='xhtml'><div>A <b>big</b> one</div></title><link href='javascript:x'/>
                 <summary>&lt;b>as typed&lt;/b></summary></entry>",
                "A big one | <b>as typed</b>".to_owned(),
            ),
            (
                &format!("<item><url>https://example.org/1</url><content_text>{long}</content_text></item>"),
                format!("{}… | {}… | https://example.org/1", &long[..79], &long[..399]),
            ),
        ] {
            assert_eq!(described("1", entry, "/*/*[not(contains(title, 'z'))]"), expected);
        }
    }

    #[test]
    fn an_alert_of_prometheus_and_a_component_are_named() {
        let alert = "<Alert><status>firing</status><labels><alertname>Full</alertname><instance>db1</instance></labels><fingerprint>9f</fingerprint></Alert>";
        assert_eq!(
            described("9f", alert, "/*"),
            "Full on db1 | Status: firing | alertname: Full | instance: db1"
        );
        let component = "<Component><name>API</name><status>major_outage</status><page_id>p</page_id></Component>";
        assert_eq!(
            described("k3", component, "/*"),
            "API | Status: major outage"
        );
    }
}
