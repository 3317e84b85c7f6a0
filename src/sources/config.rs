//! A `[[source]]` table as the user wrote it, in TOML or JSON.

use std::collections::HashSet;
use std::fmt;
use std::sync::LazyLock;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{AdditionalProperties, ObjectBuilder, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::keys::Properties;
use super::{Error, SourceKind, registry, secrets};

/// A table whose keys are all known and of the right types. Building a source from it checks that
/// they suit its kind, and reads them into the kind's structs.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct SourceConfig {
    pub name: String,
    pub kind: SourceKind,
    /// The other keys that are set.
    #[serde(flatten)]
    pub(super) table: toml::Table,
}

static PROPERTIES: LazyLock<Properties> = LazyLock::new(|| {
    let first = vec![
        ("name".into(), String::schema()),
        ("kind".into(), SourceKind::schema()),
    ];
    let mut all = [first, registry::all_properties()].concat();
    let mut seen = HashSet::new();
    all.retain(|(key, _)| seen.insert(key.clone()));
    all
});
static KEYS: LazyLock<Vec<&str>> =
    LazyLock::new(|| PROPERTIES.iter().map(|(key, _)| key.as_str()).collect());

impl SourceConfig {
    /// The keys of all kinds, each with the schema of its value.
    pub fn all_keys() -> &'static [(String, RefOr<Schema>)] {
        &PROPERTIES
    }

    /// The value of `key`, if it is set and a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.table.get(key)?.as_str()
    }

    /// A copy with `***` in place of each secret.
    pub fn without_secrets(&self) -> Self {
        let mut shown = self.clone();
        // Every kind's, because a key may be set on a kind that doesn't accept it.
        for kind in SourceKind::ALL {
            kind.info().secrets.hide_keys(&mut shown.table);
        }
        self.kind.info().secrets.hide_url(&mut shown.table);
        shown
    }

    /// Replaces secrets that are blank or `***` with those of `saved`, provided that both name the
    /// same servers.
    pub fn restore_secrets(&mut self, saved: Option<&Self>) -> Result<(), Error> {
        let saved = saved.map(|saved| (saved.kind.info().secrets, &saved.table));
        secrets::restore(self.kind.info().secrets, &mut self.table, saved)
    }

    pub fn copy_readers(&mut self, from: &Self) {
        self.table.remove("readers");
        let readers = from.table.get_key_value("readers");
        (self.table).extend(readers.map(|(key, value)| (key.clone(), value.clone())));
    }

    /// Sets the secret that the source signs in with.
    pub fn set_password(&mut self, password: &str) -> Result<(), Error> {
        self.kind
            .info()
            .secrets
            .set_password(&mut self.table, password)
    }

    /// Refuses a key that only other kinds accept.
    pub(super) fn check_keys(&self) -> Result<(), Error> {
        let Some(key) = self.table.keys().find(|key| !self.kind.accepts(key)) else {
            return Ok(());
        };
        let kinds = SourceKind::ALL.iter().filter(|kind| kind.accepts(key));
        let kinds: Vec<&str> = kinds.map(|kind| kind.into_str()).collect();
        let cause = format!(
            "has no meaning for kind {}, only for {}",
            self.kind,
            kinds.join(", ")
        );
        Err(Error::of(key, cause))
    }
}

impl<'de> Deserialize<'de> for SourceConfig {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_struct("SourceConfig", &KEYS, TableVisitor)
    }
}

struct TableVisitor;

impl<'de> Visitor<'de> for TableVisitor {
    type Value = SourceConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("struct SourceConfig")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SourceConfig, A::Error> {
        let (mut name, mut kind, mut table) = (None, None, toml::Table::new());
        let mut seen = HashSet::new();
        while let Some(KnownKey(key)) = map.next_key()? {
            match key {
                _ if !seen.insert(key) => return Err(de::Error::duplicate_field(key)),
                "name" => name = Some(map.next_value()?),
                "kind" => kind = Some(map.next_value()?),
                _ => table
                    .extend(registry::read_value(key, &mut map)?.map(|value| (key.into(), value))),
            }
        }
        Ok(SourceConfig {
            name: name.ok_or_else(|| de::Error::missing_field("name"))?,
            kind: kind.ok_or_else(|| de::Error::missing_field("kind"))?,
            table,
        })
    }
}

/// Refuses an unknown key while it is being read, so that the error has the key's position.
struct KnownKey(&'static str);

impl<'de> Deserialize<'de> for KnownKey {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let key = String::deserialize(input)?;
        let known = KEYS.iter().find(|known| **known == key);
        known
            .map(|known| Self(known))
            .ok_or_else(|| de::Error::unknown_field(&key, &KEYS))
    }
}

impl PartialSchema for SourceConfig {
    fn schema() -> RefOr<Schema> {
        let object = ObjectBuilder::new()
            .description(Some(
                "A `[[source]]` table. docs/sources.md says which keys each kind accepts.",
            ))
            .additional_properties(Some(AdditionalProperties::FreeForm(false)))
            .required("name")
            .required("kind");
        let properties = PROPERTIES.iter().cloned();
        properties
            .fold(object, |object, (key, schema)| object.property(key, schema))
            .into()
    }
}

impl ToSchema for SourceConfig {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        registry::referenced_schemas(schemas);
    }
}

/// Omits the other keys, which may hold credentials.
impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceConfig")
            .field("name", &self.name)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
