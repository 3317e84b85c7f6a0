//! The `nats` kind: each message in a JetStream stream is one view.
//!
//! The source is not polled. Each of its subjects has a [`Reader`], which starts at a [`Place`].
//! The caller stores that position in the same transaction as the messages' events, so no message
//! is lost or applied twice, even after a crash.

mod connection;
mod consumer;
mod lookup;
mod message;
mod position;
mod reader;
mod servers;
mod subjects;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use async_nats::ConnectOptions;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use connection::Connection;
use lookup::Lookup;
pub(crate) use message::{Delivery, Message};
use position::Start;
pub(crate) use position::{Place, Predecessor};
pub(crate) use reader::Reader;
use servers::Servers;
pub(crate) use subjects::{covers, overlap};

use super::certificates::CertificateFiles;
use super::fingerprint::digest;
use super::keys::{Keys, PresetKeys, SplitKeys, TlsKeys, above_zero};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::PollContext;
use super::secrets::{SecretKey, Secrets};
use super::{Error, View};
use crate::model::Span;
use crate::net::install_provider;

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct NatsConfig {
    url: Option<String>,
    subjects: Option<Vec<String>>,
    stream: Option<String>,
    #[schema(inline)]
    start: Option<Start>,
    token: Option<String>,
    #[schema(value_type = Option<String>)]
    credentials_file: Option<PathBuf>,
    #[schema(value_type = Option<String>)]
    expire: Option<Span>,
}

impl KindConfig for NatsConfig {
    const INFO: KindInfo = KindInfo {
        label: "NATS",
        shared_keys: &[
            PresetKeys::properties,
            SplitKeys::properties,
            TlsKeys::properties,
        ],
        secrets: Secrets {
            key: Some(SecretKey {
                name: "token",
                description: "the token",
                is_required: false,
            }),
            servers: |text| {
                let Servers { first, others } = Servers::parse(text).ok()?;
                Some([vec![first], others].concat())
            },
            lone_user_is_secret: true,
            ..Secrets::IN_URL
        },
        default_split: None,
    };
    type Reader = Nats;

    fn build(self, context: &BuildContext) -> Result<Nats, Error> {
        let expire = above_zero("expire", self.expire)?;
        let servers = Servers::parse(required_url(&self.url, context.kind)?)?;
        let subjects = self.subjects.unwrap_or_default();
        subjects::check(&subjects)?;
        let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || ".*>/\\".contains(c);
        if let Some(name) = &self.stream
            && (name.is_empty() || name.contains(is_forbidden))
        {
            let cause = format!("{name:?} can't name a stream; leave it out to have it found");
            return Err(Error::of("stream", cause));
        }
        let methods = [
            ("a user in url", servers.login().is_some()),
            ("token", self.token.is_some()),
            ("credentials_file", self.credentials_file.is_some()),
        ];
        let mut methods = methods.iter().filter(|(_, is_set)| *is_set);
        if let (Some((one, _)), Some((other, _))) = (methods.next(), methods.next()) {
            return Err(Error::of(other, format_args!("can't go with {one}")));
        }
        Ok(Nats {
            name: context.name.to_owned(),
            token: self.token,
            credentials_file: self.credentials_file.map(|path| context.folder.join(path)),
            certificates: CertificateFiles::new(context.tls, context.folder)?,
            stream: self.stream,
            start: self.start.unwrap_or_default(),
            servers,
            subjects,
            expire,
        })
    }
}

pub(super) struct Nats {
    name: String,
    servers: Servers,
    token: Option<String>,
    credentials_file: Option<PathBuf>,
    certificates: CertificateFiles,
    pub subjects: Vec<String>,
    stream: Option<String>,
    start: Start,
    pub expire: Option<Span>,
}

impl Nats {
    pub fn location(&self) -> String {
        self.servers.addresses().join(", ")
    }

    /// Finds each subject's stream, and splits the last message of the first subject that has one.
    /// No consumer is created, so a work queue loses no message.
    pub async fn peek(&self, context: &PollContext) -> Result<View, Error> {
        let connection = self.connect(context).await?;
        let mut last = None;
        for subject in &self.subjects {
            let stream = connection
                .find_stream(self.stream.as_deref(), subject)
                .await;
            let stream = stream.map_err(|error| error.at(subject))?;
            if last.is_none() {
                last = Lookup::new(&connection.jetstream, &stream)
                    .last(subject)
                    .await?;
            }
        }
        let empty_view = |warning: String| View {
            warnings: vec![warning],
            ..View::default()
        };
        let Some(message) = last else {
            return Ok(empty_view("the stream holds no message to try".to_owned()));
        };
        let view = context.split(message.payload);
        Ok(view.await.unwrap_or_else(|error| {
            empty_view(format!("the last message would be set aside: {error}"))
        }))
    }

    /// Starts to read `subject` after `position`. Also returns a warning if messages may have been
    /// lost since then.
    pub async fn open_subject(
        &self,
        context: &PollContext,
        installation: &str,
        subject: &str,
        position: &Place,
        predecessors: Vec<Predecessor>,
    ) -> Result<(Reader, Option<String>), Error> {
        let connection = self.connect(context).await?;
        let stream = connection
            .find_stream(self.stream.as_deref(), subject)
            .await?;
        let (info, lookup) = (
            stream.cached_info(),
            Lookup::new(&connection.jetstream, &stream),
        );
        let (position, warning) = if position.stream.is_empty() {
            Place::first(info, &lookup, subject, self.start, &predecessors).await?
        } else {
            position.find_in(info, &lookup).await?
        };
        // The server stores the durable consumer under this name, so it must not change.
        let hash = digest([&self.name, subject]) as u64;
        let durable_name = format!("pathbell-{installation}-{hash:016x}");
        let consumer = consumer::open(&stream, subject, durable_name, &position).await?;
        let reader = Reader::new(
            connection,
            stream,
            consumer,
            subject,
            position,
            predecessors,
        );
        Ok((reader, warning))
    }

    /// Files are read for each connection, so renewing them needs no restart.
    pub async fn options(&self, context: &PollContext) -> Result<ConnectOptions, Error> {
        let (credentials, certificates) =
            (self.credentials_file.clone(), self.certificates.clone());
        let options = context.blocking(move |context| {
            let mut options = ConnectOptions::new();
            let certificates = certificates.read(&context.access)?;
            if let Some(path) = credentials {
                const KEY: &str = "credentials_file";
                let text = std::fs::read_to_string(context.access.check_file(KEY, &path)?)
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

    /// Connects to the first server that accepts.
    async fn connect(&self, context: &PollContext) -> Result<Connection, Error> {
        install_provider();
        let (options, mut failures) = (self.options(context).await?, Vec::new());
        for address in self.servers.addresses() {
            match Connection::open(&address, options.clone()).await {
                Ok(connection) => return Ok(connection),
                Err(error) => failures.push(format!("{address}: {error}")),
            }
        }
        Err(Error::new(failures.join("; ")))
    }
}
