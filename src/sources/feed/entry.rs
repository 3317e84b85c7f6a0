//! The parts of an entry by which it is recognized, in any of the feed formats.

use url::Url;

use crate::model::Time;
use crate::sources::fingerprint::digest;
use crate::xml::Node;
use crate::xpath::read_time;

/// Longer titles are cut to this many characters, which bounds the cost of comparing two.
const MAX_TITLE_CHARS: usize = 200;
const ATOM_NAMESPACE: &str = "http://www.w3.org/2005/Atom";
/// Parameters of a link that tell of its reader, and not of its page.
const READER_PARAMETERS: [&str; 8] = [
    "utm_",
    "fbclid=",
    "gclid=",
    "mc_cid=",
    "mc_eid=",
    "phpsessid=",
    "jsessionid=",
    "sessionid=",
];

/// A part that the entry lacks is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    /// Its `guid` or `id`, without a URL's scheme and `www.`.
    pub(super) id: String,
    /// Without the scheme, `www.` and the parameters that track readers.
    pub(super) link: String,
    /// In lower case, with single spaces. Without a title, the start of the text stands in.
    pub(super) title: String,
    /// A hash of its summary or content.
    pub(super) text: Option<u128>,
    /// When it was published, or else last updated.
    pub date: Option<Time>,
    /// It links to the feed's own site, and not to a page of its own.
    pub(super) links_to_site: bool,
}

impl Entry {
    pub fn read(entry: Node) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|name| child_text(entry, name));
        let about = entry.attributes().find(|one| one.name() == "about");
        let id = first(&["guid", "id"]).or(about.map(|one| one.value().to_owned()));
        let text = first(&[
            "description",
            "summary",
            "content",
            "content_text",
            "content_html",
        ]);
        let title = first(&["title"]).or(text.clone()).unwrap_or_default();
        let title = Vec::from_iter(title.split_whitespace()).join(" ");
        let link = comparable(&link_of(entry).unwrap_or_default());
        let dates = [
            "published",
            "pubDate",
            "date_published",
            "issued",
            "date",
            "updated",
            "date_modified",
        ];
        let date = |name: &str| {
            let mut elements = entry.children().filter(|node| node.is_element());
            let element =
                elements.find(|node| node.tag_name().name().eq_ignore_ascii_case(name))?;
            // A month alone, as in `2026-01`, can't show that an entry is older than a baseline.
            read_time(
                element
                    .text()
                    .filter(|text| text.trim().len() > "2026-01".len())?,
            )
        };
        Self {
            id: without_scheme(&id.unwrap_or_default()).to_owned(),
            title: title
                .chars()
                .take(MAX_TITLE_CHARS)
                .collect::<String>()
                .to_lowercase(),
            text: text.map(|text| digest([text])),
            date: dates.into_iter().find_map(date),
            links_to_site: !link.contains(['/', '?', '#'])
                || site_of(entry).is_some_and(|site| comparable(&site) == link),
            link,
        }
    }

    /// Whether a feed that lists both lists one entry twice, as Atom allows for its revisions.
    pub fn is_version_of(&self, other: &Self) -> bool {
        let is_same = (&self.id, &self.link, &self.title) == (&other.id, &other.link, &other.title);
        is_same && (!self.id.is_empty() || self == other)
    }
}

/// The children of this name in the parent's own namespace. Extensions have their own `id`, `link`
/// and `title`.
fn children<'a>(parent: Node<'a>, name: &str) -> impl Iterator<Item = Node<'a>> {
    let name = (parent.tag_name().namespace(), name);
    let elements = parent.children().filter(|node| node.is_element());
    elements.filter(move |node| (node.tag_name().namespace(), node.tag_name().name()) == name)
}

pub(crate) fn child<'a>(parent: Node<'a>, name: &str) -> Option<Node<'a>> {
    children(parent, name).next()
}

/// The trimmed text of the first such child, unless that is empty.
pub(crate) fn child_text(parent: Node, name: &str) -> Option<String> {
    text_of(child(parent, name)?)
}

