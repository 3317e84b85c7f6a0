//! Sending messages to peers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::{StatusCode, header, redirect};
use tokio::sync::Semaphore;

use super::auth::{Direction, HEADER, RandomToken, SignedHeader, SigningKey, Tickets};
use super::http::{MAX_MESSAGE_SIZE, PATH, TIMEOUT};
use crate::dias::{DiasMessage, OutgoingMessage};
use crate::model::{lock, random_bytes};
use crate::net::{base_url, cause_of_request, http_authorities, http_client};

/// The limit for one address. Further messages are dropped, so that a peer that hangs holds few
/// sockets.
const MAX_IN_FLIGHT: usize = 8;
const LOG_FAILURE_AFTER: Duration = Duration::from_secs(3);

/// The state of a recently used address.
struct PeerRoute {
    ticket: RandomToken,
    permits: Arc<Semaphore>,
    used: Instant,
    failure: Option<SendFailure>,
}

struct SendFailure {
    cause: String,
    since: Instant,
    logged: Option<String>,
}

pub(in crate::federation) struct PeerClient {
    pub key: SigningKey,
    http: reqwest::Client,
    routes: Mutex<HashMap<Arc<str>, PeerRoute>>,
}

struct PeerResponse {
    status: StatusCode,
    ticket: RandomToken,
    body: Vec<u8>,
}

impl PeerClient {
    pub fn new(key: SigningKey, ca_file: Option<PathBuf>) -> Result<Self, String> {
        let http = http_client()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .no_gzip()
            .timeout(TIMEOUT)
            // In a large federation, most peers are not contacted again for a long time.
            .pool_idle_timeout(TIMEOUT)
            .pool_max_idle_per_host(2)
            .tls_certs_merge(http_authorities(ca_file)?)
            .build()
            .map_err(cause_of_request)?;
        let routes = Mutex::default();
        Ok(Self { key, http, routes })
    }

    /// Sends a message, and returns the peer's response if there is one. The protocol treats every
    /// failure as a lost message.
    pub async fn send(
        &self,
        OutgoingMessage { address, message }: OutgoingMessage,
    ) -> Option<DiasMessage> {
        let (ticket, _permit) = {
            let mut routes = lock(&self.routes);
            if !routes.contains_key(&address) {
                routes.retain(|_, route| route.used.elapsed() < 2 * Tickets::LIFETIME);
            }
            let route = routes.entry(address.clone()).or_insert_with(|| PeerRoute {
                ticket: RandomToken::default(),
                permits: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
                used: Instant::now(),
                failure: None,
            });
            route.used = Instant::now();
            (
                route.ticket,
                route.permits.clone().try_acquire_owned().ok()?,
            )
        };
        let outcome = self.exchange(&address, ticket, &message).await;
        self.log_failure(&address, outcome.as_ref().err());
        outcome.ok()?
    }

    /// Requests only a ticket, which proves that the peer is up and has the secret.
    pub async fn ping(&self, address: &str) -> Result<(), String> {
        self.post(address, RandomToken::default(), Vec::new())
            .await
            .map(drop)
    }

    /// Why the last message to this address failed, if it did.
    pub fn failure(&self, address: &str) -> Option<String> {
        let routes = lock(&self.routes);
        Some(routes.get(address)?.failure.as_ref()?.cause.clone())
    }

    async fn exchange(
        &self,
        address: &str,
        ticket: RandomToken,
        message: &DiasMessage,
    ) -> Result<Option<DiasMessage>, String> {
        let body = serde_json::to_vec(message).map_err(|error| error.to_string())?;
        let mut response = self.post(address, ticket, body.clone()).await?;
        if response.status == StatusCode::CONFLICT {
            response = self.post(address, response.ticket, body).await?;
        }
        if let Some(route) = lock(&self.routes).get_mut(address) {
            route.ticket = response.ticket;
        }
        match response.status {
            StatusCode::OK if response.body.is_empty() => Ok(None),
            StatusCode::OK => serde_json::from_slice(&response.body)
                .map_err(|_| "its answer is unreadable; does it run another version?".to_owned()),
            StatusCode::BAD_REQUEST => {
                Err("it can't read the message; does it run another version?".to_owned())
            }
            StatusCode::FORBIDDEN => Err("it has the same federation.node as this one".to_owned()),
            StatusCode::SERVICE_UNAVAILABLE => Err("it is starting".to_owned()),
            status => Err(format!("it answers {status}")),
        }
    }

    /// Succeeds only if the response was signed with the secret for this very request.
    async fn post(
        &self,
        address: &str,
        ticket: RandomToken,
        body: Vec<u8>,
    ) -> Result<PeerResponse, String> {
        let nonce = random_bytes();
        let request = (self.http.post(format!("{}{PATH}", base_url(address)?)))
            .header(header::CONTENT_TYPE, "application/json")
            .header(
                HEADER,
                self.key
                    .sign(Direction::Request, &SignedHeader::new(ticket, nonce, &body)),
            );
        let mut response = request.body(body).send().await.map_err(cause_of_request)?;
        let status = response.status();
        let signed = self.key.verify(Direction::Response, response.headers());
        let signed = signed
            .filter(|signed| signed.nonce == nonce)
            .ok_or_else(|| match status {
                StatusCode::UNAUTHORIZED => "it has another federation.secret".to_owned(),
                StatusCode::NOT_FOUND => {
                    "it is no Pathbell, or has no federation.secret".to_owned()
                }
                _ => format!("it answers {status}, without the federation's seal"),
            })?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(cause_of_request)? {
            if body.len() + chunk.len() > MAX_MESSAGE_SIZE {
                return Err("its answer is too large".to_owned());
            }
            body.extend(chunk);
        }
        if !signed.matches_body(&body) {
            return Err("its answer was altered on the way".to_owned());
        }
        let ticket = signed.ticket;
        Ok(PeerResponse {
            status,
            ticket,
            body,
        })
    }

    /// Logs a failure once it has lasted, and later its end. A lost message or a peer's restart is
    /// not logged.
    fn log_failure(&self, address: &str, cause: Option<&String>) {
        let mut routes = lock(&self.routes);
        let Some(route) = routes.get_mut(address) else {
            return;
        };
        let Some(cause) = cause else {
            if route
                .failure
                .take()
                .is_some_and(|failure| failure.logged.is_some())
            {
                tracing::info!(peer = address, "in reach again");
            }
            return;
        };
        let failure = route.failure.get_or_insert_with(|| SendFailure {
            cause: String::new(),
            since: Instant::now(),
            logged: None,
        });
        failure.cause.clone_from(cause);
        if failure.since.elapsed() >= LOG_FAILURE_AFTER
            && failure.logged.replace(cause.clone()).as_ref() != Some(cause)
        {
            tracing::warn!(peer = address, "unreachable: {cause}");
        }
    }
}
