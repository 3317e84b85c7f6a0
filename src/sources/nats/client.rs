//! Connecting to a source's NATS servers, and opening its subjects.

use std::path::PathBuf;

use async_nats::ConnectOptions;

use super::connection::Connection;
use super::lookup::Lookup;
use super::position::{self, Predecessor, Start};
use super::reader::SubjectReader;
use super::servers::Servers;
use super::{consumer, interest};
use crate::model::Span;
use crate::net::install_provider;
use crate::sources::certificates::CertificateFiles;
use crate::sources::fingerprint::digest;
use crate::sources::poll::PollContext;
use crate::sources::{Error, View};
use crate::store::subjects::StreamPosition;

pub(super) struct Nats {
    pub name: String,
    pub servers: Servers,
    pub token: Option<String>,
    pub credentials_file: Option<PathBuf>,
    pub certificates: CertificateFiles,
    pub subjects: Vec<String>,
    pub stream: Option<String>,
    pub start: Start,
    pub expire: Option<Span>,
}

impl Nats {
    /// Finds each subject's stream, and splits the last message of the first subject that has one.
    /// No consumer is created, so a work queue loses no message.
    pub async fn peek(&self, context: &PollContext) -> Result<View, Error> {
        let connection = self.connect(context).await?;
        let mut last = None;
        for subject in &self.subjects {
            let stream = connection.find_stream(self.stream.as_deref(), subject);
            let stream = connection.run(stream).await;
            let stream = stream.map_err(|error| error.at(subject))?;
            if last.is_none() {
                let lookup = Lookup::new(&connection.jetstream, &stream);
                last = connection.run(lookup.last(subject)).await?;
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
        position: &StreamPosition,
        predecessors: Vec<Predecessor>,
    ) -> Result<(SubjectReader, Option<String>), Error> {
        let connection = self.connect(context).await?;
        let open = self.open_reader(
            connection.clone(),
            installation,
            subject,
            position,
            predecessors,
        );
        connection.run(open).await
    }

    async fn open_reader(
        &self,
        connection: Connection,
        installation: &str,
        subject: &str,
        stored: &StreamPosition,
        predecessors: Vec<Predecessor>,
    ) -> Result<(SubjectReader, Option<String>), Error> {
        let stream = connection
            .find_stream(self.stream.as_deref(), subject)
            .await?;
        let (info, lookup) = (
            stream.cached_info(),
            Lookup::new(&connection.jetstream, &stream),
        );
        let (position, warning) = if stored.stream.is_empty() {
            position::first(info, &lookup, subject, self.start, &predecessors).await?
        } else {
            position::find_in(stored, info, &lookup).await?
        };
        // The server stores the durable consumer under this name, so it must not change.
        let durable_name = |subject: &str| {
            let hash = digest([&self.name, subject]) as u64;
            format!("pathbell-{installation}-{hash:016x}")
        };
        let lost = interest::lost_backlog(&stream, subject, stored, &predecessors, &durable_name);
        let warning = warning.or(lost.await?);
        let consumer = consumer::open(&stream, subject, durable_name(subject), &position).await?;
        let reader = SubjectReader::new(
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
