//! What one poll passes on to the next.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Where a polled source resumes. It is stored as JSON, so its keys must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkpoint {
    /// The fingerprint of the settings that `state` is valid for. Empty if there is no state.
    #[serde(rename = "settings")]
    pub(super) fingerprint: String,
    /// The kind's own state, such as a cursor's position, under a key that the kind chooses.
    #[serde(flatten)]
    state: Map<String, Value>,
    /// The source has taken its baseline, perhaps with other settings.
    #[serde(skip)]
    pub is_past_baseline: bool,
    /// An admin has asked for this poll, so it should trust no cache.
    #[serde(skip)]
    pub is_requested: bool,
}

impl Checkpoint {
    pub(super) fn new(fingerprint: &str, key: &str, state: impl Serialize) -> Self {
        Self {
            fingerprint: fingerprint.to_owned(),
            state: Map::from_iter([(key.to_owned(), json!(state))]),
            ..Self::default()
        }
    }

    /// The state under `key`, unless it was made with other settings than those of `fingerprint`.
    pub(super) fn state<T: DeserializeOwned>(&self, fingerprint: &str, key: &str) -> Option<T> {
        let state = self
            .state
            .get(key)
            .filter(|_| self.fingerprint == fingerprint)?;
        T::deserialize(state).ok()
    }
}
