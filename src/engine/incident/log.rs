//! What an incident's timeline can't learn from its notices: why there were none.

use serde::{Deserialize, Serialize};

use crate::engine::detail::WithdrawalReason;
use crate::model::{Id, Time};

/// A weekly mute adds two entries for each of its windows, so only the latest are kept.
const MAX_ENTRIES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogEntry {
    Muted,
    HeldBack,
    /// Neither a mute nor a cause applies any more.
    Released,
    Withdrawn(WithdrawalReason),
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IncidentLog {
    pub entries: Vec<(Time, LogEntry)>,
    /// The ID of the last incident that held this one back.
    cause: Option<i64>,
}

impl IncidentLog {
    /// Adds an entry, unless it says nothing new.
    pub(super) fn record(&mut self, entry: LogEntry, now: Time) {
        let last = self.entries.last().map_or(LogEntry::Released, |one| one.1);
        if entry == last {
            return;
        }
        if self.entries.len() >= MAX_ENTRIES {
            self.entries.remove(0);
        }
        self.entries.push((now, entry));
    }

    /// Records what keeps the incident's notices back now, or that nothing does.
    pub(super) fn record_suppression(&mut self, is_muted: bool, cause: Option<Id>, now: Time) {
        self.cause = cause.map(|id| id.0).or(self.cause);
        let entry = match (is_muted, cause) {
            (true, _) => LogEntry::Muted,
            (false, Some(_)) => LogEntry::HeldBack,
            (false, None) => LogEntry::Released,
        };
        self.record(entry, now);
    }

    pub fn last_cause(&self) -> Option<Id> {
        self.cause.map(Id)
    }

    pub fn withdrawal_reason(&self) -> Option<WithdrawalReason> {
        match self.entries.last()?.1 {
            LogEntry::Withdrawn(reason) => Some(reason),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_are_recorded_and_only_the_latest_are_kept() {
        let mut log = IncidentLog::default();
        for (second, is_muted) in (0..).zip([false, true, true, false, false]) {
            log.record_suppression(is_muted, None, Time(second));
        }
        let wanted = [(Time(1), LogEntry::Muted), (Time(3), LogEntry::Released)];
        assert_eq!(log.entries, wanted);
        for second in 0..100 {
            log.record_suppression(second % 2 == 0, Some(Id(7)), Time(second));
        }
        assert_eq!(log.entries.len(), MAX_ENTRIES);
        assert_eq!(log.entries.last(), Some(&(Time(99), LogEntry::HeldBack)));
        assert_eq!(log.last_cause(), Some(Id(7)));
    }
}
