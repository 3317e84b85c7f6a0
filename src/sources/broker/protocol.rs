//! The JSON messages of a link between two Pathbells. Installations of different versions exchange
//! them, so their keys must not change.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Limits, Namespaces, Time};
use crate::qoi::{Advice, Declaration};
use crate::sources::Error;
use crate::sources::split::MAX_KEY_BYTES;
use crate::xml;

/// The downstream Pathbell's request for more changes.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Pull)]
pub(crate) struct PullRequest {
    /// The downstream's name, as it appears in the list of nodes that an event has passed.
    pub node: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub filter: String,
    #[schema(value_type = Object)]
    pub namespaces: Namespaces,
    #[serde(flatten)]
    pub progress: PullProgress,
    /// What the downstream's subscribers need from the publisher.
    pub advice: Vec<Advice>,
}

/// What the downstream has received so far.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Progress)]
pub(crate) struct PullProgress {
    /// The cursor of the last batch of changes that it has stored.
    pub after: Option<String>,
    /// The upstream's view count, as of the last response.
    pub views: u64,
}

/// The upstream's response. It is sent as soon as there is a change or a new view.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Haul)]
pub(crate) struct PullResponse {
    /// Identifies this batch of changes. The batch is sent again until this is passed as `after`.
    pub cursor: Option<String>,
    pub changes: Vec<PulledChange>,
    #[serde(rename = "pulse")]
    pub stats: SourceStats,
    #[schema(value_type = Object)]
    pub capabilities: Declaration,
    /// A source of the type is out at the upstream, and no other there replaces it.
    pub is_blind: bool,
}

/// A change of one thing.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Passed)]
pub(crate) struct PulledChange {
    pub key: String,
    /// Null if the thing is gone.
    pub xml: Option<String>,
}

/// How many good views a source has had since it started, and the figures of the last one.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Pulse)]
pub(crate) struct SourceStats {
    pub views: u64,
    pub things: usize,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub newest: Option<Time>,
}

impl PulledChange {
    /// Checks that the event has the announced type and key, and is within this node's limits.
    pub(super) fn check(&self, event_type: &str, limits: &Limits) -> Result<(), Error> {
        let Some(text) = &self.xml else {
            return Ok(());
        };
        let envelope = xml::read::parse(text, limits)?;
        let envelope = envelope.root_element();
        let is_as_announced = envelope.attribute("Type") == Some(event_type)
            && envelope.attribute("Key") == Some(&self.key);
        match is_as_announced && self.key.len() <= MAX_KEY_BYTES {
            true => Ok(()),
            false => Err(Error::new(
                "an event has another type or key than it was passed with",
            )),
        }
    }
}
