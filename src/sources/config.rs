//! A `[[source]]` table, as it is written.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;
use super::nats::Start;
use super::preset::PresetName;
use crate::model::{Mode, Span};
use crate::qoi::{Mapping, RateRange};

/// Where a source's views come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Kind {
    Sql,
    Http,
    Tcp,
    File,
    Push,
    Broker,
    Nats,
}

/// docs/sources.md and the pages of the kinds describe each key. One that is not written stays
/// `None`, so that a preset can fill it in.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceConfig {
    pub name: String,
    #[schema(inline)]
    pub kind: Kind,
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub preset: Option<PresetName>,
    pub mode: Option<Mode>,
    #[schema(value_type = Option<String>)]
    pub stale_after: Option<Span>,
    #[schema(value_type = Option<String>)]
    pub blind_after: Option<Span>,

    pub sampling_rate: Option<RateRange>,
    pub declares: Option<BTreeMap<String, f64>>,
    pub expect_things: Option<usize>,
    pub budget: Option<f64>,
    pub mappings: Option<BTreeMap<String, Mapping>>,

    pub split: Option<String>,
    pub key: Option<String>,
    pub rename: Option<String>,
    pub time: Option<String>,
    pub time_format: Option<String>,
    pub fields: Option<BTreeMap<String, String>>,
    pub namespace: Option<String>,

    pub url: Option<String>,
    #[schema(value_type = Option<String>)]
    pub every: Option<Span>,
    #[schema(value_type = Option<String>)]
    pub timeout: Option<Span>,
    pub gone_after: Option<u32>,
    pub allow_empty: Option<bool>,

    pub query: Option<String>,
    pub view: Option<String>,
    pub nest: Option<Vec<NestConfig>>,
    pub cursor: Option<String>,
    pub cursor_overlap: Option<u32>,

    pub headers: Option<BTreeMap<String, String>>,
    pub next: Option<String>,
    #[schema(value_type = Option<String>)]
    pub ca_file: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    pub cert_file: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    pub key_file: Option<PathBuf>,

    #[schema(value_type = Option<String>)]
    pub expire: Option<Span>,

    pub token: Option<String>,
    pub filter: Option<String>,

    pub subjects: Option<Vec<String>>,
    pub stream: Option<String>,
    #[schema(inline)]
    pub start: Option<Start>,
    #[schema(value_type = Option<String>)]
    pub credentials_file: Option<PathBuf>,
}

/// A `[[source.nest]]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NestConfig {
    pub path: String,
    pub query: Option<String>,
    pub view: Option<String>,
}

impl SourceConfig {
    /// Refuses the first key that would have no effect on a source of this kind.
    pub(super) fn check_keys(&self) -> Result<(), Error> {
        use Kind::{Broker, File, Http, Nats, Push, Sql, Tcp};
        const POLLED: &[Kind] = &[Sql, Http, Tcp, File];
        const CUT: &[Kind] = &[Sql, Http, Tcp, File, Push, Nats];
        const REACHED: &[Kind] = &[Sql, Http, Tcp, File, Broker, Nats];
        const CERTIFIED: &[Kind] = &[Http, Broker, Nats];
        let keys: [(&str, bool, &[Kind]); _] = [
            (
                "preset",
                self.preset.is_some(),
                &[Http, Tcp, File, Push, Nats],
            ),
            ("url", self.url.is_some(), REACHED),
            ("every", self.every.is_some(), POLLED),
            ("timeout", self.timeout.is_some(), POLLED),
            ("gone_after", self.gone_after.is_some(), POLLED),
            ("allow_empty", self.allow_empty.is_some(), POLLED),
            ("query", self.query.is_some(), &[Sql]),
            ("view", self.view.is_some(), &[Sql]),
            ("nest", self.nest.is_some(), &[Sql]),
            ("cursor", self.cursor.is_some(), &[Sql]),
            ("cursor_overlap", self.cursor_overlap.is_some(), &[Sql]),
            ("headers", self.headers.is_some(), &[Http]),
            ("next", self.next.is_some(), &[Http]),
            ("ca_file", self.ca_file.is_some(), CERTIFIED),
            ("cert_file", self.cert_file.is_some(), CERTIFIED),
            ("key_file", self.key_file.is_some(), CERTIFIED),
            ("split", self.split.is_some(), CUT),
            ("key", self.key.is_some(), CUT),
            ("rename", self.rename.is_some(), CUT),
            ("time", self.time.is_some(), CUT),
            ("fields", self.fields.is_some(), CUT),
            ("namespace", self.namespace.is_some(), CUT),
            ("budget", self.budget.is_some(), POLLED),
            ("token", self.token.is_some(), &[Broker, Nats]),
            ("filter", self.filter.is_some(), &[Broker]),
            ("expire", self.expire.is_some(), &[Push, Nats]),
            ("subjects", self.subjects.is_some(), &[Nats]),
            ("stream", self.stream.is_some(), &[Nats]),
            ("start", self.start.is_some(), &[Nats]),
            ("credentials_file", self.credentials_file.is_some(), &[Nats]),
        ];
        for (key, is_set, kinds) in keys {
            if is_set && !kinds.contains(&self.kind) {
                let kinds: Vec<&str> = kinds.iter().map(|kind| kind.into_str()).collect();
                let cause = format!(
                    "has no meaning for kind {}, only for {}",
                    self.kind,
                    kinds.join(", ")
                );
                return Err(Error::of(key, cause));
            }
        }
        Ok(())
    }

    pub(super) fn required_url(&self) -> Result<&str, Error> {
        let url = self
            .url
            .as_deref()
            .map(str::trim)
            .filter(|url| !url.is_empty());
        url.ok_or_else(|| Error::of("url", format_args!("is needed for kind {}", self.kind)))
    }
}

/// Leaves out the rest, since `url` and `headers` may hold credentials.
impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceConfig")
            .field("name", &self.name)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
