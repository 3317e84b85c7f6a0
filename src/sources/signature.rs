//! Checks that a pushed body was signed with the source's `secret`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::model::{Span, Time};

/// How far a signed time may be from ours. It limits the replay of a captured request.
const TOLERANCE: Span = Span::minutes(5);

pub(crate) enum Signature {
    /// `X-Hub-Signature-256`, as GitHub sends it.
    Hub(String),
    /// The three headers of Standard Webhooks.
    Standard {
        id: String,
        timestamp: String,
        signatures: String,
    },
}

impl Signature {
    /// `header` gives the value of a request's header.
    pub fn of_request(header: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let standard = || {
            Some(Self::Standard {
                id: header("webhook-id")?,
                timestamp: header("webhook-timestamp")?,
                signatures: header("webhook-signature")?,
            })
        };
        standard().or_else(|| header("x-hub-signature-256").map(Self::Hub))
    }

    pub fn verifies(&self, secret: &str, body: &[u8], now: Time) -> bool {
        match self {
            Self::Hub(header) => {
                let given = header
                    .strip_prefix("sha256=")
                    .and_then(|text| hex::decode(text).ok());
                is_among(secret.as_bytes(), &[body], given)
            }
            Self::Standard {
                id,
                timestamp,
                signatures,
            } => {
                let sent = timestamp
                    .parse::<u32>()
                    .map(|seconds| Time(i64::from(seconds) * 1000));
                let is_recent =
                    sent.is_ok_and(|sent| (now - TOLERANCE..=now + TOLERANCE).contains(&sent));
                let given = (signatures.split(' '))
                    .filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
                let signed = [id.as_bytes(), b".", timestamp.as_bytes(), b".", body];
                // The standard's secrets are in base64, but senders also take any text as it is.
                let decoded =
                    BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
                let mut keys = decoded.iter().map(Vec::as_slice).chain([secret.as_bytes()]);
                is_recent && keys.any(|key| is_among(key, &signed, given.clone()))
            }
        }
    }
}

/// Whether one of the given signatures is that of the parts. It compares in constant time.
fn is_among(key: &[u8], parts: &[&[u8]], given: impl IntoIterator<Item = Vec<u8>>) -> bool {
    let mac = Hmac::<Sha256>::new_from_slice(key)
        .ok()
        .filter(|_| !key.is_empty());
    mac.is_some_and(|mut mac| {
        parts.iter().for_each(|part| mac.update(part));
        given
            .into_iter()
            .any(|one| mac.clone().verify_slice(&one).is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    // The signatures were made with Python's `hmac`.
    #[test]
    fn only_the_signed_body_and_the_right_secret_verify() {
        let hub = Signature::Hub(
            "sha256=920757499c4450bb517bb17f547f003ae55e0f48fb96c95578e0b56029906dfd".into(),
        );
        let standard = Signature::Standard {
            id: "m1".into(),
            timestamp: "1000".into(),
            signatures: "v1,b2xk v1,dHHousjWxBBHTxZihtkfQ6AnEAtiZLRzhPJGXKyX6E4=".into(),
        };
        let now = Time(1_200_000);
        for (signature, secret) in [
            (&hub, "a test phrase"),
            (&standard, "whsec_YSB0ZXN0IHBocmFzZQ=="),
        ] {
            assert!(signature.verifies(secret, b"{}", now));
            assert!(!signature.verifies(secret, b"{} ", now));
            assert!(!signature.verifies("another", b"{}", now));
        }
        assert!(standard.verifies("a test phrase", b"{}", now));
        assert!(!standard.verifies("a test phrase", b"{}", Time(1_301_000)));
        assert!(!Signature::Hub("sha256=".into()).verifies("a test phrase", b"{}", now));
    }
}
