//! What the pages call each kind and state, and in which tone.

use crate::engine::{Ending, Incident, Phase};
use crate::model::wording::duration;
use crate::model::{NoticeKind, Time};
use crate::services::channels::{Channel, ChannelState};
use crate::services::reports::{ReportRecord, ReportState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::web) enum Tone {
    Bad,
    Wary,
    Good,
    Calm,
    Plain,
}

impl Tone {
    /// Its class in the style sheets.
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Wary => "warn",
            Self::Good => "ok",
            Self::Calm => "info",
            Self::Plain => "plain",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::web) struct Label {
    pub text: &'static str,
    pub tone: Tone,
}

pub(super) const fn label(text: &'static str, tone: Tone) -> Label {
    Label { text, tone }
}

pub(super) const ACKNOWLEDGED: Label = label("Acknowledged", Tone::Calm);
pub(super) const HELD: Label = label("Held", Tone::Wary);

pub(super) trait Labelled {
    fn label(&self) -> Label;
}

impl Labelled for NoticeKind {
    fn label(&self) -> Label {
        match self {
            Self::Matched => label("New", Tone::Bad),
            Self::Reminder => label("Still open", Tone::Wary),
            Self::Changed => label("Changed", Tone::Bad),
            Self::Flapping => label("Flapping", Tone::Wary),
            Self::Acknowledged => ACKNOWLEDGED,
            Self::Blind => label("No data", Tone::Bad),
            Self::Resumed => label("Data again", Tone::Good),
            Self::Expectation => label("Data quality", Tone::Calm),
            Self::Restored => label("Restored", Tone::Good),
            Self::Gone => label("Gone", Tone::Plain),
            Self::Withdrawn => label("Withdrawn", Tone::Plain),
        }
    }
}

impl Labelled for Ending {
    fn label(&self) -> Label {
        match self {
            Self::Restored => NoticeKind::Restored.label(),
            Self::Gone => NoticeKind::Gone.label(),
            Self::Withdrawn => NoticeKind::Withdrawn.label(),
            Self::News => label("News", Tone::Calm),
        }
    }
}

impl Labelled for Incident {
    fn label(&self) -> Label {
        match (self.ending, self.phase, &self.acknowledgement) {
            (Some(ending), ..) => ending.label(),
            (None, Phase::Held, _) => HELD,
            (None, _, Some(_)) => ACKNOWLEDGED,
            (None, _, None) if self.muted_until.is_some() => label("Muted", Tone::Plain),
            (None, _, None) if self.flapping_until.is_some() => NoticeKind::Flapping.label(),
            (None, _, None) => label("Open", Tone::Bad),
        }
    }
}

impl Labelled for ReportRecord {
    fn label(&self) -> Label {
        match self.state {
            ReportState::Pending if self.schedule.retries > 0 => label("Retrying", Tone::Wary),
            ReportState::Pending => label("Sending", Tone::Calm),
            ReportState::Delivered => label("Delivered", Tone::Good),
            ReportState::Failed => label("Failed", Tone::Bad),
        }
    }
}

impl Labelled for Channel {
    fn label(&self) -> Label {
        match self.state {
            ChannelState::Active if self.failing_since.is_some() => label("Failing", Tone::Bad),
            ChannelState::Active => label("Active", Tone::Good),
            ChannelState::Unverified => label("Unconfirmed", Tone::Wary),
            ChannelState::Disabled => label("Disabled", Tone::Plain),
            ChannelState::Deleted => label("Deleted", Tone::Plain),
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
