//! The audit record's entries in the words of the forms. What a user has typed stays as it is.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::PageContext;
use super::setting_labels::{setting_label, source_label};
use crate::delivery::channel::ChannelKindExt;
use crate::model::ChannelKind;
use crate::qoi::{format_value, property_label};
use crate::services::audit::AuditEntry;
use crate::sources::SourceKind;

/// What was done, as the words before the subject's name.
pub(super) fn action_text(entry: &AuditEntry) -> String {
    let (kind, action) = (entry.subject_kind.as_str(), entry.action.as_str());
    match (kind, action) {
        ("member", "created") => "added the member".to_owned(),
        ("member", "deleted") => "removed the member".to_owned(),
        ("profile", _) => "changed the profile of".to_owned(),
        ("type" | "aggregate", _) => format!("changed who may read the {kind}"),
        ("mute", "deleted") => "ended the mute".to_owned(),
        ("token", "deleted") => "revoked the token".to_owned(),
        (_, "secret_rotated") => "rotated the secret of".to_owned(),
        (_, "password_set") => "set the password of".to_owned(),
        (_, "linked") => "was linked to the user".to_owned(),
        _ => format!("{} the {kind}", action.replace('_', " ")),
    }
}

/// A setting that an entry has changed.
pub(super) struct ChangeRow {
    pub label: String,
    pub from: String,
    pub to: String,
}

/// Writes the changes of one entry.
pub(super) struct ChangeWriter<'a> {
    pub entry: &'a AuditEntry,
    pub context: &'a PageContext,
    /// The names of channels, teams and subscriptions, by ID.
    pub names: &'a HashMap<String, String>,
}

impl ChangeWriter<'_> {
    pub fn rows(&self) -> Vec<ChangeRow> {
        let changes = self.entry.changes.iter().filter(|(key, change)| {
            // The entry's first line has the name already.
            self.entry.action == "changed"
                || (*key != "name" && !(change.from.is_null() && change.to.is_null()))
        });
        Vec::from_iter(changes.map(|(key, change)| ChangeRow {
            label: match self.entry.subject_kind.as_str() {
                "source" => source_label(key),
                "type" | "aggregate" => "Who may read it".to_owned(),
                _ => setting_label(key),
            },
            from: self.text(key, &change.from),
            to: self.text(key, &change.to),
        }))
    }

    /// The value of the setting `key`.
    fn text(&self, key: &str, value: &Value) -> String {
        match (key, value) {
            ("readers", Value::Null) => "every user".to_owned(),
            ("type", Value::Null) => "any".to_owned(),
            (_, Value::Null) => "none".to_owned(),
            ("json", document) => document.to_string(),
            (_, Value::Array(items)) if items.is_empty() => match key {
                "readers" => "only admins".to_owned(),
                "sources" => "any".to_owned(),
                _ => "none".to_owned(),
            },
            (_, Value::Array(items)) => {
                Vec::from_iter(items.iter().map(|item| self.text(key, item))).join(", ")
            }
            (_, Value::Object(entries)) if entries.is_empty() => "none".to_owned(),
            ("sampling_rate", range) => range_text(key, range),
            (_, Value::Object(entries)) => format!("({})", self.parts(key, entries).join("; ")),
            (_, Value::String(text)) => self.word(key, text),
            (_, Value::Bool(true)) => "yes".to_owned(),
            (_, Value::Bool(false)) => "no".to_owned(),
            (_, Value::Number(number)) => number.to_string().trim_end_matches(".0").to_owned(),
        }
    }

    /// Each entry of a setting that is an object.
    fn parts(&self, key: &str, entries: &Map<String, Value>) -> Vec<String> {
        let part = |(name, value): (&String, &Value)| match (key, name.as_str(), value) {
            (.., Value::Null) => None,
            // The names in these are the user's own.
            ("namespaces" | "fields" | "headers" | "form" | "declares" | "mappings", ..) => {
                Some(format!("{name}: {}", self.text("", value)))
            }
            ("expectations", "require", Value::Object(ranges)) => {
                let requirement = |(property, range): (&String, &Value)| {
                    format!(
                        "{}: {}",
                        property_label(property),
                        range_text(property, range)
                    )
                };
                Some(Vec::from_iter(ranges.iter().map(requirement)).join("; "))
            }
            ("expectations", "utility", _) if value.as_f64() == Some(1.0) => None,
            ("expectations", "excess", _) if value == "drop" => None,
            ("expectations", "suspended", Value::Bool(false)) => None,
            _ => Some(format!(
                "{}: {}",
                setting_label(name),
                self.text(name, value)
            )),
        };
        entries.iter().filter_map(part).collect()
    }

    /// Only the key says whether a text is an ID, a time or one of the API's words.
    fn word(&self, key: &str, text: &str) -> String {
        let name = |unknown| self.names.get(text).map_or(unknown, String::as_str);
        let word = match (self.entry.subject_kind.as_str(), key, text) {
            ("subscription", "channels", _) => name("a former channel"),
            ("subscription", "team", _) => name("a former team"),
            (_, "subscription" | "subscriptions", _) => name("a former subscription"),
            (_, "starts_at" | "ends_at", _) if let Ok(time) = text.parse::<jiff::Timestamp>() => {
                return self.context.time(&time.into());
            }
            ("channel", "kind", _) if let Ok(kind) = text.parse::<ChannelKind>() => {
                kind.info().label
            }
            ("source", "kind", _) if let Ok(kind) = text.parse::<SourceKind>() => kind.label(),
            (_, "on_gone", "close") => "close the incident",
            (_, "on_gone", "keep") => "keep the incident open",
            (_, "excess", "merge") => "are counted",
            ("user", "state", "pending") => "waiting for approval",
            ("token", "purpose", "api") => "using the API",
            ("token", "purpose", "push") => "pushing to the source",
            ("token", "purpose", "metrics") => "reading the metrics",
            (.., "") => "none",
            _ => text,
        };
        word.to_owned()
    }
}

/// A range of a quality property's values, with their unit.
fn range_text(property: &str, range: &Value) -> String {
    let end = |key: &str| range[key].as_f64();
    let ends = [end("min").filter(|min| *min != 0.0), end("max")];
    match ends.map(|end| end.map(|value| format_value(property, value))) {
        [Some(min), Some(max)] => format!("from {min} to {max}"),
        [Some(min), None] => format!("at least {min}"),
        [None, Some(max)] => format!("at most {max}"),
        [None, None] => "any".to_owned(),
    }
}
