//! Default settings for well-known formats.
//!
//! Their expressions use no prefixes, so they fit every version of a format, and `[namespaces]`
//! can't change their meaning.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::format::Format;
use super::split::Content;
use crate::model::{Mode, Namespaces, Span};

#[derive(
    Clone,
    Copy,
    Debug,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PresetName {
    Atom,
    Rss,
    Cap,
    Ganglia,
    GocdbDowntimes,
    OsgDowntimes,
    JsonFeed,
    Statuspage,
    StatuspageIncidents,
    Alertmanager,
}

/// The defaults for keys that a source does not set.
pub(super) struct Preset {
    pub event_type: Option<&'static str>,
    pub mode: Mode,
    pub allow_empty: bool,
    pub every: Span,
    pub split: &'static str,
    pub empty_view: Option<&'static str>,
    pub key: Option<&'static str>,
    /// The fallback for a payload without `key`. It is unique only within one source.
    pub local_key: Option<&'static str>,
    pub time: Option<&'static str>,
    pub fields: &'static [(&'static str, &'static str)],
    pub next: Option<&'static str>,
    pub format: Format,
    pub content: Content,
    /// The names of the entries' element, for reading a polled document that is not well-formed.
    pub entries: &'static [&'static str],
    /// Evaluated in place of `split`, whose text is stored and so can't change.
    pub selection: Option<&'static str>,
    /// An expression that gives a warning about a document, or nothing.
    pub warning: Option<&'static str>,
    pub rename: Option<&'static str>,
    pub until: Option<&'static str>,
    pub expire: Option<Span>,
}

impl Preset {
    pub fn named(name: Option<PresetName>) -> &'static Self {
        match name {
            None => &PLAIN,
            Some(PresetName::Atom) => &ATOM,
            Some(PresetName::Rss) => &RSS,
            Some(PresetName::Cap) => &CAP,
            Some(PresetName::Ganglia) => &GANGLIA,
            Some(PresetName::GocdbDowntimes) => &GOCDB_DOWNTIMES,
            Some(PresetName::OsgDowntimes) => &OSG_DOWNTIMES,
            Some(PresetName::JsonFeed) => &JSON_FEED,
            Some(PresetName::Statuspage) => &STATUSPAGE,
            Some(PresetName::StatuspageIncidents) => &STATUSPAGE_INCIDENTS,
            Some(PresetName::Alertmanager) => &ALERTMANAGER,
        }
    }
}

/// The usual prefixes of the presets' formats. They are always bound, so that deleting a source
/// breaks no subscription.
pub(crate) fn preset_prefixes() -> Namespaces {
    owned(&[
        ("atom", "http://www.w3.org/2005/Atom"),
        ("cap", "urn:oasis:names:tc:emergency:cap:1.2"),
        ("cap11", "urn:oasis:names:tc:emergency:cap:1.1"),
        ("content", "http://purl.org/rss/1.0/modules/content/"),
        ("dc", "http://purl.org/dc/elements/1.1/"),
        ("georss", "http://www.georss.org/georss"),
    ])
}

pub(super) fn owned(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
    pairs.iter().map(owned).collect()
}

const PLAIN: Preset = Preset {
    event_type: None,
    mode: Mode::State,
    allow_empty: false,
    every: Span::seconds(30),
    split: "/*",
    empty_view: None,
    key: None,
    local_key: None,
    time: None,
    fields: &[],
    next: None,
    format: Format::Xml,
    content: Content::Plain,
    entries: &[],
    selection: None,
    warning: None,
    rename: None,
    until: None,
    expire: None,
};

/// The base for public feeds, which are polled less often and may be empty.
const FEED: Preset = Preset {
    allow_empty: true,
    every: Span::minutes(5),
    ..PLAIN
};

// Extensions have their own `id`, `link` and `title` elements, hence the namespace tests.
const ATOM: Preset = Preset {
    event_type: Some("Entry"),
    mode: Mode::Stream,
    split: "/feed/entry | /entry",
    empty_view: Some("/feed"),
    key: Some("id[namespace-uri() = namespace-uri(..)][contains(., ':')]"),
    local_key: Some(
        "id[namespace-uri() = namespace-uri(..)] | link[not(../id)]/@href | title[not(../id | ../link)]",
    ),
    time: Some("updated | published[not(../updated)]"),
    content: Content::Entries,
    entries: &["entry"],
    ..FEED
};

// `guid` is optional, and if it is not a URI, it is often a number that other feeds use too. All
// items may share one `link`.
const RSS: Preset = Preset {
    event_type: Some("Item"),
    mode: Mode::Stream,
    split: "/rss/channel/item | /RDF/item",
    empty_view: Some("/rss/channel | /RDF/channel"),
    key: Some(
        "guid[contains(., '://') or starts-with(., 'urn:') or starts-with(., 'tag:')] | @*[local-name() = 'about']",
    ),
    local_key: Some(
        "normalize-space(concat(guid, ' ', \
         self::*[not(normalize-space(guid))]/link[namespace-uri() = namespace-uri(..)], ' ', \
         self::*[not(normalize-space(guid))]/title[namespace-uri() = namespace-uri(..)], ' ', \
         self::*[not(normalize-space(guid) or title)]/description))",
    ),
    time: Some("pubDate | date[not(../pubDate)]"),
    content: Content::Entries,
    entries: &["item"],
    selection: Some("(/rss | /RDF)/item | (/rss | /RDF)/channel/item | /rss/channel/items/item"),
    ..FEED
};

