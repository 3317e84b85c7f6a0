//! The configuration file, `pathbell.toml`.
//!
//! Each module defines the struct for its own section. [`Config`] collects them, runs the checks
//! that span sections, and builds the service's parts from them.

mod file;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use ipnet::IpNet;
use serde::Deserialize;
use url::Url;

use crate::cluster::ClusterConfig;
use crate::delivery::channel::{DeliveryConfig, MailConfig, Sender, read_networks};
use crate::engine::{Language, Profile};
use crate::federation::{AggregateConfig, FederationConfig, FederationSettings};
use crate::model::{Limits, Namespaces, Span};
use crate::qoi;
use crate::services::{Quotas, Rates, Registration};
use crate::sources::{GlobalSettings, Source, SourceConfig};
use crate::store::{Location, Store};

const DEFAULT_FILE: &str = "pathbell.toml";

#[derive(clap::Args)]
pub(super) struct ConfigArgs {
    /// The configuration file [default: pathbell.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> anyhow::Result<Config> {
        self.load_without(&[])
    }

    /// Loads for a command that uses only the database. It skips the other sections, so that the
    /// environment variables for their secrets need not be set.
    pub fn load_for_database(&self) -> anyhow::Result<Config> {
        self.load_without(&[
            "source",
            "aggregate",
            "federation",
            "mail",
            "delivery",
            "heartbeat_url",
        ])
    }

    fn load_without(&self, skipped: &[&str]) -> anyhow::Result<Config> {
        match &self.config {
            Some(path) => Config::load(path, skipped),
            None if Path::new(DEFAULT_FILE).exists() => {
                Config::load(Path::new(DEFAULT_FILE), skipped)
            }
            None => Ok(Config {
                folder: std::env::current_dir()?,
                ..Config::default()
            }),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub listen: String,
    public_url: Option<String>,
    database: String,
    #[serde(deserialize_with = "read_networks")]
    pub trusted_proxies: Vec<IpNet>,
    pub registration: Registration,
    pub data_folders: Vec<PathBuf>,
    pub retention: Span,
    /// How often subscriptions that use `now()` are evaluated again.
    pub reevaluate: Span,
    heartbeat_url: Option<String>,
    pub qoi: qoi::QoiSettings,
    namespaces: Namespaces,
    pub profile: Profile,
    mail: MailConfig,
    pub delivery: DeliveryConfig,
    limits: Limits,
    pub quotas: Quotas,
    pub rates: Rates,
    pub source: Vec<SourceConfig>,
    federation: FederationConfig,
    aggregate: Vec<AggregateConfig>,
    pub cluster: ClusterConfig,
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The base of relative paths: the file's folder, or else the working directory.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8080".to_owned(),
            public_url: None,
            database: "sqlite:pathbell.db".to_owned(),
            trusted_proxies: vec![
                IpAddr::V4(Ipv4Addr::LOCALHOST).into(),
                IpAddr::V6(Ipv6Addr::LOCALHOST).into(),
            ],
            registration: Registration::default(),
            data_folders: Vec::new(),
            retention: Span::days(30),
            reevaluate: Span::minutes(1),
            heartbeat_url: None,
            qoi: qoi::QoiSettings::default(),
            namespaces: Namespaces::new(),
            profile: Profile::default(),
            mail: MailConfig::default(),
            delivery: DeliveryConfig::default(),
            limits: Limits::default(),
            quotas: Quotas::default(),
            rates: Rates::default(),
            source: Vec::new(),
            federation: FederationConfig::default(),
            aggregate: Vec::new(),
            cluster: ClusterConfig::default(),
            file: None,
            folder: PathBuf::new(),
        }
    }
}

impl Config {
    /// Reads the file except for the `skipped` keys, and validates it without connecting to
    /// anything.
    pub fn load(path: &Path, skipped: &[&str]) -> anyhow::Result<Self> {
        let load = || {
            let mut config: Self = file::read(&std::fs::read(path)?, skipped, &|name| {
                std::env::var(name).ok()
            })?;
            let path = std::path::absolute(path)?;
            config.folder = path.parent().unwrap_or(&path).to_owned();
            config.file = Some(path);
            config.validate()?;
            anyhow::Ok(config)
        };
        load().with_context(|| path.display().to_string())
    }

