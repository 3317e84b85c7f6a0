//! The key with which stored secrets are encrypted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};

use crate::model::random_bytes;
use crate::store::{Error, Result};

/// Begins each encrypted value. The nonce and the ciphertext follow in Base64.
const PREFIX: &str = "xchacha20poly1305:";
const NONCE_BYTES: usize = 24;

#[derive(Clone)]
pub(crate) struct SecretKey(XChaCha20Poly1305);

impl SecretKey {
    /// The text of a new key's file.
    pub fn generate() -> String {
        BASE64_STANDARD.encode(random_bytes::<32>()) + "\n"
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(&bytes.into()))
    }

    /// `None` unless the text is 32 bytes in Base64.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(text.trim()).ok()?;
        XChaCha20Poly1305::new_from_slice(&bytes).ok().map(Self)
    }

    pub(in crate::store) fn encrypt(&self, text: &str) -> Result<String> {
        let nonce = random_bytes::<NONCE_BYTES>();
        let encrypted = self.0.encrypt(&XNonce::from(nonce), text.as_bytes());
        let encrypted = encrypted.map_err(|error| Error::Unusable(error.to_string()))?;
        Ok(PREFIX.to_owned() + &BASE64_STANDARD.encode([&nonce, &encrypted[..]].concat()))
    }

    /// `None` for a value that another key has encrypted, or that has been altered.
    pub(in crate::store) fn decrypt(&self, stored: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(stored.strip_prefix(PREFIX)?).ok()?;
        let (nonce, encrypted) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        String::from_utf8(self.0.decrypt(&XNonce::from(*nonce), encrypted).ok()?).ok()
    }
}

pub(in crate::store) fn is_encrypted(stored: &str) -> bool {
    stored.starts_with(PREFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_decrypts_and_only_an_unaltered_value() {
        let new_key = || SecretKey::parse(&SecretKey::generate()).unwrap();
        let key = new_key();
        let stored = key.encrypt("hunter2").unwrap();
        assert_eq!(key.decrypt(&stored).as_deref(), Some("hunter2"));
        assert_ne!(key.encrypt("hunter2").unwrap(), stored);
        assert_eq!(new_key().decrypt(&stored), None);
        assert_eq!(key.decrypt(&stored[..stored.len() - 4]), None);
        assert!(SecretKey::parse("dG9vIHNob3J0").is_none());
    }
}
