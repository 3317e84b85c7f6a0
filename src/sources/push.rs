//! The `push` kind: publishers post their views to the API, so there is nothing to read here.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;
use super::keys::{Keys, PresetKeys, SplitKeys, above_zero};
use super::kind::{BuildContext, KindConfig, KindInfo};
use super::secrets::Secrets;
use crate::model::Span;

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct PushConfig {
    #[schema(value_type = Option<String>)]
    expire: Option<Span>,
}

impl KindConfig for PushConfig {
    const INFO: KindInfo = KindInfo {
        label: "Push",
        shared_keys: &[PresetKeys::properties, SplitKeys::properties],
        secrets: Secrets::NONE,
        default_split: None,
    };
    type Reader = Push;

    fn build(self, context: &BuildContext) -> Result<Push, Error> {
        Ok(Push {
            path: format!("/api/v1/sources/{}/events", context.name),
            expire: above_zero("expire", self.expire)?,
        })
    }
}

pub(super) struct Push {
    /// Where publishers post.
    pub path: String,
    pub expire: Option<Span>,
}
