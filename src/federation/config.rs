//! The `[federation]` and `[[aggregate]]` sections.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::builtin;
use super::result::EVENT_TYPE;
use super::transport::{PeerClient, SigningKey};
use crate::dias::{self, PossibleStates, Role, SelectionStrategy, ShortName};
use crate::engine::Language;
use crate::model::{Limits, Namespaces, Span};
use crate::net;
use crate::xpath::XPath;

const MAX_AGGREGATES: usize = 100;

/// A setting, and what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Error(String);

impl Error {
    fn new(setting: &str, cause: impl Display) -> Self {
        Self(format!("{setting}: {cause}"))
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FederationConfig {
    node: Option<ShortName>,
    peers: Vec<String>,
    secret: Option<String>,
    round: Span,
    grace: Option<Span>,
    max_expected_nodes: Option<usize>,
    role: Role,
    strategy: SelectionStrategy,
    view: usize,
    sessions: usize,
    filter_cells: usize,
    ca_file: Option<PathBuf>,
}

impl Default for FederationConfig {
    fn default() -> Self {
        let defaults = dias::DiasSettings::default();
        Self {
            node: None,
            peers: Vec::new(),
            secret: None,
            round: Span::seconds(1),
            grace: None,
            max_expected_nodes: None,
            role: Role::Both,
            strategy: defaults.strategy,
            view: defaults.view,
            sessions: defaults.sessions,
            filter_cells: defaults.filter_cells,
            ca_file: None,
        }
    }
}

/// How a site's things are reduced to one value.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reduce {
    Sum,
    Avg,
    Min,
    Max,
    Count,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AggregateConfig {
    name: ShortName,
    #[serde(rename = "type")]
    event_type: Option<String>,
    value: Option<String>,
    weight: Option<String>,
    reduce: Option<Reduce>,
    states: Option<PossibleStates>,
    hysteresis: Option<f64>,
    expect_nodes: Option<usize>,
}

/// An aggregate whose results this node publishes.
pub(super) struct Aggregate {
    pub name: ShortName,
    pub expect_nodes: Option<usize>,
    /// `None` if this node contributes no value, and for a built-in aggregate.
    pub input: Option<AggregateInput>,
}

/// What this node contributes to an aggregate.
#[derive(Clone)]
pub(super) struct AggregateInput {
    pub event_type: String,
    /// Required, except for a count.
    pub value: Option<XPath>,
    pub weight: Option<XPath>,
    pub reduce: Reduce,
    pub states: Option<PossibleStates>,
    pub hysteresis: f64,
}

/// The validated `[federation]` and `[[aggregate]]` sections.
pub(crate) struct FederationSettings {
    pub(super) name: ShortName,
    pub(super) address: Arc<str>,
    pub(super) role: Role,
    pub(super) seeds: Vec<Arc<str>>,
    /// `None` without a secret, in which case the node has no peers.
    pub(super) client: Option<Arc<PeerClient>>,
    pub(super) round: Span,
    /// Limits the number of nodes that an aggregate without `expect_nodes` learns to expect.
    pub(super) max_expected_nodes: usize,
    pub(super) protocol: dias::DiasSettings,
    /// The configured aggregates, and then the built-in ones.
    pub(super) aggregates: Vec<Aggregate>,
    pub(super) limits: Limits,
    /// Settings that are allowed, but are most likely mistakes.
    pub(super) warnings: Vec<String>,
}

impl FederationSettings {
    /// Peers reach this node at `public_url`. Relative paths are resolved against `folder`.
    pub fn new(
        config: &FederationConfig,
        aggregates: &[AggregateConfig],
        language: Language,
        public_url: &str,
        folder: &Path,
    ) -> Result<Self, Error> {
        let seed = |(index, peer): (usize, &String)| {
            net::base_url(peer)
                .map(Arc::from)
                .map_err(|cause| Error::new(&format!("federation.peers[{index}]"), cause))
        };
        let mut seeds: Vec<Arc<str>> = config
            .peers
            .iter()
            .enumerate()
            .map(seed)
            .collect::<Result<_, _>>()?;
        // Skip this node's own address, so that all sites can share one list.
        seeds.retain(|seed| **seed != *public_url);
        let host = public_url
            .split_once("://")
            .map_or(public_url, |(_, host)| host);
        let name = config
            .node
            .clone()
            .map_or_else(|| ShortName::try_from(host.to_owned()), Ok);
        let grace = config
            .grace
            .unwrap_or(Span::minutes(1).max(config.round * 10));
        Ok(Self {
            name: name.map_err(|cause| Error::new("federation.node", cause))?,
            address: public_url.into(),
            role: config.role,
            client: config.client(folder)?.map(Arc::new),
            round: config.round,
            max_expected_nodes: match config.secret {
                Some(_) => config.max_expected_nodes.unwrap_or(usize::MAX),
                None => 1,
            },
            protocol: config.protocol(grace)?,
            // Publish no built-in aggregates unless aggregates or a federation are configured.
            aggregates: match aggregates.is_empty()
                && config.node.is_none()
                && config.secret.is_none()
            {
                true => Vec::new(),
                false => check_aggregates(aggregates, &language)?,
            },
            limits: language.limits,
            warnings: config.warnings(public_url, &seeds),
            seeds,
        })
    }

    /// The name of each aggregate of this site's things, with their type.
    pub fn input_types(&self) -> Vec<(String, String)> {
        let of_things = |aggregate: &Aggregate| {
            let event_type = aggregate.input.as_ref()?.event_type.clone();
            Some((aggregate.name.to_string(), event_type))
        };
        self.aggregates.iter().filter_map(of_things).collect()
    }

    /// Why the last message to this address failed, if it did.
    pub(super) fn failure(&self, address: &str) -> Option<String> {
        self.client.as_ref()?.failure(address)
    }

    /// Checks, without joining, that each configured peer answers and has the same secret. Returns
    /// each address with its result.
    pub async fn try_peers(&self) -> Vec<(Arc<str>, Result<String, String>)> {
        let Some(client) = &self.client else {
            return Vec::new();
        };
        let attempt = async |seed: &Arc<str>| {
            let result = client.ping(seed).await;
            (seed.clone(), result.map(|()| "has the same secret".into()))
        };
        futures_util::future::join_all(self.seeds.iter().map(attempt)).await
    }
}

impl FederationConfig {
    fn client(&self, folder: &Path) -> Result<Option<PeerClient>, Error> {
        let secret = match self.secret.as_deref().map(str::trim) {
            None if self.peers.is_empty() => return Ok(None),
            None | Some("") => {
                let cause =
                    "peers need a secret that they share; make one with `openssl rand -base64 32`";
                return Err(Error::new("federation.secret", cause));
            }
            Some(secret) => secret,
        };
        let ca_file = self.ca_file.as_ref().map(|path| folder.join(path));
        let client = PeerClient::new(SigningKey::new(secret), ca_file);
        client
            .map(Some)
            .map_err(|cause| Error::new("federation.ca_file", cause))
    }

    fn protocol(&self, grace: Span) -> Result<dias::DiasSettings, Error> {
        if self.round < Span(10) {
            return Err(Error::new("federation.round", "must be at least 10ms"));
        }
        if grace < self.round * 3 {
            let cause = format!("must be at least three rounds, which is {}", self.round * 3);
            return Err(Error::new("federation.grace", cause));
        }
        let within = |setting: &str, value: usize, range: RangeInclusive<usize>| {
            let cause = format!("must be {} to {}", range.start(), range.end());
            range
                .contains(&value)
                .then_some(value)
                .ok_or_else(|| Error::new(setting, cause))
        };
        Ok(dias::DiasSettings {
            view: within("federation.view", self.view, 4..=200)?,
            sessions: within("federation.sessions", self.sessions, 1..=1000)?,
            filter_cells: within("federation.filter_cells", self.filter_cells, 1..=1 << 20)?,
            strategy: self.strategy,
            grace: grace.0.unsigned_abs().div_ceil(self.round.0.unsigned_abs()),
        })
    }

    fn warnings(&self, public_url: &str, seeds: &[Arc<str>]) -> Vec<String> {
        let is_weak = self
            .secret
            .as_ref()
            .is_some_and(|secret| secret.trim().len() < 16);
        let is_unreachable =
            net::is_loopback(public_url) && !seeds.iter().all(|seed| net::is_loopback(seed));
        let warnings = [
            is_weak.then(|| {
                "federation.secret: one of fewer than 16 characters can be guessed".to_owned()
            }),
            is_unreachable
                .then(|| format!("public_url: peers on other machines can't reach {public_url}")),
        ];
        warnings.into_iter().flatten().collect()
    }
}

fn check_aggregates(
    configs: &[AggregateConfig],
    language: &Language,
) -> Result<Vec<Aggregate>, Error> {
    if configs.len() > MAX_AGGREGATES {
        return Err(Error::new(
            "aggregate",
            format!("there are more than {MAX_AGGREGATES}"),
        ));
    }
    let mut aggregates: Vec<Aggregate> = Vec::new();
    for config in configs {
        let invalid =
            |cause: String| Error::new(&format!("aggregate {:?}", config.name.as_str()), cause);
        if aggregates.iter().any(|earlier| earlier.name == config.name) {
            return Err(invalid("two aggregates have this name".to_owned()));
        }
        aggregates.push(config.check(language).map_err(invalid)?);
    }
    for name in builtin::names() {
        if aggregates.iter().all(|configured| configured.name != name) {
            aggregates.push(Aggregate {
                name,
                expect_nodes: None,
                input: None,
            });
        }
    }
    Ok(aggregates)
}

impl AggregateConfig {
    fn check(&self, language: &Language) -> Result<Aggregate, String> {
        if self.name.as_str().contains(builtin::SEPARATOR) {
            return Err(format!("name: it can't hold a {}", builtin::SEPARATOR));
        }
        if self.expect_nodes == Some(0) {
            return Err("expect_nodes: must be at least 1".to_owned());
        }
        let describes_input = self.value.is_some()
            || self.weight.is_some()
            || self.reduce.is_some()
            || self.states.is_some()
            || self.hysteresis.is_some();
        let input = match self.event_type.as_deref().map(str::trim) {
            None if !describes_input => None,
            None | Some("") => {
                return Err("type: name the type of the things that give its value".to_owned());
            }
            Some(_) if builtin::names().any(|name| name == self.name) => {
                return Err(
                    "name: a built-in aggregate has it, and takes only expect_nodes".to_owned(),
                );
            }
            Some(EVENT_TYPE) => {
                return Err("type: aggregates can't be aggregated again".to_owned());
            }
            Some(event_type) => Some(self.input(event_type, language)?),
        };
        Ok(Aggregate {
            name: self.name.clone(),
            expect_nodes: self.expect_nodes,
            input,
        })
    }

    fn input(&self, event_type: &str, language: &Language) -> Result<AggregateInput, String> {
        let parse = |setting: &str, text: &Option<String>| {
            let parsed = text
                .as_ref()
                .map(|text| language.parse(text, &Namespaces::new(), false));
            parsed
                .transpose()
                .map_err(|error| format!("{setting}: {error}"))
        };
        let reduce = self.reduce.unwrap_or(Reduce::Avg);
        if self.value.is_none() && reduce != Reduce::Count {
            return Err(format!(
                "value: say what to take from each thing, as in /Event/{event_type}/@Load"
            ));
        }
        let hysteresis = self.hysteresis.unwrap_or(0.1);
        if !(0.0..0.5).contains(&hysteresis) {
            return Err("hysteresis: must be at least 0, and below 0.5".to_owned());
        }
        if let Some(states) = &self.states {
            states
                .validate()
                .map_err(|cause| format!("states: {cause}"))?;
        }
        Ok(AggregateInput {
            event_type: event_type.to_owned(),
            value: parse("value", &self.value)?,
            weight: parse("weight", &self.weight)?,
            reduce,
            states: self.states.clone(),
            hysteresis,
        })
    }
}
