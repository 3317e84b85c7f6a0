//! A subscription's `levels` and `inhibited_by` in JSON, where IDs have their public form.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::Level;
use crate::model::{IdPrefix, Severity};

/// While its expression holds, an open incident has this severity, unless a later level holds too.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Level)]
pub(crate) struct LevelJson {
    severity: Severity,
    xpath: String,
    /// Further channels, which hear `matched` when the level is reached and `restored` when it is left.
    #[serde(default)]
    pub channels: Vec<String>,
}

impl LevelJson {
    pub fn of(level: Level, prefix: &IdPrefix) -> Self {
        Self {
            severity: level.severity,
            xpath: level.xpath,
            channels: level.channels.iter().map(|id| prefix.show(*id)).collect(),
        }
    }

    pub fn into_level(self, prefix: &IdPrefix) -> Level {
        Level {
            severity: self.severity,
            xpath: self.xpath,
            channels: self
                .channels
                .iter()
                .map(|id| prefix.read_or_unused(id))
                .collect(),
        }
    }
}

/// While this subscription has an open incident with the key, an incident is as if muted.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Inhibitor)]
pub(crate) struct InhibitorJson {
    /// The ID of another subscription of the same owner.
    pub subscription: String,
    /// An expression for the key of its incident; the same key if null.
    key: Option<String>,
}

impl InhibitorJson {
    pub fn of(inhibitor: Inhibitor, prefix: &IdPrefix) -> Self {
        Self {
            subscription: prefix.show(inhibitor.subscription),
            key: inhibitor.key,
        }
    }

    pub fn into_inhibitor(self, prefix: &IdPrefix) -> Inhibitor {
        Inhibitor {
            subscription: prefix.read_or_unused(&self.subscription),
            key: self.key,
        }
    }
}
