//! The steps of a timeline at which a mute or a cause began or ceased to keep notices back.

use super::labels::{BadgeStyle, HELD_BACK, Label, MUTED, label};
use crate::engine::incident::LogEntry;
use crate::model::Time;
use crate::model::wording::listed;
use crate::services::incident_history::IncidentHistory;

pub(super) fn steps(history: &IncidentHistory) -> Vec<(Time, Label, String)> {
    let entries = &history.incident.state.log.entries;
    let last_held_back = entries.iter().rfind(|one| one.1 == LogEntry::HeldBack);
    let mut steps = Vec::new();
    for (index, &(at, entry)) in entries.iter().enumerate() {
        let was_muted = entries[..index].last().map(|one| one.1) == Some(LogEntry::Muted);
        let (label, detail) = match entry {
            LogEntry::Muted => {
                let mute = name_mute(history, at);
                let detail = format!("{mute} covered the thing, and kept new notices back.");
                (MUTED, detail)
            }
            LogEntry::HeldBack => {
                let is_last = last_held_back == Some(&(at, entry));
                let cause = match history.cause.as_ref().filter(|_| is_last) {
                    Some(cause) => format!(
                        "The incident “{}: {:.120}”",
                        cause.subscription_name, cause.incident.key
                    ),
                    None => "Another incident".to_owned(),
                };
                let detail = format!("{cause} explained it, and kept new notices back.");
                (HELD_BACK, detail)
            }
            LogEntry::Released if was_muted => (
                label("No longer muted", BadgeStyle::Neutral),
                "No mute covered the thing any more.".to_owned(),
            ),
            LogEntry::Released => (
                label("No longer held back", BadgeStyle::Neutral),
                "No other incident explained it any more.".to_owned(),
            ),
            LogEntry::Withdrawn(_) => continue,
        };
        steps.push((at, label, detail));
    }
    steps
}

/// Names the mutes that were in force at a time. Which of several matched the thing is not stored.
fn name_mute(history: &IncidentHistory, at: Time) -> String {
    let zone = history.owner.zone();
    let in_force = (history.mutes.iter()).filter(|mute| mute.active(at, &zone).is_some());
    let names = Vec::from_iter(in_force.map(|mute| match mute.comment.as_str() {
        "" => format!("of {}", mute.author),
        comment => format!("“{comment:.80}” of {}", mute.author),
    }));
    match names.len() {
        0 => "A mute".to_owned(),
        1 => format!("The mute {}", names[0]),
        _ => format!("One of the mutes {}", listed(&names)),
    }
}

pub(super) fn has_occurred(history: &IncidentHistory) -> bool {
    let mut entries = history.incident.state.log.entries.iter();
    entries.any(|one| matches!(one.1, LogEntry::Muted | LogEntry::HeldBack))
}

pub(super) fn ended_at(history: &IncidentHistory, at: Time) -> bool {
    (history.incident.state.log.entries).contains(&(at, LogEntry::Released))
}