fn text_of(element: Node) -> Option<String> {
    let texts = element.descendants().filter(|node| node.is_text());
    let text = String::from_iter(texts.filter_map(|node| node.text()));
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// The element that links to the entry's page, and the link as it is written.
fn link_element(entry: Node<'_>) -> Option<(Node<'_>, String)> {
    let is_page = |link: &Node| link.attribute("rel").is_none_or(|rel| rel == "alternate");
    // RSS borrows Atom's `link`.
    let borrowed = entry.children().filter(|node| {
        node.tag_name().name() == "link" && node.tag_name().namespace() == Some(ATOM_NAMESPACE)
    });
    let links = (children(entry, "link").chain(borrowed))
        .filter(is_page)
        .chain(children(entry, "url"));
    let mut links = links.filter_map(|link| match link.attribute("href") {
        Some(target) => Some((link, target.trim().to_owned())),
        None => Some((link, text_of(link)?)),
    });
    links.next()
}

/// The link to an entry's page, as it is written.
pub(crate) fn link_of(entry: Node) -> Option<String> {
    link_element(entry).map(|(_, link)| link)
}

/// The link to the site that the entry's feed belongs to.
fn site_of(entry: Node) -> Option<String> {
    // It comes before the entries, and searching them all for each would take quadratic time.
    let parent = entry.parent()?;
    let channel = (parent.children().take(64)).find(|node| node.tag_name().name() == "channel");
    let siblings = channel.unwrap_or(parent).children().take(64);
    let mut sites = siblings.filter(|node| {
        matches!(node.tag_name().name(), "link" | "home_page_url")
            && node.attribute("rel").is_none_or(|rel| rel == "alternate")
    });
    sites.find_map(|site| {
        site.attribute("href")
            .map(str::to_owned)
            .or_else(|| text_of(site))
    })
}

/// The entry's link as a whole URL, if it is written as a relative one. `document` is where the
/// feed was read.
pub(in crate::sources) fn absolute_link(entry: Node, document: Option<&Url>) -> Option<Url> {
    let (element, link) = link_element(entry)?;
    if Url::parse(&link).is_ok() {
        return None;
    }
    let site = site_of(entry).and_then(|site| Url::parse(&site).ok());
    // Only Atom defines the base. In the other formats, publishers mean their site.
    let base = match entry.tag_name().name() {
        "entry" => document.cloned().or(site),
        _ => site.or(document.cloned()),
    };
    resolve(element, &link, base)
}

/// Resolves a link against `base` and the `xml:base` attributes around its element.
pub(super) fn resolve(element: Node, link: &str, base: Option<Url>) -> Option<Url> {
    let bases = element
        .ancestors()
        .filter_map(|node| node.attribute("xml:base"));
    let steps = Vec::from_iter([link].into_iter().chain(bases));
    let join =
        |base: Option<Url>, step: &&str| Url::options().base_url(base.as_ref()).parse(step).ok();
    steps.iter().rev().fold(base, join)
}

fn without_scheme(url: &str) -> &str {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    rest.map_or(url, |rest| rest.strip_prefix("www.").unwrap_or(rest))
}

fn is_about_reader(parameter: &str) -> bool {
    let parameter = parameter.to_ascii_lowercase();
    // A short `sid` names a story, and a long one is a forum's session.
    let is_session = parameter
        .strip_prefix("sid=")
        .is_some_and(|id| id.len() == 32);
    is_session
        || READER_PARAMETERS
            .iter()
            .any(|start| parameter.starts_with(*start))
}

fn comparable(link: &str) -> String {
    let (address, fragment) = link.split_once('#').unwrap_or((link, ""));
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let query = Vec::from_iter(query.split('&').filter(|one| !is_about_reader(one))).join("&");
    let mut link = without_scheme(path).trim_end_matches('/').to_owned();
    for (mark, part) in [("?", query.as_str()), ("#", fragment)] {
        if !part.is_empty() {
            link.extend([mark, part]);
        }
    }
    link
}
