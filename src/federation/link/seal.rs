//! Authentication by the shared secret, and the defence against replay.
//!
//! A request is sealed with a *ticket*, which its receiver made up, and a *nonce*, which its sender did. The receiver
//! accepts each nonce once, and can forget the nonces of a ticket when that expires. So a recorded request is no good
//! later, at another node, or after a restart, and no two sites need agree on the time.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

pub(super) const HEADER: &str = "pathbell-seal";

pub(super) type Token = [u8; 16];

pub(super) fn random_token() -> Token {
    let mut token = Token::default();
    getrandom::fill(&mut token).expect("the operating system provides random bytes");
    token
}

/// Keeps an answer from passing as a request.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Request,
    Answer,
}

/// What the header says of a body. It is checked before the body is read.
pub(super) struct Seal {
    /// In an answer, the one to use next.
    pub ticket: Token,
    /// In an answer, the request's.
    pub nonce: Token,
    digest: [u8; 32],
}

impl Seal {
    pub fn new(ticket: Token, nonce: Token, body: &[u8]) -> Self {
        let digest = Sha256::digest(body).into();
        Self {
            ticket,
            nonce,
            digest,
        }
    }

    pub fn covers(&self, body: &[u8]) -> bool {
        Sha256::digest(body)[..] == self.digest
    }

    fn bytes(&self) -> Vec<u8> {
        [&self.ticket[..], &self.nonce, &self.digest].concat()
    }
}

#[derive(Clone)]
pub(in crate::federation) struct Key(Hmac<Sha256>);

impl Key {
    pub fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"))
    }

    fn mac(&self, direction: Direction, seal: &Seal) -> Hmac<Sha256> {
        let label = match direction {
            Direction::Request => "pathbell dias 1 request",
            Direction::Answer => "pathbell dias 1 answer",
        };
        self.0
            .clone()
            .chain_update(label)
            .chain_update(seal.bytes())
    }

    /// The header's value.
    pub(super) fn sign(&self, direction: Direction, seal: &Seal) -> String {
        let tag = self.mac(direction, seal).finalize().into_bytes();
        BASE64_STANDARD.encode([&seal.bytes(), &tag[..]].concat())
    }

    pub(super) fn verify(&self, direction: Direction, headers: &HeaderMap) -> Option<Seal> {
        let bytes = BASE64_STANDARD.decode(headers.get(HEADER)?).ok()?;
        let (&ticket, rest) = bytes.split_first_chunk()?;
        let (&nonce, rest) = rest.split_first_chunk()?;
        let (&digest, tag) = rest.split_first_chunk()?;
        let seal = Seal {
            ticket,
            nonce,
            digest,
        };
        self.mac(direction, &seal).verify_slice(tag).ok()?;
        Some(seal)
    }
}

struct Ticket {
    token: Token,
    issued: Instant,
    nonces: HashSet<Token>,
}

impl Ticket {
    fn new(issued: Instant) -> Self {
        Self {
            token: random_token(),
            issued,
            nonces: HashSet::new(),
        }
    }
}

/// The ticket that a node hands out, and the one before it.
pub(super) struct Tickets([Ticket; 2]);

impl Tickets {
    /// A ticket is handed out for this long, and accepted for twice as long.
    pub const TERM: Duration = Duration::from_secs(300);
    const MAX_NONCES: usize = 100_000;

    pub fn new(now: Instant) -> Self {
        Self([Ticket::new(now), Ticket::new(now)])
    }

    pub fn current(&self) -> Token {
        self.0[0].token
    }

    /// Whether the request is new, under a ticket that holds.
    pub fn admit(&mut self, seal: &Seal, now: Instant) -> bool {
        let [current, previous] = &mut self.0;
        if now - current.issued >= Self::TERM || current.nonces.len() >= Self::MAX_NONCES {
            *previous = std::mem::replace(current, Ticket::new(now));
        }
        self.0.iter_mut().any(|ticket| {
            ticket.token == seal.ticket
                && now - ticket.issued < 2 * Self::TERM
                && ticket.nonces.len() < 2 * Self::MAX_NONCES
                && ticket.nonces.insert(seal.nonce)
        })
    }
}
