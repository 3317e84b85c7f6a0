//! The requests that the downstream end of a link makes.

use reqwest::{RequestBuilder, Response};
use url::Url;

use super::protocol::{PullProgress, PullRequest, PullResponse};
use crate::model::{Limits, Namespaces};
use crate::net::cause_of_request;
use crate::qoi::Advice;
use crate::sources::Error;
use crate::sources::http::ClientCache;
use crate::sources::poll::PollContext;

pub(super) struct Broker {
    /// The source's name, which is also that of its link at the upstream.
    pub name: String,
    pub event_type: String,
    pub base: Url,
    pub token: String,
    pub filter: String,
    pub namespaces: Namespaces,
    pub clients: ClientCache,
}

impl Broker {
    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// Tests the token with a request that changes nothing.
    pub async fn test_token(&self, context: &PollContext) -> Result<(), Error> {
        let request = self
            .clients
            .current(context)
            .await?
            .get(self.route(&["account"]));
        self.send(request, &context.limits).await.map(drop)
    }

    pub async fn pull(
        &self,
        context: &PollContext,
        node: &str,
        progress: PullProgress,
        advice: Vec<Advice>,
    ) -> Result<PullResponse, Error> {
        let (filter, namespaces) = (self.filter.clone(), self.namespaces.clone());
        let pull = PullRequest {
            node: node.to_owned(),
            event_type: self.event_type.clone(),
            filter,
            namespaces,
            progress,
            advice,
        };
        let request = self
            .clients
            .current(context)
            .await?
            .post(self.route(&["links", &self.name]));
        let request = request
            .header("content-type", "application/json")
            .body(serde_json::json!(pull).to_string());
        let body = self.send(request, &context.limits).await?;
        context
            .blocking(move |context| {
                let response: PullResponse = serde_json::from_slice(&body).map_err(|error| {
                    Error::new(format_args!("the answer is not a Pathbell's: {error}"))
                })?;
                response
                    .changes
                    .iter()
                    .try_for_each(|change| change.check(&pull.event_type, &context.limits))?;
                Ok(response)
            })
            .await
    }

    fn route(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(["api", "v1"]).extend(segments);
        }
        url
    }

    async fn send(&self, request: RequestBuilder, limits: &Limits) -> Result<Vec<u8>, Error> {
        let failed = |error| Error::of(self.origin(), cause_of_request(error));
        let mut response: Response = request
            .bearer_auth(&self.token)
            .send()
            .await
            .map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > limits.view_size.0 {
                return Err(Error::view_too_large(limits));
            }
        }
        if response.status().is_success() {
            return Ok(body);
        }
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        Err(Error::of(
            self.origin(),
            format_args!(
                "{} {}",
                response.status(),
                problem["detail"].as_str().unwrap_or_default()
            ),
        ))
    }
}
