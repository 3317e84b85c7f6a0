//! A channel's form in JSON, for rules files and the audit record.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::delivery::channel::{ChannelKindExt, ChannelOptions, HttpSettings, Transport};
use crate::model::{ChannelKind, Receiver};
use crate::store::{Channel, ChannelState};

/// A `[[channel]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewChannelJson {
    pub kind: ChannelKind,
    pub enabled: Option<bool>,
    #[serde(flatten)]
    pub options: ChannelOptions,
    /// These two have identified the channel already.
    #[serde(rename = "name")]
    _name: IgnoredAny,
    #[serde(rename = "team")]
    _team: IgnoredAny,
}

/// The keys that set the channel up. `secret` is given the key and value of each credential, and
/// returns what to write for it.
pub(super) fn channel_json(
    channel: &Channel,
    mut secret: impl FnMut(&str, &str) -> String,
) -> Value {
    let (info, http) = (channel.kind.info(), HttpSettings::read(&channel.settings));
    let mut keys = http.as_ref().map_or(json!({}), |http| json!(http));
    (keys["name"], keys["kind"]) = (json!(channel.name), json!(channel.kind));
    keys["enabled"] = json!(channel.state != ChannelState::Disabled);
    match info.transport {
        Transport::Mail => keys["address"] = json!(channel.address),
        // A pager's URL is its provider's, and the same for everybody.
        _ if channel.kind.receiver() == Receiver::Pager => keys["url"] = json!(channel.address),
        _ => keys["url"] = json!(secret("url", &channel.address)),
    }
    if let Some(keys) = keys.as_object_mut() {
        keys.remove("header_names");
    }
    match (&channel.secret, info.secret.given()) {
        (None, _) => {}
        (Some(value), Some(given)) => keys[given.key] = json!(secret(given.key, value)),
        (Some(value), None) if info.secret.is_signing() => {
            keys["secret"] = json!(secret("secret", value))
        }
        (Some(headers), None) => {
            let headers: BTreeMap<String, String> =
                serde_json::from_str(headers).unwrap_or_default();
            let headers = headers
                .iter()
                .map(|(name, value)| (name, secret(name, value)));
            keys["headers"] = json!(BTreeMap::from_iter(headers));
        }
    }
    keys
}
