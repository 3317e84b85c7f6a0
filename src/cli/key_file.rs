//! The file that `secret_key_file` names.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, anyhow};

use crate::model::{decode_text, plain_error};
use crate::store::SecretKey;

pub(super) fn read(path: &Path) -> anyhow::Result<SecretKey> {
    let name = path.display();
    let bytes = std::fs::read(path)
        .map_err(|error| anyhow!("can't read {name}: {}", plain_error(&error.to_string())))?;
    SecretKey::parse(&decode_text(&bytes, None).text).with_context(|| {
        format!("{name} must hold 32 bytes in Base64, as `openssl rand -base64 32` prints them")
    })
}

/// Writes a new key that only its owner can read, unless the file exists. Returns whether it did.
pub(super) fn create_if_missing(path: &Path) -> anyhow::Result<bool> {
    let (key, mut options) = (SecretKey::generate(), OpenOptions::new());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.write(true).create_new(true).open(path);
    match file.and_then(|mut file| {
        file.write_all(key.as_bytes())
            .and_then(|()| file.sync_all())
    }) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => {
            (written.map(|()| true)).with_context(|| format!("can't write {}", path.display()))
        }
    }
}
