//! The extra fields of a notice.

use serde::{Deserialize, Serialize};

use crate::model::{Severity, Time};

/// What a notice says besides its kind and its event. A webhook gets these keys as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Detail {
    /// The incident's at the time of the notice, or else the subscription's.
    pub severity: Severity,
    /// For `changed`: the severity that the channel knew, if that is what has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_severity: Option<Severity>,
    /// For `blind` and `resumed`: the name of the source, or of the aggregate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// For `gone`: the thing is still reported, but this value is missing or no longer a number.
    /// For `blind` and `resumed`: the column that the source has lost, or has again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// For `blind`: when the source or its column stopped working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// For `withdrawn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<WithdrawalReason>,
    /// For `expectation`: the expectation and its state, as the API shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expectation: Option<serde_json::Value>,
    /// For `acknowledged`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledgement: Option<Acknowledged>,
    /// How many changes the notice stands for, where they are merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i64>,
    /// The channel is notified of the incident because nobody acknowledged it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub escalated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Acknowledged {
    pub by: String,
    pub comment: String,
}

/// What ended an incident that did not recover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WithdrawalReason {
    Edited,
    Paused,
    Deleted,
    /// Somebody closed the incident by hand.
    Closed,
    OwnerDisabled,
    /// The subscription has a new owner. The incident stays open, but not for this channel.
    Transferred,
    /// The owner may no longer see the thing, so the notice carries no XML.
    AccessLost,
}

impl WithdrawalReason {
    /// The reason as a clause, for people.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Edited => "the subscription was edited",
            Self::Paused => "the subscription was paused",
            Self::Deleted => "the subscription was deleted",
            Self::Closed => "somebody closed the incident",
            Self::OwnerDisabled => "the subscription's owner was disabled",
            Self::Transferred => "the subscription has a new owner, who is notified from now on",
            Self::AccessLost => "the subscription's owner may no longer see this",
        }
    }
}
