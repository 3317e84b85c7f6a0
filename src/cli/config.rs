//! The configuration file, `pathbell.toml`.
//!
//! Each module defines the struct for its own section. [`Config`] collects them, runs the checks
//! that span sections, and builds the service's parts from them.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use ipnet::IpNet;
use serde::Deserialize;
use url::Url;

use super::key_file;
use crate::cluster::ClusterConfig;
use crate::delivery::channel::{DeliveryConfig, MailConfig, Sender, read_networks};
use crate::engine::{Language, Profile};
use crate::federation::{AggregateConfig, FederationConfig, FederationSettings};
use crate::model::{Limits, Namespaces, Span};
use crate::net::base_url;
use crate::qoi;
use crate::services::oidc::{OidcConfig, Provider};
use crate::services::{Quotas, Rates, Registration, toml_file};
use crate::sources::{GlobalSettings, Source, SourceConfig};
use crate::store::{Location, SecretKey, Store};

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
            "oidc",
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

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub listen: String,
    public_url: Option<String>,
    database: String,
    secret_key_file: Option<PathBuf>,
    #[serde(deserialize_with = "read_networks")]
    pub trusted_proxies: Vec<IpNet>,
    pub registration: Registration,
    oidc: Option<OidcConfig>,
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
    /// The file's content, to tell what a reload changes.
    #[serde(skip)]
    table: toml::Table,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: std::env::var("PATHBELL_LISTEN")
                .unwrap_or_else(|_| "127.0.0.1:8080".to_owned()),
            public_url: None,
            database: "sqlite:pathbell.db".to_owned(),
            secret_key_file: None,
            trusted_proxies: vec![
                IpAddr::V4(Ipv4Addr::LOCALHOST).into(),
                IpAddr::V6(Ipv6Addr::LOCALHOST).into(),
            ],
            registration: Registration::default(),
            oidc: None,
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
            table: toml::Table::new(),
        }
    }
}

impl Config {
    /// Reads the file except for the `skipped` keys, and validates it without connecting to
    /// anything.
    pub fn load(path: &Path, skipped: &[&str]) -> anyhow::Result<Self> {
        let load = || {
            let (bytes, variables) = (std::fs::read(path)?, |name: &str| std::env::var(name).ok());
            let mut config: Self = toml_file::read(&bytes, skipped, &variables)?;
            config.table = toml_file::read(&bytes, skipped, &variables)?;
            let path = std::path::absolute(path)?;
            config.folder = path.parent().unwrap_or(&path).to_owned();
            config.file = Some(path);
            config.validate()?;
            anyhow::Ok(config)
        };
        load().with_context(|| path.display().to_string())
    }

    /// The top-level keys and sections that the two files set differently.
    pub fn keys_differing_from(&self, other: &Self) -> Vec<String> {
        let keys = BTreeSet::from_iter(self.table.keys().chain(other.table.keys()));
        let differs = |key: &&String| self.table.get(*key) != other.table.get(*key);
        keys.into_iter().filter(differs).cloned().collect()
    }

    /// Takes the settings that can't change without a restart from the `running` configuration.
    /// Returns the keys of those that this one had changed.
    pub fn keep_fixed_keys(&mut self, running: &Self) -> Vec<String> {
        self.listen.clone_from(&running.listen);
        self.database.clone_from(&running.database);
        self.secret_key_file.clone_from(&running.secret_key_file);
        let mut keys = self.keys_differing_from(running);
        keys.retain(|key| ["listen", "database", "secret_key_file"].contains(&key.as_str()));
        for key in &keys {
            self.table.remove(key);
            let kept = running.table.get(key).cloned();
            self.table.extend(kept.map(|value| (key.clone(), value)));
        }
        keys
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
        self.identity_provider()?;
        self.database()?;
        self.sources()?;
        self.federation(None).map(drop)
    }

    pub fn database(&self) -> anyhow::Result<Location> {
        Location::parse(&self.database, &self.folder)
            .map_err(|advice| anyhow!("database: {advice}"))
    }

    pub async fn existing_database(&self) -> anyhow::Result<Location> {
        let database = self.database()?;
        let exists = database.probe().await?;
        ensure!(exists, "there is no database at {database}");
        Ok(database)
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
        let store = Store::open(&self.database()?).await?;
        store.unlock(self.secret_key()?).await?;
        Ok(store)
    }

    pub fn secret_key_file(&self) -> Option<PathBuf> {
        (self.secret_key_file.as_ref()).map(|path| self.folder.join(path))
    }

    pub fn secret_key(&self) -> anyhow::Result<Option<SecretKey>> {
        let key = self.secret_key_file().map(|path| key_file::read(&path));
        key.transpose().context("secret_key_file")
    }

    /// What to tell somebody who copies the database.
    pub fn key_reminder(&self) -> Option<String> {
        Some(format!(
            "Keep the key in {} too, in another place: without it, the stored secrets can't be read.",
            self.secret_key_file()?.display()
        ))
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
        base_url(text).map_err(|advice| anyhow!("public_url: {advice}"))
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

    pub fn identity_provider(&self) -> anyhow::Result<Option<Provider>> {
        let provider = |config| Provider::new(config, &self.folder).map_err(anyhow::Error::msg);
        self.oidc.as_ref().map(provider).transpose()
    }

    pub fn mail_folder(&self) -> PathBuf {
        self.folder.join("mail")
    }

    pub fn sender(&self) -> anyhow::Result<Sender> {
        Ok(Sender::new(
            &self.mail,
            &self.delivery,
            self.mail_folder(),
            &self.folder,
        )?)
    }
}