// The key has the form in which CAP's `references` names an alert. `Ack` and `Error` are
// a recipient's answers to a message, and not warnings.
const CAP: Preset = Preset {
    event_type: Some("Alert"),
    mode: Mode::Stream,
    every: Span::minutes(1),
    split: "//alert[identifier]",
    empty_view: Some(
        "/feed[not(entry)] | /rss/channel[not(item)] | /alerts[not(*)] | //alert[identifier]",
    ),
    key: Some(
        "concat(normalize-space(sender), ',', normalize-space(identifier), ',', normalize-space(sent))",
    ),
    time: Some("sent"),
    fields: &[("Follows", "references")],
    content: Content::CapAlerts,
    entries: &["alert", "entry", "item"],
    selection: Some(
        "//alert[identifier][not(status[translate(normalize-space(), 'ACTUL', 'actul') != 'actual'] \
         | msgType[normalize-space() = 'Ack' or normalize-space() = 'Error'])]",
    ),
    until: Some("info/expires"),
    ..FEED
};

// The key includes the cluster, since clusters on private networks reuse host names.
const GANGLIA: Preset = Preset {
    event_type: Some("Host"),
    split: "//CLUSTER/HOST",
    empty_view: Some("/GANGLIA_XML"),
    key: Some("concat(../@NAME, '/', @NAME)"),
    time: Some("@REPORTED"),
    fields: &[("Cluster", "../@NAME")],
    entries: &["HOST"],
    warning: Some(
        "substring(concat('gmetad gives only sums for ', //*[HOSTS][not(.//HOST)]/@NAME, \
         ', and no hosts; poll its own gmetad or gmond, or set scalable off'), \
         1 div boolean(//*[HOSTS][not(.//HOST)]))",
    ),
    ..PLAIN
};

// A downtime is listed once for each affected service. Even the last page has a `next` link.
// GOCDB's other methods also answer with `results`, hence the strict `empty_view`.
const GOCDB_DOWNTIMES: Preset = Preset {
    event_type: Some("Downtime"),
    split: "/results/DOWNTIME",
    empty_view: Some("/results[not(*[local-name() != 'meta'])]"),
    key: Some("concat(@PRIMARY_KEY, '/', HOSTNAME, '/', SERVICE_TYPE)"),
    time: Some("INSERT_DATE"),
    next: Some("/results[DOWNTIME]/meta/link[@rel = 'next']/@href"),
    entries: &["DOWNTIME"],
    ..FEED
};

// Either time may be the text "Not Available".
const OSG_DOWNTIMES: Preset = Preset {
    event_type: Some("Downtime"),
    split: "/Downtimes/*/Downtime",
    empty_view: Some("/Downtimes"),
    key: Some("concat(ID, '/', ResourceName)"),
    time: Some("(CreatedTime | UpdateTime)[contains(., ':')][last()]"),
    fields: &[("Period", "substring-before(local-name(..), 'Downtimes')")],
    entries: &["Downtime"],
    ..FEED
};

const JSON_FEED: Preset = Preset {
    event_type: Some("Item"),
    mode: Mode::Stream,
    format: Format::Json,
    content: Content::Entries,
    split: "/json/items",
    empty_view: Some("/json[contains(version, 'jsonfeed')]"),
    rename: Some("item"),
    key: Some("id[contains(., '://') or starts-with(., 'urn:') or starts-with(., 'tag:')]"),
    local_key: Some("id | url[not(../id)] | title[not(../id | ../url)]"),
    time: Some("date_modified | date_published[not(../date_modified)]"),
    ..FEED
};

// For `summary.json` and `components.json`. Components in different groups may have one name.
const STATUSPAGE: Preset = Preset {
    event_type: Some("Component"),
    every: Span::minutes(1),
    format: Format::Json,
    split: "/json/components",
    // A page always has components.
    empty_view: Some("false()"),
    rename: Some("Component"),
    key: Some("id"),
    fields: &[("Page", "../page/name")],
    ..PLAIN
};

// For `summary.json` and `incidents/unresolved.json`, which an incident leaves when it is resolved.
const STATUSPAGE_INCIDENTS: Preset = Preset {
    event_type: Some("StatusIncident"),
    allow_empty: true,
    split: "/json/incidents",
    empty_view: Some("/json[page][status or not(components)]"),
    rename: Some("Incident"),
    ..STATUSPAGE
};

// It has no `time`, since an alert that fires again after a false end keeps its `startsAt`.
// Alertmanager repeats a firing alert within its retention of five days, so only resolved ones expire.
const ALERTMANAGER: Preset = Preset {
    event_type: Some("PrometheusAlert"),
    format: Format::Json,
    split: "/json/alerts",
    empty_view: Some("/json[receiver]"),
    rename: Some("Alert"),
    key: Some("fingerprint"),
    expire: Some(Span::days(7)),
    ..PLAIN
};
