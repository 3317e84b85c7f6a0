//! The MechanismsRepository: the actions that change what a subscriber gets.

use std::fmt;

use super::Advice;
use crate::model::{Id, Span, wording};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase", const_into_str)]
pub(crate) enum Mechanism {
    AdaptPublisher,
    RateController,
    AdjustRouting,
    AdjustLatency,
}

/// An action replaces the previous one of its kind for the same source, type or subscription.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Poll the source every `period`, measured from the start of one poll to the start of the
    /// next.
    SetPeriod { source: String, period: Span },
    /// Answer the source's pushes with this advice.
    Advise { source: String, advice: Vec<Advice> },
    /// Rank this source first among those of the type. `None` restores the configuration's order.
    SetLeader {
        event_type: String,
        source: Option<String>,
    },
    /// Throttle the subscription's notices for each thing. `None` also releases those that were
    /// held back.
    Limit {
        subscription: Id,
        limit: Option<RateLimit>,
    },
    /// Send the subscription's reports at this pace, and ahead of others. `None` restores its own
    /// pace.
    Expedite {
        subscription: Id,
        pace: Option<Pace>,
    },
}

impl Action {
    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::SetPeriod { .. } | Self::Advise { .. } => Mechanism::AdaptPublisher,
            Self::SetLeader { .. } => Mechanism::AdjustRouting,
            Self::Limit { .. } => Mechanism::RateController,
            Self::Expedite { .. } => Mechanism::AdjustLatency,
        }
    }

    pub fn source(&self) -> Option<&str> {
        match self {
            Self::SetPeriod { source, .. } | Self::Advise { source, .. } => Some(source),
            Self::SetLeader { source, .. } => source.as_deref(),
            Self::Limit { .. } | Self::Expedite { .. } => None,
        }
    }

    pub fn subscription(&self) -> Option<Id> {
        match self {
            Self::Limit { subscription, .. } | Self::Expedite { subscription, .. } => {
                Some(*subscription)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::SetPeriod { source, period } => {
                format!("Poll {source} every {}", wording::period(period))
            }
            Self::Advise { source, advice } if advice.is_empty() => {
                format!("Let {source} send at its own pace")
            }
            Self::Advise { source, advice } => {
                let target = |advice: &Advice| format!("{} {}", advice.capability, advice.target);
                let targets = Vec::from_iter(advice.iter().map(target));
                format!("Ask {source} to reach {}", targets.join(" and "))
            }
            Self::SetLeader { event_type, source } => {
                let source = source.as_deref().unwrap_or("the first working source");
                format!("Prefer {source} for {event_type}")
            }
            Self::Limit { limit, .. } => match limit {
                Some(RateLimit { gap, excess }) => {
                    format!("Tell of a thing at most every {gap}, and {excess} the changes between")
                }
                None => "Tell every change at once".into(),
            },
            Self::Expedite { pace, .. } => match pace {
                Some(Pace { gather, frequency }) => {
                    format!("Gather for {gather}, report up to every {frequency}, and send first")
                }
                None => "Report at the usual pace".into(),
            },
        })
    }
}

/// How long a subscription's notices wait for their report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Pace {
    pub gather: Span,
    pub frequency: Span,
}

impl Pace {
    pub(super) fn longest_wait(self) -> Span {
        self.gather.max(self.frequency)
    }

    /// Caps the waits at a quarter of `latency`, in seconds. The rest is left for the source and
    /// for sending.
    pub(super) fn capped_for_latency(self, latency: f64) -> Self {
        let max = Span((latency * 1000.0 / 4.0) as i64);
        Self {
            gather: self.gather.min(max),
            frequency: self.frequency.min(max),
        }
    }
}

/// What the rateController does with changes that come too fast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Excess {
    /// Reports only the latest change.
    #[default]
    Drop,
    /// Reports the latest change, with the number of changes that it stands for.
    Merge,
}

/// The rateController of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RateLimit {
    /// The minimum time between two notices about one thing.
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
