//! What a publisher may do: push views to a source, and declare its capabilities.

use std::sync::Arc;

use super::saved::running_source;
use crate::model::Time;
use crate::qoi::{Advice, Declaration};
use crate::runtime::RunningSource;
use crate::services::access::Bearer;
use crate::services::{Result, ServiceError, Services};
use crate::sources::{Signature, Source, SourceKind, View};
use crate::store::Store;

/// This node's membership of the cluster when a push arrived. If the node is evicted while the push
/// is under way, the push cannot commit, and so cannot overwrite a later one that another node took.
pub(crate) struct PushTicket(Store);

impl PushTicket {
    pub fn take(services: &Services) -> Result<Self> {
        let joining =
            || ServiceError::Unavailable("this node is joining the cluster; try again".into());
        services
            .runtime
            .cluster()
            .store_for_push()
            .map(Self)
            .ok_or_else(joining)
    }
}

/// A caller who may push to one source.
pub(crate) struct Publisher(Arc<RunningSource>);

impl Publisher {
    pub async fn authorize(
        services: &Arc<Services>,
        bearer: &Bearer,
        source: &str,
    ) -> Result<Self> {
        bearer.check_push(source)?;
        services.require_ready()?;
        running_source(services, source).await.map(Self)
    }

    /// The source, if it takes pushes.
    pub fn push_source(&self) -> Result<&Source> {
        let source = self.0.source();
        match source.kind() {
            SourceKind::Push => Ok(source),
            kind => Err(ServiceError::Invalid(format!(
                "a source of kind {kind} takes no pushes"
            ))),
        }
    }

    /// Returns the current advice once the view's events, incidents and notices are committed.
    /// `memory_permit` is held for as long as the view is queued.
    pub async fn push(
        &self,
        services: &Services,
        ticket: PushTicket,
        view: View,
        memory_permit: impl Send + Sync + 'static,
    ) -> Result<Vec<Advice>> {
        let pushed = self.0.push(view, ticket.0, memory_permit).await;
        pushed.map_err(|error| ServiceError::Unavailable(format!("{error}; try again")))?;
        Ok(services.runtime.quality().advice(self.0.source().name()))
    }

    /// Replaces what the publisher declared before, and returns the current advice.
    pub async fn declare(
        &self,
        services: &Services,
        declaration: Declaration,
    ) -> Result<Vec<Advice>> {
        let advice = services
            .runtime
            .quality()
            .declare(self.0.source().name(), declaration)
            .await?;
        advice.map_err(ServiceError::invalid)
    }
}

/// A push without a token, whose signature can be checked only once its body has arrived.
pub(crate) struct SignedPush(Arc<RunningSource>, Signature);

impl SignedPush {
    /// `None` for a source without a `secret`, and alike for one that does not exist.
    pub async fn begin(
        services: &Arc<Services>,
        source: &str,
        signature: Signature,
    ) -> Result<Option<Self>> {
        services.require_ready()?;
        match running_source(services, source).await {
            Ok(running) => Ok(running
                .source()
                .takes_signatures()
                .then_some(Self(running, signature))),
            Err(ServiceError::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn verify(self, body: &[u8]) -> Option<Publisher> {
        let is_signed = self.0.source().verifies(&self.1, body, Time::now());
        is_signed.then_some(Publisher(self.0))
    }
}
