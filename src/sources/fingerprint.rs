//! Stable hashes.

use sha2::{Digest, Sha256};

/// A hash that stays the same across runs and releases, so it may be stored.
pub(super) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let hash = hasher.finalize();
    u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// A [`digest`] as text.
pub(super) fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{:032x}", digest(parts))
}
