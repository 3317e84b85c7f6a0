//! `broker` sources, and the messages of a link between two Pathbells.
//!
//! The downstream end asks again and again for the changes after the last that it has stored. The
//! same exchange carries advice upstream and capabilities downstream.

use reqwest::{RequestBuilder, Response};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::cut::LONGEST_KEY;
use super::http::Clients;
use super::poll::Job;
use super::{Error, Setting, SourceConfig};
use crate::model::{Limits, Namespaces, Time};
use crate::net::cause_of_request;
use crate::qoi::{Advice, Declaration};
use crate::xml;
use crate::xpath::{Dialect, XPath};

/// What the downstream end wants.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Pull {
    /// Its name among the nodes that an event has passed.
    pub node: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub filter: String,
    #[schema(value_type = Object)]
    pub namespaces: Namespaces,
    #[serde(flatten)]
    pub progress: Progress,
    /// What its subscribers need of the publisher.
    pub advice: Vec<Advice>,
}

/// How far the downstream end has got.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Progress {
    /// The last portion of changes that it has stored.
    pub after: Option<String>,
    /// The number of views that it knows of.
    pub views: u64,
}

/// The upstream end's answer. It comes as soon as there is a change or another view.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Haul {
    /// Names these changes. They come again until it is passed as `after`.
    pub cursor: Option<String>,
    pub changes: Vec<Passed>,
    pub pulse: Pulse,
    #[schema(value_type = Object)]
    pub capabilities: Declaration,
    /// No healthy source of the type is left upstream.
    pub is_blind: bool,
}

/// A change of one thing.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Passed {
    pub key: String,
    /// Null if it is gone.
    pub xml: Option<String>,
}

/// A source's good views: how many it has had since it started, and what the last was like.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Pulse {
    pub views: u64,
    pub things: usize,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub newest: Option<Time>,
}

pub(super) struct Link {
    base: Url,
    token: String,
    filter: String,
    namespaces: Namespaces,
    clients: Clients,
}

impl Link {
    pub fn new(config: &SourceConfig, setting: &Setting, dialect: &Dialect) -> Result<Self, Error> {
        let base = Url::parse(config.required_url()?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::of(
                "url",
                "write the other Pathbell's address, as in https://alerts.example.org",
            )
        })?;
        let token = config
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
        let filter = config.filter.as_deref().unwrap_or("/Event");
        XPath::parse(filter, dialect).map_err(|error| Error::of("filter", error))?;
        Ok(Self {
            clients: Clients::new(config, &base, setting.folder)?,
            base,
            token: token.to_owned(),
            filter: filter.to_owned(),
            namespaces: dialect.namespaces.clone(),
        })
    }

    pub fn location(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub async fn check_files(&self, job: &Job) -> Result<(), Error> {
        self.clients.current(job).await.map(drop)
    }

    /// Tries the token, and changes nothing.
    pub async fn greet(&self, job: &Job) -> Result<(), Error> {
        let request = self
            .clients
            .current(job)
            .await?
            .get(self.route(&["account"]));
        self.send(request, &job.limits).await.map(drop)
    }

    pub async fn pull(
        &self,
        job: &Job,
        config: &SourceConfig,
        node: &str,
        progress: Progress,
        advice: Vec<Advice>,
    ) -> Result<Haul, Error> {
        let event_type = config
            .event_type
            .as_deref()
            .unwrap_or_default()
            .trim()
            .to_owned();
        let (filter, namespaces) = (self.filter.clone(), self.namespaces.clone());
        let pull = Pull {
            node: node.to_owned(),
            event_type,
            filter,
            namespaces,
            progress,
            advice,
        };
        let request = self
            .clients
            .current(job)
            .await?
            .post(self.route(&["links", &config.name]));
        let request = request
            .header("content-type", "application/json")
            .body(serde_json::json!(pull).to_string());
        let body = self.send(request, &job.limits).await?;
        job.blocking(move |job| {
            let haul: Haul = serde_json::from_slice(&body).map_err(|error| {
                Error::new(format_args!("the answer is not a Pathbell's: {error}"))
            })?;
            haul.changes
                .iter()
                .try_for_each(|change| change.check(&pull.event_type, &job.limits))?;
            Ok(haul)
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

impl Passed {
    /// An event must be what it is passed as, and within this node's limits too.
    fn check(&self, event_type: &str, limits: &Limits) -> Result<(), Error> {
        let Some(text) = &self.xml else {
            return Ok(());
        };
        let envelope = xml::read::parse(text, limits)?;
        let envelope = envelope.root_element();
        let is_named_so = envelope.attribute("Type") == Some(event_type)
            && envelope.attribute("Key") == Some(&self.key);
        match is_named_so && self.key.len() <= LONGEST_KEY {
            true => Ok(()),
            false => Err(Error::new(
                "an event has another type or key than it was passed with",
            )),
        }
    }
}
