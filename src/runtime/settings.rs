//! What the runtime needs of the configuration.

use std::sync::Arc;

use crate::delivery::Urls;
use crate::engine::Language;
use crate::model::{Span, Time};
use crate::qoi;

pub(crate) struct RuntimeConfig {
    pub language: Arc<Language>,
    pub urls: Urls,
    /// How long history, and the keys that have left a stream, are kept.
    pub retention: Span,
    /// The quotas of each owner who is not an admin.
    pub max_open_incidents: u32,
    pub max_waiting_notices: u32,
    pub max_reminders_per_minute: u32,
    /// How often subscriptions that use `now()` are matched against the stored things.
    pub reevaluate: Span,
    pub heartbeat_url: Option<url::Url>,
    pub qoi: qoi::QoiSettings,
    /// This node's name in a cluster.
    pub node: String,
    /// How long a dead node's work waits in a cluster.
    pub lease: Span,
    /// [`Time::now`], except in tests.
    pub clock: fn() -> Time,
}

impl RuntimeConfig {
    /// How often expired history and a stream's expired keys are looked for.
    pub fn pruning_interval(&self) -> Span {
        Span(self.retention.0 / 10).clamp(Span::seconds(1), Span::minutes(10))
    }
}
