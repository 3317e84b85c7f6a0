//! The enums that several modules share. Each is stored, and shown in the API, as lower-case text.

/// What a notice tells about a subscription and a thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum NoticeKind {
    Matched,
    Reminder,
    /// The value of the subscription's `watch` has changed, or a stream event that was reported has
    /// an update.
    Changed,
    /// The thing keeps starting and ceasing to match. No more notices are sent until it is stable.
    Flapping,
    /// A member of the team has acknowledged the incident.
    Acknowledged,
    Restored,
    /// The thing is no longer reported, or the value that made it match is missing.
    Gone,
    /// The incident has ended for this channel without a recovery, such as by an edit.
    Withdrawn,
    /// A source is out or has lost a column, so silence no longer means that all is well.
    Blind,
    Resumed,
    /// An expectation has a new state.
    Expectation,
}

impl NoticeKind {
    /// Whether a receiver closes the incident on a notice of this kind.
    pub fn ends_incident(self) -> bool {
        matches!(self, Self::Restored | Self::Gone | Self::Withdrawn)
    }

    /// Its name on pages, and in mail and chat.
    pub fn title(self) -> &'static str {
        match self {
            Self::Matched => "New",
            Self::Reminder => "Still open",
            Self::Changed => "Changed",
            Self::Flapping => "Flapping",
            Self::Acknowledged => "Acknowledged",
            Self::Restored => "Restored",
            Self::Gone => "Gone",
            Self::Withdrawn => "Withdrawn",
            Self::Blind => "No data",
            Self::Resumed => "Data again",
            Self::Expectation => "Data quality",
        }
    }

    /// Whether it is how a channel first hears of an incident.
    pub fn is_opening(self) -> bool {
        matches!(self, Self::Matched | Self::Flapping)
    }
}

/// What an event of a source means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Mode {
    /// The present state of a thing.
    #[default]
    State,
    /// Something that happened, reported once.
    Stream,
}

/// How urgent an incident is, in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}
