//! An incident: the period in which one thing matches one subscription.
//!
//! ```text
//!  matches         hold is over          recovers, goes or is withdrawn
//! ─────────► Held ──────────────► Open ───────────────────────────────► Closed
//! ```
//!
//! [`observe`] first records what has become known about the thing. It then compares that with what
//! each channel was last notified of, and notifies the difference. So whatever a hold, a mute,
//! flapping or a throttle delays is notified when the delay ends, with no queue of its own.

mod log;
mod manual;
mod notifier;
mod observation;
mod severity;
mod state;
#[cfg(test)]
mod tests;
mod unsent;
mod withdrawal;

pub(crate) use log::{IncidentLog, LogEntry};
pub(crate) use manual::{acknowledge, check_closable};
pub(crate) use notifier::{PlannedNotice, RuleContext, observe};
pub(crate) use observation::{Observation, after_edit};
pub(crate) use severity::{LevelReading, left_channels};
pub(crate) use state::{
    Acknowledgement, Ending, Incident, IncidentRecord, Latest, Phase, WatchedValue,
};
pub(crate) use unsent::{UnsentNotice, cancel_unsent_notices};
pub(crate) use withdrawal::{after_lost_access, transfer, withdraw, withdraw_from};
