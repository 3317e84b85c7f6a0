//! A connection to JetStream, and finding a subject's stream on it.

use std::sync::{Arc, OnceLock};

use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, Context};
use async_nats::{ConnectError, ConnectOptions, Event, ServerError};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::subjects::overlap;
use crate::sources::Error;

/// A connection that never reconnects, because deliveries in flight are lost when it breaks.
#[derive(Clone)]
pub(super) struct Connection {
    pub jetstream: Context,
    broken: CancellationToken,
    /// The server's first error, such as a permissions violation. The server sends it apart from
    /// the request that caused it, which gets no answer.
    refusal: Arc<OnceLock<String>>,
}

impl Connection {
    pub async fn open(address: &str, options: ConnectOptions) -> Result<Self, ConnectError> {
        let (broken, refusal) = (CancellationToken::new(), Arc::new(OnceLock::new()));
        let (signal, first_error) = (broken.clone(), refusal.clone());
        let options = options
            .name("Pathbell")
            // Credentials go only to the configured servers.
            .ignore_discovered_servers()
            // Otherwise the client keeps retrying after it is dropped. 0 would mean no limit.
            .max_reconnects(1)
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => signal.cancel(),
                    Event::ServerError(ServerError::Other(error)) => {
                        first_error.get_or_init(|| error);
                        signal.cancel();
                    }
                    _ => {}
                }
                std::future::ready(())
            });
        Ok(Self {
            jetstream: jetstream::new(options.connect(address).await?),
            broken,
            refusal,
        })
    }

    /// Runs requests until the connection breaks, or the server refuses one.
    pub async fn run<T>(
        &self,
        requests: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = self.broken.run_until_cancelled(requests).await;
        outcome.unwrap_or_else(|| match self.refusal.get() {
            Some(refusal) => Err(Error::of("the server says", refusal)),
            None => Err(Error::new("the connection broke")),
        })
    }

    /// The stream named, or else the one that takes `subject`.
    pub async fn find_stream(&self, name: Option<&str>, subject: &str) -> Result<Stream, Error> {
        let jetstream = &self.jetstream;
        let name = match name {
            Some(name) => name.to_owned(),
            None => stream_with(jetstream, subject).await?,
        };
        let at_stream = |cause: &dyn std::fmt::Display| Error::of(format!("stream {name}"), cause);
        let stream = jetstream.get_stream(&name).await;
        let stream = stream.map_err(|error| at_stream(&error))?;
        let config = &stream.cached_info().config;
        // A stream that mirrors or sources other streams may hold any subject.
        if !is_fed_by_streams(&stream) && !config.subjects.iter().any(|own| overlap(own, subject)) {
            let own = config.subjects.join(", ");
            return Err(at_stream(&format_args!("takes only {own}")));
        }
        Ok(stream)
    }
}

/// Finds the one stream that takes `subject`. The client's own search silently picks the first of
/// several.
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

pub(super) fn is_fed_by_streams(stream: &Stream) -> bool {
    let config = &stream.cached_info().config;
    config.mirror.is_some() || config.sources.iter().flatten().next().is_some()
}
