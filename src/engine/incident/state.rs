//! What is stored about an incident.

use super::log::IncidentLog;
use crate::engine::inhibition::Inhibition;
use crate::engine::rule::Rule;
use crate::model::{Id, Severity, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Phase {
    /// The thing matches, but not yet for the subscription's `hold`. Nobody has been notified.
    Held,
    Open,
    /// A stream's event has been notified. The incident is kept so that its key notifies once.
    Notified,
    Closed,
}

/// Why an incident closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Ending {
    Restored,
    Gone,
    /// The subscription was edited, paused or deleted, which says nothing about the thing. Also for
    /// an incident that ends within its hold, which is then discarded.
    Withdrawn,
    /// The event came from a stream or was a change, so the incident ended with its first notice.
    News,
}

/// The latest that is known about an incident's thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Latest {
    Matching,
    /// The thing neither matches nor shows a recovery: it fails `restore_when`, or a column is lost.
    Lingering,
    /// The thing has recovered. The notice waits while it flaps or is throttled.
    Recovered,
    /// The thing or its compared value is gone, and the subscription keeps its incident open.
    Absent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Acknowledgement {
    pub by: String,
    pub at: Time,
    pub comment: String,
    /// When the acknowledgement expires, and reminders resume.
    pub until: Option<Time>,
}

/// Hashes of a `watch` expression and of its value. Values of different expressions don't compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WatchedValue {
    pub expression: i64,
    pub value: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IncidentRecord {
    pub id: Id,
    pub owner: Id,
    pub subscription: Id,
    pub event_type: String,
    pub key: String,
    /// The copy of the event that opened the incident or, once the thing or its value is gone, of
    /// its last event before that. `None` while the incident is held.
    pub event: Option<Id>,
    pub state: Incident,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Incident {
    /// The version of the subscription against which the incident was last checked.
    pub version: Id,
    pub phase: Phase,
    pub latest: Latest,
    /// Its key is the name of a group of things, and its events are that group's.
    pub is_group: bool,
    pub severity: Severity,
    /// The severity that the channels were last notified of.
    pub notified_severity: Option<Severity>,
    /// The channels that were notified of the opening, and so will be notified of the end.
    pub channels: Vec<Id>,
    /// When the thing began to match.
    pub began_at: Time,
    /// The time of the last notice, from which the next reminder is due.
    pub notified_at: Option<Time>,
    /// Escalation counts from this time.
    pub unacknowledged_since: Time,
    /// The watched value that the channels were last notified of.
    pub watched: Option<WatchedValue>,
    /// While the thing flaps: when it will count as stable, unless it changes again.
    pub flapping_until: Option<Time>,
    pub muted_until: Option<Time>,
    pub inhibition: Option<Inhibition>,
    /// The incident's timer: when the passing of time may next change something.
    pub due_at: Option<Time>,
    pub acknowledgement: Option<Acknowledgement>,
    pub closed_at: Option<Time>,
    pub ending: Option<Ending>,
    pub log: IncidentLog,
}

impl Incident {
    /// A new incident, which must next observe the match that began it. It starts as `Recovered`,
    /// so that flap detection counts that match as a change.
    pub fn begin(rule: &Rule, now: Time) -> Self {
        Self {
            version: rule.version,
            phase: Phase::Held,
            latest: Latest::Recovered,
            is_group: rule.group.is_some(),
            severity: rule.severity,
            notified_severity: Some(rule.severity),
            inhibition: None,
            channels: Vec::new(),
            began_at: now,
            notified_at: None,
            unacknowledged_since: now,
            watched: None,
            flapping_until: None,
            muted_until: None,
            due_at: None,
            acknowledgement: None,
            closed_at: None,
            ending: None,
            log: IncidentLog::default(),
        }
    }

    /// Stops the reminders and the escalation of an open incident.
    pub fn acknowledge(&mut self, acknowledgement: Acknowledgement) {
        if self.phase == Phase::Open {
            self.due_at = self.due_at.into_iter().chain(acknowledgement.until).min();
            self.acknowledgement = Some(acknowledgement);
        }
    }

    /// Whether the incident ended before its `hold` did, so that nobody ever saw it.
    pub fn ended_within_hold(&self) -> bool {
        self.phase == Phase::Closed && self.notified_at.is_none()
    }

    /// Closes the incident without a notice.
    pub fn end(&mut self, ending: Ending, now: Time) {
        self.phase = match ending {
            Ending::News => Phase::Notified,
            _ => Phase::Closed,
        };
        self.closed_at = Some(now);
        self.ending = Some(ending);
        self.due_at = None;
    }
}
