//! The `[cluster]` section, and the jobs that have a lease besides the sources.

use serde::Deserialize;

use crate::model::{Id, Span};
use crate::store::LeaseKey;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    /// How long a dead node's work waits before another node takes it over.
    pub lease: Span,
    /// The node's name. A starting node immediately replaces any other of the same name.
    pub node: Option<String>,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self {
            lease: Span::seconds(10),
            node: None,
        }
    }
}

/// Background work that runs on one node at a time.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum SingletonJob {
    /// Also catching up, `now()`, blindness, pruning and the heartbeat.
    Timers,
    Expectations,
    Federation,
}

impl From<SingletonJob> for LeaseKey {
    fn from(job: SingletonJob) -> Self {
        Self {
            source: Id::default(),
            name: job.to_string(),
        }
    }
}
