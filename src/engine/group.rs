//! Groups: subscriptions whose incidents are about many things that share a value.
//!
//! Each thing is a [`Member`] of at most one group of a subscription, and each [`GroupRecord`] counts
//! its members by state. So a change of one thing updates two rows, however large its group is.

use std::fmt;
use std::str::FromStr;

use hashbrown::{HashMap, HashSet};
use quick_xml::escape::escape;
use serde::{Deserialize, Serialize};

use crate::model::{Id, Time};

/// A group's event lists at most this many of its matching members.
pub(crate) const MAX_LISTED_MEMBERS: usize = 1000;

/// A subscription's `group`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grouping {
    /// An expression whose value names a thing's group.
    pub by: String,
    /// How many of a group's things must match: a number, or a share such as `"30%"`.
    #[schema(value_type = WrittenQuorum)]
    pub at_least: Quorum,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WrittenQuorum", into = "WrittenQuorum")]
pub(crate) enum Quorum {
    Count(u32),
    Percent(f64),
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(untagged, expecting = "a whole number, or a share such as \"30%\"")]
#[schema(as = Quorum)]
enum WrittenQuorum {
    Count(u32),
    Share(String),
}

impl Quorum {
    pub fn is_met(self, matching: i64, total: i64) -> bool {
        match self {
            Self::Count(count) => matching >= count.into(),
            Self::Percent(percent) => {
                matching > 0 && 100.0 * matching as f64 / total as f64 >= percent
            }
        }
    }
}

impl FromStr for Quorum {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let quorum = match text.trim().strip_suffix('%') {
            Some(share) => (share.trim().parse().ok())
                .filter(|percent| *percent > 0.0 && *percent <= 100.0)
                .map(Self::Percent),
            None => (text.trim().parse().ok())
                .filter(|count| *count > 0)
                .map(Self::Count),
        };
        quorum.ok_or_else(|| {
            format!("{text:?} is neither a number from 1, nor a share above 0% and up to 100%")
        })
    }
}

impl fmt::Display for Quorum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl TryFrom<WrittenQuorum> for Quorum {
    type Error = String;

    fn try_from(written: WrittenQuorum) -> Result<Self, String> {
        match written {
            WrittenQuorum::Count(count) => count.to_string().parse(),
            WrittenQuorum::Share(text) => text.parse(),
        }
    }
}

impl From<Quorum> for WrittenQuorum {
    fn from(quorum: Quorum) -> Self {
        match quorum {
            Quorum::Count(count) => Self::Count(count),
            Quorum::Percent(_) => Self::Share(quorum.to_string()),
        }
    }
}

/// `Lost` and `Gone` are kept only while they explain why a group's incident no longer matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum MemberState {
    Healthy,
    Matching,
    /// It matched, and the value that made it match is missing.
    Lost,
    /// It matched, and the thing is missing.
    Gone,
    /// The thing is still reported, but the value that named its group is missing.
    Ungrouped,
    /// Both `Gone` and `Ungrouped`: it matched when it lost that value.
    UngroupedMatching,
}

impl MemberState {
    pub fn is_ungrouped(self) -> bool {
        matches!(self, Self::Ungrouped | Self::UngroupedMatching)
    }

    /// The state once the group's incident needs no explanation. `None` removes the member.
    pub fn cleared(self) -> Option<Self> {
        match self {
            Self::Gone => None,
            Self::Lost => Some(Self::Healthy),
            Self::UngroupedMatching => Some(Self::Ungrouped),
            other => Some(other),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub event_type: String,
    pub key: String,
    pub subscription: Id,
    pub group_name: String,
    pub state: MemberState,
    /// For [`MemberState::Lost`]: the last event that had the value.
    pub last_match: Option<String>,
}

impl Member {
    pub fn group(&self) -> GroupId {
        GroupId {
            event_type: self.event_type.clone(),
            name: self.group_name.clone(),
            subscription: self.subscription,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId {
    pub event_type: String,
    pub name: String,
    pub subscription: Id,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupRecord {
    pub id: GroupId,
    /// All members but those that are gone or ungrouped.
    pub total: i64,
    pub matching: i64,
    pub lost: i64,
    pub gone: i64,
    pub ungrouped: i64,
    /// Since when most of its things have lacked the value that names it, as after a rename.
    pub blind_since: Option<Time>,
    /// When its incident must be brought in line with the counts.
    pub due_at: Option<Time>,
}

impl GroupRecord {
    /// Adds a member to the counts, or with -1 takes it out.
    pub fn count(&mut self, state: MemberState, change: i64) {
        match state {
            MemberState::Healthy => {}
            MemberState::Matching => self.matching += change,
            MemberState::Lost => self.lost += change,
            MemberState::Gone => return self.gone += change,
            MemberState::Ungrouped => return self.ungrouped += change,
            MemberState::UngroupedMatching => {
                self.gone += change;
                return self.ungrouped += change;
            }
        }
        self.total += change;
    }

    /// The event that the group's incident is about.
    pub fn event<'k>(&self, matching_keys: impl IntoIterator<Item = &'k str>) -> String {
        let (event_type, name) = (escape(&self.id.event_type), escape(&self.id.name));
        let keys = matching_keys.into_iter().take(MAX_LISTED_MEMBERS);
        let members =
            String::from_iter(keys.map(|key| format!(r#"<Member Key="{}"/>"#, escape(key))));
        format!(
            r#"<Event Type="{event_type}" Key="{name}"><Group Name="{name}" Matching="{}" Total="{}">{members}</Group></Event>"#,
            self.matching, self.total
        )
    }
}

/// An event type, with a thing's key or a group's name.
pub(crate) type NameInType = (String, String);

/// The part of a snapshot that is about groups.
#[derive(Default)]
pub(crate) struct StoredGroups {
    /// The subscriptions up to this version have all their members. Loaded with `groups`.
    pub caught_up_version: Id,
    /// By thing, for all subscriptions.
    pub members: HashMap<NameInType, Vec<Member>>,
    /// By name, for all subscriptions.
    pub groups: HashMap<NameInType, Vec<GroupRecord>>,
    /// The first keys of each group's matching members: twice as many as its event lists.
    pub matching_keys: HashMap<GroupId, Vec<String>>,
}

#[derive(Clone, Default)]
pub(crate) struct WantedGroups {
    pub members: HashSet<NameInType>,
    pub groups: HashSet<NameInType>,
    pub matching_keys: HashSet<GroupId>,
}

impl WantedGroups {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.groups.is_empty() && self.matching_keys.is_empty()
    }
}

/// The part of a changeset that is about groups. It is written in the order of its fields.
#[derive(Default)]
pub(crate) struct GroupChanges {
    pub members: Vec<Member>,
    pub removed_members: Vec<Member>,
    pub groups: Vec<GroupRecord>,
    /// Groups whose members are to be [`cleared`](MemberState::cleared).
    pub cleared: Vec<GroupId>,
    /// Groups that are removed with their members.
    pub removed: Vec<GroupId>,
}

impl GroupChanges {
    pub fn is_empty(&self) -> bool {
        let members = self.members.len() + self.removed_members.len();
        members + self.groups.len() + self.cleared.len() + self.removed.len() == 0
    }
}
