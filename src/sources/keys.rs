//! The keys of a `[[source]]` table that several kinds share. docs/sources.md describes them.
//!
//! A table is flat, and each of these structs reads its own keys from it, as does the struct of
//! the source's kind. Every field is optional, so that a preset can supply a default.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;

use super::Error;
use super::preset::PresetName;
use crate::model::{Mode, Span};
use crate::qoi::{PropertyMapping, RateRange};

/// Keys, each with the schema of its value.
pub(super) type Properties = Vec<(String, RefOr<Schema>)>;

/// A struct whose fields are keys of a source's table. Its schema supplies their names.
pub(super) trait Keys: DeserializeOwned + Serialize + ToSchema {
    fn properties() -> Properties {
        match Self::schema() {
            RefOr::T(Schema::Object(object)) => object.properties.into_iter().collect(),
            _ => Vec::new(),
        }
    }

    fn has(key: &str) -> bool {
        Self::properties().iter().any(|(name, _)| name == key)
    }

    /// Reads the struct's own keys, and ignores the others.
    fn from_table(table: &toml::Table) -> Result<Self, Error> {
        table.clone().try_into().map_err(Error::new)
    }
}

impl<T: DeserializeOwned + Serialize + ToSchema> Keys for T {}

/// The keys of every kind, besides `name` and `kind`.
#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct CommonKeys {
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub mode: Option<Mode>,
    /// The groups that may read the type. Without it, every user may.
    pub readers: Option<BTreeSet<String>>,
    #[schema(value_type = Option<String>)]
    pub stale_after: Option<Span>,
    #[schema(value_type = Option<String>)]
    pub blind_after: Option<Span>,
    /// How long each thing's earlier events are kept.
    #[schema(value_type = Option<String>)]
    pub history: Option<Span>,
    pub sampling_rate: Option<RateRange>,
    pub declares: Option<BTreeMap<String, f64>>,
    pub expect_things: Option<usize>,
    pub mappings: Option<BTreeMap<String, PropertyMapping>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct PresetKeys {
    pub preset: Option<PresetName>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct SplitKeys {
    pub split: Option<String>,
    pub key: Option<String>,
    pub rename: Option<String>,
    pub time: Option<String>,
    pub time_format: Option<String>,
    pub until: Option<String>,
    pub fields: Option<BTreeMap<String, String>>,
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct PollKeys {
    #[schema(value_type = Option<String>)]
    pub every: Option<Span>,
    #[schema(value_type = Option<String>)]
    pub timeout: Option<Span>,
    pub gone_after: Option<u32>,
    pub allow_empty: Option<bool>,
    pub budget: Option<f64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct TlsKeys {
    #[schema(value_type = Option<String>)]
    pub ca_file: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    pub cert_file: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    pub key_file: Option<PathBuf>,
}

/// Refuses a duration of zero.
pub(super) fn above_zero(key: &str, span: Option<Span>) -> Result<Option<Span>, Error> {
    match span {
        Some(Span::ZERO) => Err(Error::of(key, "must be above zero")),
        _ => Ok(span),
    }
}

/// Deserializes a `T` that has only `key`. The value comes straight from the parser, so an error
/// keeps its line, column and path, which `#[serde(flatten)]` would lose by buffering.
pub(super) fn read_field<'de, T: Keys, A: MapAccess<'de>>(
    key: &str,
    map: &mut A,
) -> Result<Option<toml::Value>, A::Error> {
    let field = T::deserialize(MapAccessDeserializer::new(OneEntry {
        key: Some(key),
        map,
    }))?;
    let mut table = toml::Table::try_from(field).map_err(de::Error::custom)?;
    Ok(table.remove(key))
}

/// A map of one entry: `key`, with the next value of `map`.
struct OneEntry<'a, A> {
    key: Option<&'a str>,
    map: &'a mut A,
}

impl<'de, A> MapAccess<'de> for OneEntry<'_, A>
where
    A: MapAccess<'de>,
{
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let key = self.key.take().map(StrDeserializer::new);
        key.map(|key| seed.deserialize(key)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
