//! The MechanismsRepository: the actions that change what a subscriber gets.

use std::fmt;

use super::Advice;
use crate::model::{Id, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase", const_into_str)]
pub(crate) enum Mechanism {
    AdaptPublisher,
    RateController,
    AdjustRouting,
    AdjustLatency,
}

/// Each replaces the last of its kind for the same source, type or subscription.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Poll this often, from start to start. The next poll is due `period` after the last began.
    SetPeriod { source: String, period: Span },
    /// Answer the source's pushes with this.
    Advise { source: String, advice: Vec<Advice> },
    /// Rank this source first among those of the type; with `None`, go by the configuration.
    Lead {
        event_type: String,
        source: Option<String>,
    },
    /// Throttle the subscription's notices of each thing. With `None`, tell what waits.
    Limit {
        subscription: Id,
        limit: Option<RateLimit>,
    },
    /// Report to the subscription at this pace, and ahead of bulk traffic; with `None`, as usual.
    Hasten {
        subscription: Id,
        pace: Option<Pace>,
    },
}

impl Action {
    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::SetPeriod { .. } | Self::Advise { .. } => Mechanism::AdaptPublisher,
            Self::Lead { .. } => Mechanism::AdjustRouting,
            Self::Limit { .. } => Mechanism::RateController,
            Self::Hasten { .. } => Mechanism::AdjustLatency,
        }
    }

    pub fn source(&self) -> Option<&str> {
        match self {
            Self::SetPeriod { source, .. } | Self::Advise { source, .. } => Some(source),
            Self::Lead { source, .. } => source.as_deref(),
            Self::Limit { .. } | Self::Hasten { .. } => None,
        }
    }

    pub fn subscription(&self) -> Option<Id> {
        match self {
            Self::Limit { subscription, .. } | Self::Hasten { subscription, .. } => {
                Some(*subscription)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetPeriod { source, period } => write!(f, "Poll {source} every {period}"),
            Self::Advise { source, advice } if advice.is_empty() => {
                write!(f, "Withdraw the advice to {source}")
            }
            Self::Advise { source, advice } => {
                let targets: Vec<_> = advice
                    .iter()
                    .map(|a| format!("{} {}", a.capability, a.target))
                    .collect();
                write!(f, "Advise {source} to reach {}", targets.join(" and "))
            }
            Self::Lead {
                event_type,
                source: Some(source),
            } => write!(f, "Let {source} lead {event_type}"),
            Self::Lead {
                event_type,
                source: None,
            } => write!(f, "Let the first healthy source lead {event_type}"),
            Self::Limit {
                limit: Some(RateLimit { gap, excess }),
                ..
            } => {
                write!(
                    f,
                    "Tell of a thing at most every {gap}, and {excess} the changes between"
                )
            }
            Self::Limit { limit: None, .. } => f.write_str("Tell every change at once"),
            Self::Hasten {
                pace: Some(Pace { gather, frequency }),
                ..
            } => {
                write!(
                    f,
                    "Gather for {gather}, report up to every {frequency}, and send first"
                )
            }
            Self::Hasten { pace: None, .. } => f.write_str("Report at the usual pace"),
        }
    }
}

/// How long a subscription's notices wait for their report.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize
)]
pub(crate) struct Pace {
    pub gather: Span,
    pub frequency: Span,
}

impl Pace {
    pub(super) fn longest_wait(self) -> Span {
        self.gather.max(self.frequency)
    }

    /// Waiting may take a quarter of the latency allowed; the rest is for the source and sending.
    pub(super) fn within(self, latency: f64) -> Self {
        let most = Span((latency * 1000.0 / 4.0) as i64);
        Self {
            gather: self.gather.min(most),
            frequency: self.frequency.min(most),
        }
    }
}

/// What the rateController does with changes that come too fast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Excess {
    /// Tells only the latest.
    #[default]
    Drop,
    /// Tells the latest, with the number of changes that it stands for.
    Merge,
}

/// The rateController of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RateLimit {
    /// The least time between two notices of one thing.
    pub gap: Span,
    pub excess: Excess,
}

/// The time between views at `rate` a minute.
pub(super) fn period_of(rate: f64) -> Span {
    Span((60_000.0 / rate).round() as i64).clamp(Span(1), Span::days(365))
}

pub(super) fn rate_of(period: Span) -> f64 {
    60_000.0 / period.0.max(1) as f64
}
