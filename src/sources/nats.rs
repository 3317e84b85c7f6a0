//! Views from NATS JetStream: each message is one.

mod consumer;
mod lookup;
mod place;
mod reader;
mod servers;
mod subjects;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, Context};
use async_nats::{ConnectError, ConnectOptions, Event};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use lookup::Lookup;
pub(crate) use place::{Place, Predecessor};
pub(crate) use reader::{Delivery, Message, Reader};
pub(super) use servers::Servers;
pub(crate) use subjects::{covers, overlap};

use super::certificates::CertificateFiles;
use super::poll::Job;
use super::{Error, SourceConfig, View};
use crate::net::install_provider;

/// Where a subject that has never been read begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Start {
    /// With the oldest message that the stream has.
    #[default]
    All,
    /// With its last message.
    Last,
    /// With the next one to be published.
    New,
}

pub(super) struct Nats {
    servers: Servers,
    token: Option<String>,
    credentials_file: Option<PathBuf>,
    certificates: CertificateFiles,
    subjects: Vec<String>,
    stream: Option<String>,
    start: Start,
}

/// A connection that is not made anew once it breaks: what was under way on it is lost.
struct Connection {
    jetstream: Context,
    broken: CancellationToken,
}

impl Connection {
    async fn open(address: &str, options: ConnectOptions) -> Result<Self, ConnectError> {
        let broken = CancellationToken::new();
        let signal = broken.clone();
        let options = options
            .name("Pathbell")
            // Credentials go only to the servers that are listed.
            .ignore_discovered_servers()
            // Or the client would go on trying after it is dropped. 0 means no limit.
            .max_reconnects(1)
            .event_callback(move |event| {
                if event == Event::Disconnected {
                    signal.cancel();
                }
                std::future::ready(())
            });
        Ok(Self {
            jetstream: jetstream::new(options.connect(address).await?),
            broken,
        })
    }
}

impl Nats {
    pub fn new(config: &SourceConfig, folder: &Path) -> Result<Self, Error> {
        let servers = Servers::parse(config.required_url()?)?;
        let subjects = config.subjects.clone().unwrap_or_default();
        subjects::check(&subjects)?;
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || ".*>/\\".contains(c);
        if let Some(name) = &config.stream
            && (name.is_empty() || name.contains(is_odd))
        {
            let cause = format!("{name:?} can't name a stream; leave it out to have it found");
            return Err(Error::of("stream", cause));
        }
        let ways = [
            ("a user in url", servers.login().is_some()),
            ("token", config.token.is_some()),
            ("credentials_file", config.credentials_file.is_some()),
        ];
        let mut ways = ways.iter().filter(|(_, is_set)| *is_set);
        if let (Some((one, _)), Some((other, _))) = (ways.next(), ways.next()) {
            return Err(Error::of(other, format_args!("can't go with {one}")));
        }
        Ok(Self {
            token: config.token.clone(),
            credentials_file: (config.credentials_file.as_ref()).map(|path| folder.join(path)),
            certificates: CertificateFiles::new(config, folder)?,
            stream: config.stream.clone(),
            start: config.start.unwrap_or_default(),
            servers,
            subjects,
        })
    }

    pub fn location(&self) -> String {
        self.servers.addresses().join(", ")
    }

    /// Finds each subject's stream, and cuts the last message of the first subject that has one.
    /// It makes no consumer, and so takes no message away.
    pub async fn peek(&self, job: &Job) -> Result<View, Error> {
        let connection = self.connect(job).await?;
        let mut last = None;
        for subject in &self.subjects {
            let stream = self.find_stream(&connection.jetstream, subject).await;
            let stream = stream.map_err(|error| error.at(subject))?;
            if last.is_none() {
                last = Lookup::new(&connection.jetstream, &stream)
                    .last(subject)
                    .await?;
            }
        }
        let remark = |warning: String| View {
            warnings: vec![warning],
            ..View::default()
        };
        let Some(message) = last else {
            return Ok(remark("the stream holds no message to try".to_owned()));
        };
        let cut = job.cut(message.payload);
        Ok(cut.await.unwrap_or_else(|error| {
            remark(format!("the last message would be set aside: {error}"))
        }))
    }

    /// Files are read for each connection, so that renewal needs no restart.
    pub async fn options(&self, job: &Job) -> Result<ConnectOptions, Error> {
        let (credentials, certificates) =
            (self.credentials_file.clone(), self.certificates.clone());
        let options = job.blocking(move |job| {
            let mut options = ConnectOptions::new();
            let certificates = certificates.read(&job.reach)?;
            if let Some(path) = credentials {
                const KEY: &str = "credentials_file";
                let text = std::fs::read_to_string(job.reach.admit_file(KEY, &path)?)
                    .map_err(|error| Error::of(path.display(), error).at(KEY))?;
                options = (options.credentials(&text))
                    .map_err(|_| Error::of(KEY, "must hold a user's JWT and NKey seed"))?;
            }
            if let Some(config) = certificates.into_tls_config()? {
                options = options.tls_client_config(config).require_tls(true);
            }
            Ok(options)
        });
        let options = options.await?;
        Ok(match (self.servers.login(), self.token.clone()) {
            (Some((user, Some(password))), _) => options.user_and_password(user, password),
            (Some((token, None)), _) | (None, Some(token)) => options.token(token),
            (None, None) => options,
        })
    }

    /// To the first server that lets it in.
    async fn connect(&self, job: &Job) -> Result<Connection, Error> {
        install_provider();
        let (options, mut failures) = (self.options(job).await?, Vec::new());
        for address in self.servers.addresses() {
            match Connection::open(&address, options.clone()).await {
                Ok(connection) => return Ok(connection),
                Err(error) => failures.push(format!("{address}: {error}")),
            }
        }
        Err(Error::new(failures.join("; ")))
    }

    async fn find_stream(&self, jetstream: &Context, subject: &str) -> Result<Stream, Error> {
        let name = match &self.stream {
            Some(name) => name.clone(),
            None => stream_with(jetstream, subject).await?,
        };
        let at_stream = |cause: &dyn std::fmt::Display| Error::of(format!("stream {name}"), cause);
        let stream = jetstream.get_stream(&name).await;
        let stream = stream.map_err(|error| at_stream(&error))?;
        let config = &stream.cached_info().config;
        // What a stream copies from others may be on any subject.
        if !is_fed_by_streams(&stream) && !config.subjects.iter().any(|own| overlap(own, subject)) {
            let own = config.subjects.join(", ");
            return Err(at_stream(&format_args!("takes only {own}")));
        }
        Ok(stream)
    }
}

/// The library's own search takes the first of several streams without a word.
async fn stream_with(jetstream: &Context, subject: &str) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Names {
        streams: Option<Vec<String>>,
    }
    let query = serde_json::json!({"subject": subject});
    let answer = jetstream.request("STREAM.NAMES", &query).await;
    let names = match answer.map_err(Error::new)? {
        Response::Ok(Names { streams }) => streams.unwrap_or_default(),
        Response::Err { error } => return Err(Error::new(error)),
    };
    match &names[..] {
        [name] => Ok(name.clone()),
        [] => Err(Error::new("no stream takes this subject")),
        _ => Err(Error::new(format_args!(
            "is in the streams {}; list a subject for each, or set stream",
            names.join(" and ")
        ))),
    }
}

fn is_fed_by_streams(stream: &Stream) -> bool {
    let config = &stream.cached_info().config;
    config.mirror.is_some() || config.sources.iter().flatten().next().is_some()
}
