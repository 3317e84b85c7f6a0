//! The text and colour of the badge for each notice kind and each state.

use crate::engine::{Ending, Incident, Phase};
use crate::model::wording::duration;
use crate::model::{NoticeKind, Severity, Time};
use crate::services::channels::{Channel, ChannelState};
use crate::services::reports::{ReportRecord, ReportState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::web) enum BadgeStyle {
    Danger,
    Warning,
    Success,
    Info,
    Neutral,
}

impl BadgeStyle {
    /// The CSS class.
    pub fn class(self) -> &'static str {
        match self {
            Self::Danger => "bad",
            Self::Warning => "warn",
            Self::Success => "ok",
            Self::Info => "info",
            Self::Neutral => "plain",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::web) struct Label {
    pub text: &'static str,
    pub style: BadgeStyle,
}

pub(super) const fn label(text: &'static str, style: BadgeStyle) -> Label {
    Label { text, style }
}

pub(super) const ACKNOWLEDGED: Label = label("Acknowledged", BadgeStyle::Info);
pub(super) const HELD: Label = label("Held", BadgeStyle::Warning);

pub(super) const MUTED: Label = label("Muted", BadgeStyle::Neutral);
pub(super) const HELD_BACK: Label = label("Held back", BadgeStyle::Neutral);

pub(in crate::web::pages) trait Labelled {
    fn label(&self) -> Label;
}

impl Labelled for NoticeKind {
    fn label(&self) -> Label {
        let style = match self {
            Self::Matched | Self::Changed | Self::Blind => BadgeStyle::Danger,
            Self::Reminder | Self::Flapping => BadgeStyle::Warning,
            Self::Acknowledged | Self::Expectation => BadgeStyle::Info,
            Self::Resumed | Self::Restored => BadgeStyle::Success,
            Self::Gone | Self::Withdrawn => BadgeStyle::Neutral,
        };
        label(self.title(), style)
    }
}

impl Labelled for Severity {
    fn label(&self) -> Label {
        match self {
            Self::Info => label("Info", BadgeStyle::Info),
            Self::Warning => label("Warning", BadgeStyle::Warning),
            Self::Critical => label("Critical", BadgeStyle::Danger),
        }
    }
}

impl Labelled for Ending {
    fn label(&self) -> Label {
        match self {
            Self::Restored => NoticeKind::Restored.label(),
            Self::Gone => NoticeKind::Gone.label(),
            Self::Withdrawn => NoticeKind::Withdrawn.label(),
            Self::News => label("News", BadgeStyle::Info),
        }
    }
}

impl Labelled for Incident {
    fn label(&self) -> Label {
        match (self.ending, self.phase, &self.acknowledgement) {
            (Some(ending), ..) => ending.label(),
            (None, Phase::Held, _) => HELD,
            (None, _, Some(_)) => ACKNOWLEDGED,
            (None, _, None) if self.muted_until.is_some() => MUTED,
            (None, _, None) if self.inhibition.is_some() => HELD_BACK,
            (None, _, None) if self.flapping_until.is_some() => NoticeKind::Flapping.label(),
            (None, _, None) => label("Open", BadgeStyle::Danger),
        }
    }
}

impl Labelled for ReportRecord {
    fn label(&self) -> Label {
        match self.state {
            ReportState::Pending if self.schedule.retries > 0 => {
                label("Pending", BadgeStyle::Warning)
            }
            ReportState::Pending => label("Pending", BadgeStyle::Info),
            ReportState::Delivered => label("Delivered", BadgeStyle::Success),
            ReportState::Failed => label("Failed", BadgeStyle::Danger),
        }
    }
}

impl Labelled for Channel {
    fn label(&self) -> Label {
        match self.state {
            ChannelState::Active if self.failing_since.is_some() => {
                label("Failing", BadgeStyle::Danger)
            }
            ChannelState::Active => label("Active", BadgeStyle::Success),
            ChannelState::Unverified => label("Unconfirmed", BadgeStyle::Warning),
            ChannelState::Disabled => label("Disabled", BadgeStyle::Neutral),
            ChannelState::Deleted => label("Deleted", BadgeStyle::Neutral),
        }
    }
}

/// How long an incident lasted, or has so far.
pub(super) fn lasted(incident: &Incident) -> String {
    match incident.ending {
        Some(Ending::News) => "–".to_owned(),
        _ => duration(incident.closed_at.unwrap_or_else(Time::now) - incident.began_at),
    }
}
