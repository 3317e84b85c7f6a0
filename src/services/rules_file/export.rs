//! Writing what a user has as a rules file.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::inventory::Inventory;
use super::names::{REFERENCES, retain_texts};
use super::outcome::Kind;
use crate::model::{Id, IdPrefix, Time};
use crate::services::audit::Audited;
use crate::services::channel_json::channel_json;
use crate::services::{Result, Services};
use crate::store::{Channel, SubscriptionRecord, User};

/// These keys come first in a table, and the others in alphabetical order.
const FIRST_KEYS: [&str; 5] = ["name", "team", "kind", "type", "xpath"];
/// Stands for the `$` of a variable until the users' own `${` are escaped. No stored text has it.
const VARIABLE_MARK: char = '\0';

pub(crate) async fn export(services: &Services, user: &User) -> Result<String> {
    let inventory = Inventory::read(services, user).await?;
    let mut writer = Writer {
        inventory: &inventory,
        prefix: services.id_prefix(),
        variables: HashSet::new(),
        text: String::new(),
    };
    tokio::task::block_in_place(|| writer.write_all());
    Ok(writer.text.trim_start().to_owned())
}

struct Writer<'a> {
    inventory: &'a Inventory,
    prefix: &'a IdPrefix,
    variables: HashSet<String>,
    text: String,
}

impl Writer<'_> {
    fn write_all(&mut self) {
        let (inventory, prefix) = (self.inventory, self.prefix);
        for channel in inventory.channels.values() {
            let mut keys = channel_json(channel, |key, _| self.variable(channel, key));
            // Only the service makes a signing secret.
            keys["secret"].take();
            self.write(
                Kind::Channel,
                channel.id,
                channel.owner,
                keys,
                &Channel::defaults(prefix),
            );
        }
        let mut defaults = SubscriptionRecord::defaults(prefix);
        // Left out, the channels would be the owner's own addresses.
        defaults["channels"].take();
        for record in inventory.subscriptions.values() {
            self.write(
                Kind::Subscription,
                record.id,
                record.owner,
                record.json(prefix),
                &defaults,
            );
        }
        for mute in inventory.mutes.values() {
            // With none of its subscriptions left it mutes nothing, but with none named it would mute all.
            let is_left = |id: &Id| inventory.names.has(Kind::Subscription, mute.owner, *id);
            if !mute.subscriptions.is_empty() && !mute.subscriptions.iter().any(is_left) {
                continue;
            }
            let past_start = Some(mute.starts_at).filter(|start| *start <= Time::now());
            let defaults = json!({"comment": inventory.names.name(mute.id), "starts_at": past_start, "subscriptions": []});
            self.write(
                Kind::Mute,
                mute.id,
                mute.owner,
                mute.json(prefix),
                &defaults,
            );
        }
    }

    /// A new variable for one of a channel's secrets, such as `${OPS_CHAT_URL}`.
    fn variable(&mut self, channel: &Channel, key: &str) -> String {
        let words = format!("{} {key}", channel.name).to_ascii_uppercase();
        let words = words.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
        if stem.starts_with(|letter: char| letter.is_ascii_digit()) {
            stem.insert(0, '_');
        }
        let (mut name, mut count) = (stem.clone(), 1);
        while !self.variables.insert(name.clone()) {
            count += 1;
            name = format!("{stem}_{count}");
        }
        format!("{VARIABLE_MARK}{{{name}}}")
    }

    fn write(&mut self, kind: Kind, id: Id, owner: Id, mut keys: Value, defaults: &Value) {
        let names = &self.inventory.names;
        (keys["name"], keys["team"]) = (json!(names.name(id)), json!(names.name(owner)));
        for (path, kind) in REFERENCES {
            retain_texts(&mut keys, path, &mut |text| {
                let id = self
                    .prefix
                    .read(text)
                    .filter(|id| names.has(kind, owner, *id));
                let name = id.and_then(|id| names.name(id));
                name.map(|name| name.clone_into(text)).is_some()
            });
        }
        let mut keys = Vec::from_iter(keys.as_object().into_iter().flatten());
        keys.retain(|(key, value)| defaults[key] != **value);
        keys.sort_by_key(|(key, _)| {
            FIRST_KEYS
                .iter()
                .position(|first| first == key)
                .unwrap_or(usize::MAX)
        });
        self.text += &format!("\n[[{kind}]]\n");
        for (key, value) in keys {
            if let Some(value) = to_toml(value, key == "json" && !value.is_null()) {
                self.text += &format!("{key} = {value}\n");
            }
        }
    }
}

/// TOML has no null. A request's body has `nan` for it, which JSON lacks and so reads as null.
/// Elsewhere a key with that value is left out.
fn to_toml(value: &Value, is_body: bool) -> Option<toml::Value> {
    let convert = |value| to_toml(value, is_body);
    Some(match value {
        Value::Null if is_body => f64::NAN.into(),
        Value::String(text) => text.replace("${", "$${").replace(VARIABLE_MARK, "$").into(),
        Value::Array(items) => toml::Value::Array(items.iter().filter_map(convert).collect()),
        Value::Object(keys) => {
            let keys = keys
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), convert(value)?)));
            toml::Value::Table(keys.collect())
        }
        other => toml::Value::try_from(other).ok()?,
    })
}
