//! The `push` kind: publishers post their views to the API, so there is nothing to read here.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;
use super::format::FormatKeys;
use super::keys::{Keys, PresetKeys, SplitKeys, above_zero};
use super::kind::{BuildContext, KindConfig, KindInfo};
use super::secrets::{SecretKey, Secrets};
use crate::model::Span;

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct PushConfig {
    #[schema(value_type = Option<String>)]
    expire: Option<Span>,
    secret: Option<String>,
}

impl KindConfig for PushConfig {
    const INFO: KindInfo = KindInfo {
        label: "Push",
        shared_keys: &[
            PresetKeys::properties,
            FormatKeys::properties,
            SplitKeys::properties,
        ],
        secrets: Secrets {
            key: Some(SecretKey {
                name: "secret",
                description: "the secret",
                is_required: false,
            }),
            ..Secrets::NONE
        },
        default_split: None,
    };
    type Reader = Push;

    fn build(self, context: &BuildContext) -> Result<Push, Error> {
        if self
            .secret
            .as_ref()
            .is_some_and(|secret| secret.trim().is_empty())
        {
            return Err(Error::of(
                "secret",
                "is empty; leave it out to take only tokens",
            ));
        }
        Ok(Push {
            path: format!("/api/v1/sources/{}/events", context.name),
            expire: above_zero("expire", self.expire.or(context.preset.expire))?,
        })
    }
}

pub(super) struct Push {
    /// Where publishers post.
    pub path: String,
    pub expire: Option<Span>,
}
