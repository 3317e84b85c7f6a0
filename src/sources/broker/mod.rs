//! The `broker` kind: events from another Pathbell, over a link.
//!
//! The downstream long-polls the upstream for the changes after the last one that it has stored.
//! The same exchange carries quality advice upstream, and capabilities downstream.

mod protocol;

use reqwest::{RequestBuilder, Response};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::Error;
use super::http::ClientCache;
use super::keys::{Keys, TlsKeys};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::PollContext;
use super::secrets::{SecretKey, Secrets};
use crate::model::{Limits, Namespaces};
use crate::net::cause_of_request;
use crate::qoi::Advice;
use crate::xpath::XPath;
pub(crate) use protocol::{Haul, Passed, Progress, Pull, Pulse};

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct BrokerConfig {
    url: Option<String>,
    token: Option<String>,
    filter: Option<String>,
}

impl KindConfig for BrokerConfig {
    const INFO: KindInfo = KindInfo {
        label: "Another Pathbell",
        shared_keys: &[TlsKeys::properties],
        secrets: Secrets {
            key: Some(SecretKey {
                name: "token",
                description: "the token",
                is_required: true,
            }),
            ..Secrets::IN_URL
        },
        default_split: None,
    };
    type Reader = Broker;

    fn build(self, context: &BuildContext) -> Result<Broker, Error> {
        let base = Url::parse(required_url(&self.url, context.kind)?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::of(
                "url",
                "write the other Pathbell's address, as in https://alerts.example.org",
            )
        })?;
        let token = self
            .token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty());
        let token = token.ok_or_else(|| {
            Error::of(
                "token",
                "is needed: an API token of a user of the other Pathbell",
            )
        })?;
        let filter = self.filter.as_deref().unwrap_or("/Event");
        XPath::parse(filter, context.dialect).map_err(|error| Error::of("filter", error))?;
        Ok(Broker {
            name: context.name.to_owned(),
            event_type: context.event_type.to_owned(),
            clients: ClientCache::new(context.tls, &base, context.folder)?,
            base,
            token: token.to_owned(),
            filter: filter.to_owned(),
            namespaces: context.dialect.namespaces.clone(),
        })
    }
}

pub(super) struct Broker {
    /// The source's name, which is also that of its link at the upstream.
    name: String,
    event_type: String,
    base: Url,
    token: String,
    filter: String,
    namespaces: Namespaces,
    clients: ClientCache,
}

impl Broker {
    pub fn location(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub async fn check_sandbox(&self, context: &PollContext) -> Result<(), Error> {
        self.clients.current(context).await.map(drop)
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
        progress: Progress,
        advice: Vec<Advice>,
    ) -> Result<Haul, Error> {
        let (filter, namespaces) = (self.filter.clone(), self.namespaces.clone());
        let pull = Pull {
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
                let response: Haul = serde_json::from_slice(&body).map_err(|error| {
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
        let failed = |error| Error::of(self.location(), cause_of_request(error));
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
            self.location(),
            format_args!(
                "{} {}",
                response.status(),
                problem["detail"].as_str().unwrap_or_default()
            ),
        ))
    }
}
