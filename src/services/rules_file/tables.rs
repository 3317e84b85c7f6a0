//! A file's tables as JSON, and errors that give their place in the file.

use std::collections::HashMap;
use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::names::numbered;
use super::outcome::Kind;
use crate::model::decode_text;
use crate::services::subscription_json::SubscriptionJson;
use crate::services::toml_file::{self, Variables};
use crate::services::{Result, ServiceError};

/// Stands for the value of a variable in an import, which has none.
pub(super) const UNKNOWN: &str = "${…}";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sections {
    channel: Vec<toml::Table>,
    subscription: Vec<toml::Table>,
    mute: Vec<toml::Table>,
}

/// Keeps `channel` in a subscription from being taken for a misplaced section.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoKeys {}

/// A table's kind, and its position among the file's tables of that kind.
#[derive(Clone, Copy)]
pub(super) struct Place(pub Kind, pub usize);

pub(super) struct Table {
    pub place: Place,
    /// What identifies it.
    pub name: String,
    pub keys: Value,
}

pub(super) struct RulesFile {
    pub name: String,
    /// `None` for an import of JSON.
    text: Option<String>,
    /// The channels, then the subscriptions, then the mutes.
    pub tables: Vec<Table>,
}

impl RulesFile {
    pub fn parse(name: &str, bytes: &[u8], variables: Variables) -> Result<Self> {
        let sections = tokio::task::block_in_place(|| toml_file::read(bytes, &[], variables));
        let sections: Sections =
            sections.map_err(|error| ServiceError::Invalid(format!("{name}: {error}")))?;
        let mut file = Self {
            name: name.to_owned(),
            text: Some(decode_text(bytes, None).text.into_owned()),
            tables: Vec::new(),
        };
        for (kind, tables) in [
            (Kind::Channel, sections.channel),
            (Kind::Subscription, sections.subscription),
            (Kind::Mute, sections.mute),
        ] {
            for (position, table) in tables.into_iter().enumerate() {
                let (place, keys) = (Place(kind, position), to_json(table.into()));
                let name = keys["name"].as_str().unwrap_or_default().trim().to_owned();
                if name.is_empty() {
                    return Err(file.invalid(place, format!("name: a {kind} needs one, in quotes")));
                }
                file.tables.push(Table { place, name, keys });
            }
        }
        Ok(file)
    }

    /// Subscriptions of one owner that share a name are told apart by their order.
    pub fn of_subscriptions(all: Vec<SubscriptionJson>) -> Self {
        let mut counts = HashMap::new();
        let table = |(position, settings): (usize, SubscriptionJson)| {
            let keys = json!(settings);
            let name = keys["name"].as_str().unwrap_or_default().trim();
            let count = counts.entry((settings.team, name.to_owned())).or_insert(0);
            *count += 1;
            Table {
                place: Place(Kind::Subscription, position),
                name: numbered(name, *count),
                keys,
            }
        };
        Self {
            name: String::new(),
            text: None,
            tables: all.into_iter().enumerate().map(table).collect(),
        }
    }

    /// Reads a table's keys into one of the API's types.
    pub fn read<T: DeserializeOwned>(&self, place: Place, keys: Value) -> Result<T> {
        serde_path_to_error::deserialize(keys).map_err(|error| {
            let (path, message) = (error.path().to_string(), error.inner().to_string());
            let cause = toml_file::content_error::<NoKeys>(&message);
            match (path.as_str(), message.split('`').nth(1)) {
                (".", Some(key)) => self.invalid(place, format!("{key}: {cause}")),
                (".", None) => self.invalid(place, cause),
                _ => self.invalid(place, format!("{path}: {cause}")),
            }
        })
    }

    /// If the cause begins with a key, as in `xpath: …`, the error gives that key's line.
    pub fn invalid(&self, Place(kind, position): Place, cause: impl Display) -> ServiceError {
        let cause = cause.to_string();
        let key = cause.split_once(": ").unwrap_or_default().0;
        let path = format!("{kind}[{position}].{key}");
        let line = (self.text.as_ref()).and_then(|text| toml_file::line_of(text, &path));
        ServiceError::Invalid(match line {
            Some(line) => format!("{}: line {line}: {cause}", self.name),
            None => format!("{kind} {}: {cause}", position + 1),
        })
    }

    /// Adds a table's place to an error that its content caused.
    pub fn locate<T>(&self, place: Place, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            ServiceError::Invalid(cause) | ServiceError::Forbidden(cause) => {
                self.invalid(place, cause)
            }
            other => other,
        })
    }
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => {
            let keys = table.into_iter().map(|(key, value)| (key, to_json(value)));
            Map::from_iter(keys).into()
        }
        other => json!(other),
    }
}
