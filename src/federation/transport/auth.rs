//! Authentication with the shared secret, and protection against replay.
//!
//! A request's signature covers a *ticket*, which the receiver issued, and a *nonce*, which the
//! sender chose. The receiver accepts each nonce once, and forgets a ticket's nonces when the
//! ticket expires. So a recorded request is rejected later, at another node and after a restart,
//! and sites need not agree on the time.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::model::random_bytes;

pub(super) const HEADER: &str = "pathbell-seal";

pub(super) type RandomToken = [u8; 16];

/// Part of the signature, so that a response cannot be replayed as a request.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Request,
    Response,
}

/// The signed content of the header. Its signature is verified before the body is read.
pub(super) struct SignedHeader {
    /// In a response, this is the ticket for the next request.
    pub ticket: RandomToken,
    /// In a response, this is the request's nonce.
    pub nonce: RandomToken,
    digest: [u8; 32],
}

impl SignedHeader {
    pub fn new(ticket: RandomToken, nonce: RandomToken, body: &[u8]) -> Self {
        let digest = Sha256::digest(body).into();
        Self {
            ticket,
            nonce,
            digest,
        }
    }

    pub fn matches_body(&self, body: &[u8]) -> bool {
        Sha256::digest(body)[..] == self.digest
    }

    fn bytes(&self) -> Vec<u8> {
        [&self.ticket[..], &self.nonce, &self.digest].concat()
    }
}

#[derive(Clone)]
pub(in crate::federation) struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"))
    }

    fn mac(&self, direction: Direction, signed: &SignedHeader) -> Hmac<Sha256> {
        let label = match direction {
            Direction::Request => "pathbell dias 1 request",
            Direction::Response => "pathbell dias 1 answer",
        };
        self.0
            .clone()
            .chain_update(label)
            .chain_update(signed.bytes())
    }

    /// Returns the value of the header.
    pub(super) fn sign(&self, direction: Direction, signed: &SignedHeader) -> String {
        let tag = self.mac(direction, signed).finalize().into_bytes();
        BASE64_STANDARD.encode([&signed.bytes(), &tag[..]].concat())
    }

    pub(super) fn verify(&self, direction: Direction, headers: &HeaderMap) -> Option<SignedHeader> {
        let bytes = BASE64_STANDARD.decode(headers.get(HEADER)?).ok()?;
        let (&ticket, rest) = bytes.split_first_chunk()?;
        let (&nonce, rest) = rest.split_first_chunk()?;
        let (&digest, tag) = rest.split_first_chunk()?;
        let signed = SignedHeader {
            ticket,
            nonce,
            digest,
        };
        self.mac(direction, &signed).verify_slice(tag).ok()?;
        Some(signed)
    }
}

struct IssuedTicket {
    token: RandomToken,
    issued: Instant,
    nonces: HashSet<RandomToken>,
}

impl IssuedTicket {
    fn new(issued: Instant) -> Self {
        Self {
            token: random_bytes(),
            issued,
            nonces: HashSet::new(),
        }
    }
}

/// The ticket that a node issues now, and the previous one.
pub(super) struct Tickets([IssuedTicket; 2]);

impl Tickets {
    /// A ticket is issued for this long, and accepted for twice as long.
    pub const LIFETIME: Duration = Duration::from_secs(300);
    const MAX_NONCES: usize = 100_000;

    pub fn new(now: Instant) -> Self {
        Self([IssuedTicket::new(now), IssuedTicket::new(now)])
    }

    pub fn current(&self) -> RandomToken {
        self.0[0].token
    }

    /// Whether the request has a valid ticket and an unused nonce. The nonce then counts as used.
    pub fn accept(&mut self, signed: &SignedHeader, now: Instant) -> bool {
        let [current, previous] = &mut self.0;
        if now - current.issued >= Self::LIFETIME || current.nonces.len() >= Self::MAX_NONCES {
            *previous = std::mem::replace(current, IssuedTicket::new(now));
        }
        self.0.iter_mut().any(|ticket| {
            ticket.token == signed.ticket
                && now - ticket.issued < 2 * Self::LIFETIME
                && ticket.nonces.len() < 2 * Self::MAX_NONCES
                && ticket.nonces.insert(signed.nonce)
        })
    }
}
