//! The `nats` kind: each message in a JetStream stream is one view.
//!
//! The source is not polled. Each of its subjects has a reader, which starts at a stored
//! position. That position is updated in the same transaction as the messages' events, so no message
//! is lost or applied twice, even after a crash.

mod client;
mod connection;
mod consumer;
mod follow;
mod ingest;
mod interest;
mod lookup;
mod message;
mod position;
mod reader;
mod registration;
mod servers;
mod subjects;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use client::Nats;
use position::Start;
use servers::Servers;

use super::Error;
use super::certificates::CertificateFiles;
use super::checkpointed::{Checkpointed, NewContext, Sink};
use super::format::FormatKeys;
use super::keys::{Keys, PresetKeys, SplitKeys, TlsKeys, above_zero};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{Poll, PollContext, Polling};
use super::secrets::{SecretKey, Secrets};
use crate::model::Span;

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
            FormatKeys::properties,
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
    type Reader = Box<dyn Checkpointed>;

    fn build(self, context: &BuildContext) -> Result<Self::Reader, Error> {
        let expire = above_zero("expire", self.expire.or(context.preset.expire))?;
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
        Ok(Box::new(Nats {
            name: context.name.to_owned(),
            token: self.token,
            credentials_file: self.credentials_file.map(|path| context.folder.join(path)),
            certificates: CertificateFiles::new(context.tls, context.folder)?,
            stream: self.stream,
            start: self.start.unwrap_or_default(),
            servers,
            subjects,
            expire,
        }))
    }
}

impl Checkpointed for Nats {
    fn location(&self) -> String {
        self.servers.addresses().join(", ")
    }

    fn partitions(&self) -> &[String] {
        &self.subjects
    }

    fn expire(&self) -> Option<Span> {
        self.expire
    }

    fn read<'a>(
        &'a self,
        subject: &'a str,
        new_context: NewContext<'a>,
        sink: &'a dyn Sink,
    ) -> BoxFuture<'a, ()> {
        Box::pin(follow::run(self, subject, new_context, sink))
    }

    fn test<'a>(&'a self, context: &'a PollContext) -> Polling<'a> {
        Box::pin(async { self.peek(context).await.map(Poll::from) })
    }

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()> {
        Box::pin(async { self.options(context).await.map(drop) })
    }
}