    fn validate(&self) -> anyhow::Result<()> {
        let port = self
            .listen
            .rsplit_once(':')
            .map(|(_, port)| port.parse::<u16>());
        ensure!(
            matches!(port, Some(Ok(_))),
            "listen: write an address and a port, as in 127.0.0.1:8080"
        );
        ensure!(
            self.retention >= Span::seconds(1),
            "retention: must be at least 1s"
        );
        ensure!(
            self.reevaluate >= Span(100),
            "reevaluate: must be at least 100ms"
        );
        ensure!(
            self.cluster.lease >= Span::seconds(1),
            "cluster.lease: must be at least 1s"
        );
        self.qoi.check()?;
        self.heartbeat_url()?;
        self.database()?;
        self.sources()?;
        self.federation(None).map(drop)
    }

    pub fn database(&self) -> anyhow::Result<Location> {
        Location::parse(&self.database, &self.folder)
            .map_err(|advice| anyhow!("database: {advice}"))
    }

    pub fn heartbeat_url(&self) -> anyhow::Result<Option<Url>> {
        let read = |text: &String| {
            Url::parse(text)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))
        };
        self.heartbeat_url
            .as_ref()
            .map(|text| read(text).context("heartbeat_url: write an http or https URL"))
            .transpose()
    }

    pub async fn open_store(&self) -> anyhow::Result<Store> {
        Ok(Store::open(&self.database()?).await?)
    }

    /// The base URL of links: `public_url` if set, otherwise the bound or configured listen
    /// address.
    pub fn public_url(&self, bound: Option<SocketAddr>) -> anyhow::Result<String> {
        let Some(text) = &self.public_url else {
            return Ok(match bound.or_else(|| self.listen.parse().ok()) {
                Some(address) if address.ip().is_unspecified() => {
                    format!("http://localhost:{}", address.port())
                }
                Some(address) => format!("http://{address}"),
                None => format!("http://{}", self.listen),
            });
        };
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") && url.path() == "/" => {
                Ok(url.origin().ascii_serialization())
            }
            _ => bail!(
                "public_url: write a scheme and a host with no path, as in https://alerts.example.org"
            ),
        }
    }

    pub fn sources(&self) -> anyhow::Result<Vec<Source>> {
        let setting = GlobalSettings {
            namespaces: &self.namespaces,
            folder: &self.folder,
            limits: &self.limits,
        };
        let build = |(position, config): (usize, &SourceConfig)| {
            let is_taken = self.source[..position]
                .iter()
                .any(|earlier| earlier.name == config.name);
            ensure!(!is_taken, "two sources are named {:?}", config.name);
            Source::new(config, &setting)
                .map_err(anyhow::Error::from)
                .and_then(|source| Ok(source.quality_config().check(&self.qoi).map(|()| source)?))
                .with_context(|| format!("source {:?}", config.name))
        };
        let sources = self.source.iter().enumerate().map(build);
        let sources = sources.collect::<anyhow::Result<Vec<Source>>>()?;
        for (position, source) in sources.iter().enumerate() {
            (source.check_readers(&sources[..position]))
                .with_context(|| format!("source {:?}", source.name()))?;
        }
        Ok(sources)
    }

    /// The XPath settings for subscriptions, with the prefixes of `[namespaces]` and of the
    /// presets.
    pub fn language(&self) -> Language {
        let presets = crate::sources::preset_prefixes().into_iter();
        Language {
            namespaces: presets.chain(self.namespaces.clone()).collect(),
            limits: self.limits,
        }
    }

    pub fn federation(&self, bound: Option<SocketAddr>) -> anyhow::Result<FederationSettings> {
        let (language, url) = (self.language(), self.public_url(bound)?);
        Ok(FederationSettings::new(
            &self.federation,
            &self.aggregate,
            language,
            &url,
            &self.folder,
        )?)
    }

    /// The default name is the host and port. Two processes cannot listen on the same one, so an
    /// earlier node with this name must be dead.
    pub fn node_name(&self, bound: SocketAddr) -> anyhow::Result<String> {
        Ok(match &self.cluster.node {
            Some(name) => name.clone(),
            None if bound.ip().is_unspecified() => {
                format!("{}:{}", hostname::get()?.display(), bound.port())
            }
            None => format!("{}/{bound}", hostname::get()?.display()),
        })
    }

    pub fn mail_folder(&self) -> PathBuf {
        self.folder.join("mail")
    }

    pub fn courier(&self) -> anyhow::Result<Sender> {
        Ok(Sender::new(
            &self.mail,
            &self.delivery,
            self.mail_folder(),
            &self.folder,
        )?)
    }
}
