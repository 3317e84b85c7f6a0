//! Ready-made settings for well-known formats.
//!
//! Their expressions use no prefixes, so each fits every version of its format and no binding of
//! the service can change them.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::model::{Mode, Namespaces, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum PresetName {
    Atom,
    Rss,
    Cap,
    Ganglia,
    GocdbDowntimes,
    OsgDowntimes,
}

/// What a source has for each key that it does not set itself.
pub(super) struct Preset {
    pub event_type: Option<&'static str>,
    pub mode: Mode,
    pub allow_empty: bool,
    pub every: Span,
    pub split: &'static str,
    pub empty_view: Option<&'static str>,
    pub key: Option<&'static str>,
    /// For a payload without `key`. It is unique within one source only.
    pub local_key: Option<&'static str>,
    pub time: Option<&'static str>,
    pub fields: &'static [(&'static str, &'static str)],
    pub next: Option<&'static str>,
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
        }
    }
}

/// The usual prefixes of the presets' formats. They are always bound, so that no subscription
/// breaks when a source is deleted.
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
};

/// Someone else's server, which often has nothing to tell.
const FEED: Preset = Preset {
    allow_empty: true,
    every: Span::minutes(5),
    ..PLAIN
};

// Extensions have their own `id`, `link` and `title`, hence the tests of the namespace.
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
    ..FEED
};

// `guid` is optional, and where it is no URI it is often a number that other feeds use too. All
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
    ..FEED
};

// The key is the form in which CAP's `references` names an alert.
const CAP: Preset = Preset {
    event_type: Some("Alert"),
    mode: Mode::Stream,
    every: Span::minutes(1),
    split: "//alert[identifier]",
    empty_view: Some("/feed[not(entry)] | /alerts[not(*)]"),
    key: Some(
        "concat(normalize-space(sender), ',', normalize-space(identifier), ',', normalize-space(sent))",
    ),
    time: Some("sent"),
    fields: &[("Follows", "references")],
    ..FEED
};

// Clusters on private networks reuse host names.
const GANGLIA: Preset = Preset {
    event_type: Some("Host"),
    split: "//CLUSTER/HOST",
    empty_view: Some("/GANGLIA_XML"),
    key: Some("concat(../@NAME, '/', @NAME)"),
    time: Some("@REPORTED"),
    fields: &[("Cluster", "../@NAME")],
    ..PLAIN
};

// One downtime is listed once for each service that it affects. Even the last page links to a next.
// Each of GOCDB's other methods answers with `results` too.
const GOCDB_DOWNTIMES: Preset = Preset {
    event_type: Some("Downtime"),
    split: "/results/DOWNTIME",
    empty_view: Some("/results[not(*[local-name() != 'meta'])]"),
    key: Some("concat(@PRIMARY_KEY, '/', HOSTNAME, '/', SERVICE_TYPE)"),
    time: Some("INSERT_DATE"),
    next: Some("/results[DOWNTIME]/meta/link[@rel = 'next']/@href"),
    ..FEED
};

// Either time may read "Not Available".
const OSG_DOWNTIMES: Preset = Preset {
    event_type: Some("Downtime"),
    split: "/Downtimes/*/Downtime",
    empty_view: Some("/Downtimes"),
    key: Some("concat(ID, '/', ResourceName)"),
    time: Some("(CreatedTime | UpdateTime)[contains(., ':')][last()]"),
    fields: &[("Period", "substring-before(local-name(..), 'Downtimes')")],
    ..FEED
};
