//! The extra fields of a notice.

use serde::{Deserialize, Serialize};

/// What a notice says besides its kind and its event. A webhook gets these keys as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Detail {
    /// For `blind` and `resumed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// For `expectation`: the expectation and its state, as the API shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expectation: Option<serde_json::Value>,
    /// For `acknowledged`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledgement: Option<Acknowledged>,
    /// How many changes the notice stands for, where they are merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i64>,
    /// The channel is notified of the incident because nobody acknowledged it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub escalated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Acknowledged {
    pub by: String,
    pub comment: String,
}
