//! What a user sets on a channel, and how that is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::Size;

/// The keys of a channel that depend on its kind. In a change, a key that is left out stays.
#[derive(Clone, Default, Deserialize, ToSchema)]
pub(crate) struct ChannelOptions {
    /// For every kind but email. For `http`, its path and query are a template. For `pagerduty`, it
    /// is needed only for another region or a compatible service.
    pub url: Option<String>,
    /// For email. It gets reports once its holder has followed the link that is sent to it.
    pub address: Option<String>,
    /// ntfy's access token, if the topic needs one. Never shown again.
    pub token: Option<String>,
    /// PagerDuty's integration key. Never shown again.
    pub routing_key: Option<String>,
    /// For `http`: POST (the default), PUT, PATCH, GET or DELETE.
    pub method: Option<String>,
    /// For `http`: all headers. Their values are templates, and are never shown again.
    pub headers: Option<BTreeMap<String, String>>,
    /// For `http`: a JSON body, whose strings are templates.
    pub json: Option<Value>,
    /// For `http`: a form as the body, whose values are templates.
    pub form: Option<BTreeMap<String, String>>,
    pub per: Option<Per>,
    /// For `http`: the size to which `$subject` and `$text` together are abridged, such as `4KB`.
    #[schema(value_type = Option<String>)]
    pub max_size: Option<Size>,
}

impl ChannelOptions {
    /// Removes the address or the secret with this key.
    pub(super) fn take(&mut self, key: &str) -> Option<String> {
        self.text_mut(key)?.take()
    }

    /// The address or the secret with this key.
    pub fn text_mut(&mut self, key: &str) -> Option<&mut Option<String>> {
        match key {
            "url" => Some(&mut self.url),
            "address" => Some(&mut self.address),
            "token" => Some(&mut self.token),
            "routing_key" => Some(&mut self.routing_key),
            _ => None,
        }
    }

    /// A key that is still set.
    pub fn any_key(&self) -> Option<&'static str> {
        let keys = [
            ("url", self.url.is_some()),
            ("address", self.address.is_some()),
            ("token", self.token.is_some()),
            ("routing_key", self.routing_key.is_some()),
            ("method", self.method.is_some()),
            ("headers", self.headers.is_some()),
            ("json", self.json.is_some()),
            ("form", self.form.is_some()),
            ("per", self.per.is_some()),
            ("max_size", self.max_size.is_some()),
        ];
        keys.into_iter()
            .find_map(|(key, is_set)| is_set.then_some(key))
    }
}

/// For `http`: what one request tells.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Per {
    Notice,
    #[default]
    Report,
}

/// A channel's options as they are stored. The address and the secret may be credentials.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct ChannelConfig {
    pub address: String,
    pub secret: Option<String>,
    /// JSON, or empty.
    pub settings: String,
}

/// The settings of an `http` channel that are no secret.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct HttpSettings {
    pub method: String,
    pub header_names: Vec<String>,
    pub json: Option<Value>,
    pub form: Option<BTreeMap<String, String>>,
    pub per: Per,
    #[schema(value_type = String)]
    pub max_size: Size,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            method: "POST".to_owned(),
            header_names: Vec::new(),
            json: None,
            form: None,
            per: Per::default(),
            max_size: Size(16 << 10),
        }
    }
}

impl HttpSettings {
    /// `None` for the stored settings of another kind.
    pub fn read(settings: &str) -> Option<Self> {
        serde_json::from_str(settings).ok()
    }
}
