//! The `broker` kind: events from another Pathbell, over a link.
//!
//! The downstream long-polls the upstream for the changes after the last one that it has stored.
//! The same exchange carries quality advice upstream, and capabilities downstream.

mod client;
mod downstream;
mod protocol;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::Error;
use super::checkpointed::{Checkpointed, NewContext, Sink};
use super::http::ClientCache;
use super::keys::{Keys, TlsKeys};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{Poll, PollContext, Polling};
use super::secrets::{SecretKey, Secrets};
use crate::xpath::XPath;
use client::Broker;
pub(crate) use protocol::{PullRequest, PullResponse, PulledChange, SourceStats};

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
    type Reader = Box<dyn Checkpointed>;

    fn build(self, context: &BuildContext) -> Result<Self::Reader, Error> {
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
        Ok(Box::new(Broker {
            name: context.name.to_owned(),
            event_type: context.event_type.to_owned(),
            clients: ClientCache::new(context.tls, &base, context.folder)?,
            base,
            token: token.to_owned(),
            filter: filter.to_owned(),
            namespaces: context.dialect.namespaces.clone(),
        }))
    }
}

impl Checkpointed for Broker {
    fn location(&self) -> String {
        self.origin()
    }

    fn read<'a>(
        &'a self,
        _: &'a str,
        new_context: NewContext<'a>,
        sink: &'a dyn Sink,
    ) -> BoxFuture<'a, ()> {
        Box::pin(downstream::run(self, new_context, sink))
    }

    fn test<'a>(&'a self, context: &'a PollContext) -> Polling<'a> {
        Box::pin(async { self.test_token(context).await.map(|()| Poll::Unchanged) })
    }

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()> {
        Box::pin(async { self.clients.current(context).await.map(drop) })
    }
}
