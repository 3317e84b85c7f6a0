//! URLs of the service's pages, and signed URLs that act without signing in.

use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::model::{Id, IdPrefix};

/// What a signed URL does, on behalf of whoever reads the channel that it was sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SignedAction {
    Acknowledge { channel: Id, incident: Id },
    Unsubscribe { channel: Id },
}

impl SignedAction {
    fn path(self, prefix: &IdPrefix) -> String {
        match self {
            Self::Acknowledge { channel, incident } => {
                let (channel, incident) = (prefix.show(channel), prefix.show(incident));
                format!("/links/acknowledge/{channel}/{incident}")
            }
            Self::Unsubscribe { channel } => format!("/links/unsubscribe/{}", prefix.show(channel)),
        }
    }
}

const SIGNATURE_BYTES: usize = 18;

#[derive(Clone)]
pub(crate) struct Urls {
    /// Without a slash at the end.
    public_url: String,
    key: String,
}

impl Urls {
    pub fn new(public_url: &str, key: &str) -> Self {
        Self {
            public_url: public_url.trim_end_matches('/').to_owned(),
            key: key.to_owned(),
        }
    }

    /// The absolute URL of a path that starts with a slash.
    pub fn page(&self, path: impl Display) -> String {
        format!("{}{path}", self.public_url)
    }

    /// The URL is valid for as long as its channel has this `address_version`.
    pub fn signed(&self, action: SignedAction, prefix: &IdPrefix, address_version: i64) -> String {
        let path = action.path(prefix);
        let signature = self.mac(&path, address_version).finalize().into_bytes();
        let signature = BASE64_URL_SAFE_NO_PAD.encode(&signature[..SIGNATURE_BYTES]);
        self.page(format_args!("{path}/{signature}"))
    }

    pub fn verify(
        &self,
        action: SignedAction,
        prefix: &IdPrefix,
        address_version: i64,
        signature: &str,
    ) -> bool {
        let mac = self.mac(&action.path(prefix), address_version);
        BASE64_URL_SAFE_NO_PAD.decode(signature).is_ok_and(|bytes| {
            bytes.len() == SIGNATURE_BYTES && mac.verify_truncated_left(&bytes).is_ok()
        })
    }

    fn mac(&self, path: &str, address_version: i64) -> Hmac<Sha256> {
        let mac =
            Hmac::new_from_slice(self.key.as_bytes()).expect("HMAC takes a key of any length");
        match address_version {
            0 => Mac::chain_update(mac, path),
            _ => Mac::chain_update(mac, format!("{path}#{address_version}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_valid_only_in_full_and_for_its_own_action() {
        let urls = Urls::new("https://example.org/", "key");
        let action = |incident| SignedAction::Acknowledge {
            channel: Id(1),
            incident: Id(incident),
        };
        let prefix = IdPrefix("k3".into());
        let url = urls.signed(action(2), &prefix, 0);
        let signature = url
            .strip_prefix("https://example.org/links/acknowledge/k3-1/k3-2/")
            .unwrap();
        assert!(urls.verify(action(2), &prefix, 0, signature));
        assert!(!urls.verify(action(2), &prefix, 1, signature));
        assert!(!urls.verify(action(3), &prefix, 0, signature));
        assert!(!urls.verify(action(2), &prefix, 0, &signature[..4]));
        assert!(!Urls::new("", "other").verify(action(2), &prefix, 0, signature));
    }
}
