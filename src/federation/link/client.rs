//! Sending messages to peers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::{Certificate, StatusCode, header, redirect};
use tokio::sync::Semaphore;

use super::seal::{Direction, HEADER, Key, Seal, Tickets, Token, random_token};
use super::{MESSAGE_SIZE, PATH, TIMEOUT, origin};
use crate::dias::{Message, Outgoing};
use crate::model::lock;
use crate::net::{cause_of_request, http_client, read_authorities};

/// To one address. Further messages are dropped, so that a peer that hangs holds few sockets.
const MAX_UNDER_WAY: usize = 8;
const LASTING: Duration = Duration::from_secs(3);

/// What is known of an address that was lately used.
struct Route {
    ticket: Token,
    places: Arc<Semaphore>,
    used: Instant,
    fault: Option<Fault>,
}

struct Fault {
    cause: String,
    since: Instant,
    logged: Option<String>,
}

pub(in crate::federation) struct Client {
    pub key: Key,
    http: reqwest::Client,
    routes: Mutex<HashMap<Arc<str>, Route>>,
}

struct Answer {
    status: StatusCode,
    ticket: Token,
    body: Vec<u8>,
}

impl Client {
    pub fn new(key: Key, ca_file: Option<&Path>) -> Result<Self, String> {
        let authorities = ca_file.map(read_authorities).transpose()?;
        let authorities = authorities
            .iter()
            .flatten()
            .map(|der| Certificate::from_der(der));
        let authorities: Result<Vec<_>, _> = authorities.collect();
        let http = http_client()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .no_gzip()
            .timeout(TIMEOUT)
            // In a large federation, most peers are not met again for long.
            .pool_idle_timeout(TIMEOUT)
            .pool_max_idle_per_host(2)
            .tls_certs_merge(authorities.map_err(cause_of_request)?)
            .build()
            .map_err(cause_of_request)?;
        let routes = Mutex::default();
        Ok(Self { key, http, routes })
    }

    /// The peer's answer, if it gives one. To the protocol, every fault is a lost message.
    pub async fn send(&self, Outgoing { address, message }: Outgoing) -> Option<Message> {
        let (ticket, _place) = {
            let mut routes = lock(&self.routes);
            if !routes.contains_key(&address) {
                routes.retain(|_, route| route.used.elapsed() < 2 * Tickets::TERM);
            }
            let route = routes.entry(address.clone()).or_insert_with(|| Route {
                ticket: Token::default(),
                places: Arc::new(Semaphore::new(MAX_UNDER_WAY)),
                used: Instant::now(),
                fault: None,
            });
            route.used = Instant::now();
            (route.ticket, route.places.clone().try_acquire_owned().ok()?)
        };
        let outcome = self.exchange(&address, ticket, &message).await;
        self.note_fault(&address, outcome.as_ref().err());
        outcome.ok()?
    }

    /// Asks for no more than a ticket, which proves that the peer is there and has the secret.
    pub async fn greet(&self, address: &str) -> Result<(), String> {
        self.post(address, Token::default(), Vec::new())
            .await
            .map(drop)
    }

    /// Why the last message to this address failed, if it did.
    pub fn fault(&self, address: &str) -> Option<String> {
        let routes = lock(&self.routes);
        Some(routes.get(address)?.fault.as_ref()?.cause.clone())
    }

    async fn exchange(
        &self,
        address: &str,
        ticket: Token,
        message: &Message,
    ) -> Result<Option<Message>, String> {
        let body = serde_json::to_vec(message).map_err(|error| error.to_string())?;
        let mut answer = self.post(address, ticket, body.clone()).await?;
        if answer.status == StatusCode::CONFLICT {
            answer = self.post(address, answer.ticket, body).await?;
        }
        if let Some(route) = lock(&self.routes).get_mut(address) {
            route.ticket = answer.ticket;
        }
        match answer.status {
            StatusCode::OK if answer.body.is_empty() => Ok(None),
            StatusCode::OK => serde_json::from_slice(&answer.body)
                .map_err(|_| "its answer is unreadable; does it run another version?".to_owned()),
            StatusCode::BAD_REQUEST => {
                Err("it can't read the message; does it run another version?".to_owned())
            }
            StatusCode::FORBIDDEN => Err("it has the same federation.node as this one".to_owned()),
            StatusCode::SERVICE_UNAVAILABLE => Err("it is starting".to_owned()),
            status => Err(format!("it answers {status}")),
        }
    }

    /// Succeeds only with an answer that the secret's holder made for this very request.
    async fn post(&self, address: &str, ticket: Token, body: Vec<u8>) -> Result<Answer, String> {
        let nonce = random_token();
        let request = (self.http.post(format!("{}{PATH}", origin(address)?)))
            .header(header::CONTENT_TYPE, "application/json")
            .header(
                HEADER,
                self.key
                    .sign(Direction::Request, &Seal::new(ticket, nonce, &body)),
            );
        let mut response = request.body(body).send().await.map_err(cause_of_request)?;
        let status = response.status();
        let seal = self.key.verify(Direction::Answer, response.headers());
        let seal = seal
            .filter(|seal| seal.nonce == nonce)
            .ok_or_else(|| match status {
                StatusCode::UNAUTHORIZED => "it has another federation.secret".to_owned(),
                StatusCode::NOT_FOUND => {
                    "it is no Pathbell, or has no federation.secret".to_owned()
                }
                _ => format!("it answers {status}, without the federation's seal"),
            })?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(cause_of_request)? {
            if body.len() + chunk.len() > MESSAGE_SIZE {
                return Err("its answer is too large".to_owned());
            }
            body.extend(chunk);
        }
        if !seal.covers(&body) {
            return Err("its answer was altered on the way".to_owned());
        }
        let ticket = seal.ticket;
        Ok(Answer {
            status,
            ticket,
            body,
        })
    }

    /// Logs a fault once it has lasted, and then its end: not each lost message, nor each restart of a peer.
    fn note_fault(&self, address: &str, cause: Option<&String>) {
        let mut routes = lock(&self.routes);
        let Some(route) = routes.get_mut(address) else {
            return;
        };
        let Some(cause) = cause else {
            if route
                .fault
                .take()
                .is_some_and(|fault| fault.logged.is_some())
            {
                tracing::info!(peer = address, "in reach again");
            }
            return;
        };
        let fault = route.fault.get_or_insert_with(|| Fault {
            cause: String::new(),
            since: Instant::now(),
            logged: None,
        });
        fault.cause.clone_from(cause);
        if fault.since.elapsed() >= LASTING
            && fault.logged.replace(cause.clone()).as_ref() != Some(cause)
        {
            tracing::warn!(peer = address, "out of reach: {cause}");
        }
    }
}
