//! A subscription as the engine reads it, and the types of its options.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::access::Access;
use super::group::Grouping;
use super::inhibition::Inhibitor;
use super::levels::Level;
use super::reporting::ReportPace;
use crate::model::columns::{self, LostColumn};
use crate::model::{Id, Namespaces, Severity, Span, Time, serde_as_string};
use crate::xpath::Moment;

/// What becomes of an incident when no source reports its thing any more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum OnGone {
    #[default]
    Close,
    /// The incident stays open until the thing is back and has recovered.
    Keep,
}

/// Further channels, which are notified of an incident that nobody has acknowledged for this long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Escalation {
    pub after: Span,
    pub channels: Vec<Id>,
}

/// A thing flaps once this many of its incidents open `within` a time, and is stable again once
/// it has not changed for that long.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema
)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Flapping {
    pub episodes: u8,
    #[schema(value_type = String)]
    pub within: Span,
}

impl Default for Flapping {
    fn default() -> Self {
        Self {
            episodes: 3,
            within: Span::minutes(15),
        }
    }
}

/// The shortest time between two notices of one thing's changes. The latest state is never dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Throttle {
    pub gap: Span,
    /// Whether a notice says how many changes it stands for.
    pub merges: bool,
}

/// How long after its last notice an unacknowledged incident is notified again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repeat {
    /// No reminders.
    Never,
    After(Span),
}

impl Default for Repeat {
    fn default() -> Self {
        Self::After(Span::hours(4))
    }
}

impl FromStr for Repeat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "never" {
            return Ok(Self::Never);
        }
        match text.parse() {
            Ok(span) if span < Span(100) => {
                Err("reminders need a pause of at least 100ms; for none, write never".into())
            }
            Ok(span) => Ok(Self::After(span)),
            Err(error) => Err(format!("{error}; or never")),
        }
    }
}

impl fmt::Display for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("never"),
            Self::After(span) => span.fmt(f),
        }
    }
}

serde_as_string!(Repeat, "a duration such as \"4h\", or \"never\"");

/// An active subscription. It lists only the channels that are active too.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rule {
    pub id: Id,
    pub owner: Id,
    /// Rises with every edit.
    pub version: Id,
    /// The version in which the expression, its prefixes or `strict` last changed.
    pub expression_version: Id,
    pub owner_is_admin: bool,
    /// What the owner may read.
    pub access: Arc<Access>,
    /// The subscription feeds a link to another broker, so mutes must not apply.
    pub is_link: bool,
    pub event_type: Option<String>,
    /// The names of the sources that it is limited to. Empty for any.
    pub sources: Vec<String>,
    pub xpath: String,
    pub channels: Vec<Id>,
    pub hold: Span,
    pub repeat: Repeat,
    /// Whether `restored` and `gone` are sent.
    pub restored: bool,
    pub watch: Option<String>,
    pub restore_when: Option<String>,
    /// The prefixes of the expressions.
    pub namespaces: Namespaces,
    pub strict: bool,
    /// One of its expressions uses `now()` or `ago()`.
    pub time_dependent: bool,
    /// The earlier events that its expressions read.
    pub moments: Vec<Moment>,
    pub severity: Severity,
    pub levels: Vec<Level>,
    pub group: Option<Grouping>,
    pub inhibited_by: Vec<Inhibitor>,
    pub on_gone: OnGone,
    pub escalate: Option<Escalation>,
    pub flapping: Option<Flapping>,
    pub pace: ReportPace,
    /// The owner's, if the pace has hours of delivery.
    pub time_zone: Option<TimeZone>,
    pub throttle: Option<Throttle>,
    /// Whether its expectations are unsatisfied; `None` if it has none.
    pub degraded: Option<bool>,
}

impl Rule {
    /// The rule's own channels, those of its escalation, and those of each level.
    pub fn channel_lists(&self) -> impl Iterator<Item = &Vec<Id>> {
        let escalated = self.escalate.as_ref().map(|one| &one.channels);
        let of_levels = self.levels.iter().map(|level| &level.channels);
        (std::iter::once(&self.channels).chain(escalated)).chain(of_levels)
    }

    pub fn remove_channels(&mut self, is_removed: impl Fn(&Id) -> bool) {
        let escalated = self.escalate.as_mut().map(|one| &mut one.channels);
        let of_levels = self.levels.iter_mut().map(|level| &mut level.channels);
        for list in (std::iter::once(&mut self.channels).chain(escalated)).chain(of_levels) {
            list.retain(|channel| !is_removed(channel));
        }
    }

    pub fn has_channel(&self, channel: Id) -> bool {
        let escalated = self.escalate.iter().flat_map(|one| &one.channels);
        (self.channels.iter().chain(escalated)).any(|own| *own == channel)
            || self.is_level_channel(channel)
    }

    /// Whether the channel is a level's, and not one of those that hear of every incident.
    pub fn is_level_channel(&self, channel: Id) -> bool {
        (self.levels.iter()).any(|level| level.channels.contains(&channel))
            && !self.channels.contains(&channel)
    }

    /// Whether it uses `previous()`, so that each change that matches is an incident of its own.
    pub fn is_about_changes(&self) -> bool {
        self.moments.contains(&Moment::Previous)
    }

    fn expressions(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.xpath)
            .chain(&self.watch)
            .chain(&self.restore_when)
            .chain(self.levels.iter().map(|level| &level.xpath))
            .chain(self.group.iter().map(|group| &group.by))
    }

    /// Whether one of the subscription's expressions has a step with this name.
    pub fn mentions(&self, name: &str) -> bool {
        self.expressions().any(|text| columns::has_step(text, name))
    }

    pub fn reads(&self, column: &LostColumn) -> bool {
        self.expressions().any(|text| column.is_read_by(text))
    }

    /// When a reminder or an escalation is due, `pause` after a notice of the time `at`.
    pub fn after_delivery(&self, at: Time, pause: Span) -> Time {
        match self.pace.hours.zip(self.time_zone.as_ref()) {
            Some((hours, zone)) => hours.after_delivery(at, pause, zone),
            None => at + pause,
        }
    }

    pub fn needs_flap_state(&self) -> bool {
        self.flapping.is_some() || self.throttle.is_some()
    }

    /// Whether the subscription applies to events of this type.
    pub fn covers(&self, event_type: &str) -> bool {
        self.event_type.as_ref().is_none_or(|own| own == event_type)
            && self.access.may_read_type(event_type)
    }

    /// Whether the subscription applies to the things that this source reports.
    pub fn covers_source(&self, name: &str) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|own| own == name)
    }
}
