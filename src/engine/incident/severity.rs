//! What a subscription's levels make of an incident: its severity, and which channels hear of it.

use super::state::Incident;
use crate::engine::detail::{Detail, WithdrawalReason};
use crate::engine::levels::HoldingLevels;
use crate::engine::rule::Rule;
use crate::model::{Id, NoticeKind, Severity, Time};

/// The results of a subscription's levels on the thing's latest event.
#[derive(Clone, Copy, Default)]
pub(crate) struct LevelReading<'a> {
    pub holding: HoldingLevels,
    /// Whether the event can show that a level is left. A timer or an incomplete event can't.
    pub is_conclusive: bool,
    /// A level that no longer holds was edited, which is no recovery.
    pub is_edit: bool,
    /// The missing value for which a level no longer holds, which is no recovery either.
    pub lost_field: Option<&'a str>,
}

impl LevelReading<'_> {
    pub(super) fn severity(&self, rule: &Rule, before: Severity) -> Severity {
        let last = self.holding.of(&rule.levels).last();
        let severity = last.map_or(rule.severity, |level| level.severity);
        match self.is_conclusive {
            true => severity,
            false => severity.max(before),
        }
    }

    /// The subscription's channels, and those of the levels that hold.
    pub(super) fn channels(&self, rule: &Rule) -> Vec<Id> {
        let mut channels = rule.channels.clone();
        for channel in self
            .holding
            .of(&rule.levels)
            .flat_map(|level| &level.channels)
        {
            if !channels.contains(channel) {
                channels.push(*channel);
            }
        }
        channels
    }

    /// What the channels of a level are told when it is left.
    pub(super) fn closing(&self, severity: Severity) -> (NoticeKind, Detail) {
        let kind = match self.lost_field {
            _ if self.is_edit => NoticeKind::Withdrawn,
            Some(_) => NoticeKind::Gone,
            None => NoticeKind::Restored,
        };
        let detail = Detail {
            severity,
            field: self.lost_field.map(str::to_owned),
            reason: self.is_edit.then_some(WithdrawalReason::Edited),
            ..Detail::default()
        };
        (kind, detail)
    }
}

/// The channels that know of the incident only through levels that are now left.
pub(crate) fn left_channels(
    incident: &Incident,
    rule: &Rule,
    holding: HoldingLevels,
    now: Time,
) -> Vec<Id> {
    let is_kept = |channel: &Id| {
        let mut kept_levels = rule.levels.iter().take(holding.depth());
        let escalation = (rule.escalate.as_ref())
            .filter(|one| rule.after_delivery(incident.unacknowledged_since, one.after) <= now);
        kept_levels.any(|level| level.channels.contains(channel))
            || escalation.is_some_and(|one| one.channels.contains(channel))
    };
    let channels = incident.channels.iter().copied();
    (channels.filter(|channel| rule.is_level_channel(*channel) && !is_kept(channel))).collect()
}
