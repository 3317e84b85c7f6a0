//! What applying a file has changed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::services::audit::{Changes, ValueChange};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = RuleKind)]
pub(crate) enum Kind {
    Team,
    Channel,
    Subscription,
    Mute,
}

#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = ApplyAction)]
pub(crate) enum Action {
    Create,
    Change,
    Delete,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Difference {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    /// With secrets hidden. Empty for a deletion.
    #[schema(value_type = BTreeMap<String, ValueChange>)]
    pub changes: Changes,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Applied {
    pub differences: Vec<Difference>,
    /// How many of the file's tables change nothing.
    pub unchanged: usize,
    /// What was skipped or kept, and what may never notify anyone, in words for people.
    pub remarks: Vec<String>,
}

impl Applied {
    pub fn count(&self, action: Action) -> Vec<(String, usize)> {
        let count = |kind: Kind| {
            let is_such = |one: &&Difference| (one.action, one.kind) == (action, kind);
            (
                kind.to_string(),
                self.differences.iter().filter(is_such).count(),
            )
        };
        let counts = [Kind::Subscription, Kind::Channel, Kind::Mute].map(count);
        counts.into_iter().filter(|(_, count)| *count > 0).collect()
    }
}
