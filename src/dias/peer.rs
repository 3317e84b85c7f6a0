//! A node's name, role and identity.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::bloom::mix;

/// The first 64 bits of SHA-256: a hash on which all nodes agree.
pub(super) fn stable_hash(bytes: &[u8]) -> u64 {
    let digest = Sha256::digest(bytes);
    let first = digest.iter().take(8);
    first.fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// The name of a node or an aggregate. It is short, trimmed, and safe to put in XML and logs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ShortName(Arc<str>);

impl ShortName {
    const MAX_LEN: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ShortName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let is_invalid = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        if text.is_empty() || text.len() > Self::MAX_LEN || text.contains(is_invalid) {
            let max_len = Self::MAX_LEN;
            return Err(format!(
                "a name has 1 to {max_len} bytes, and no control characters"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for ShortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which of the two agents a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Role {
    Both,
    Disseminator,
    Aggregator,
}

impl Role {
    pub fn disseminates(self) -> bool {
        self != Self::Aggregator
    }

    pub fn aggregates(self) -> bool {
        self != Self::Disseminator
    }
}

/// What a node says about itself in each message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub name: ShortName,
    /// Where messages for the node go. The protocol does not interpret it.
    pub address: Arc<str>,
    pub role: Role,
    /// Orders a node's runs, and should be higher at each start. A node that learns of a higher one
    /// moves past it.
    pub incarnation: u64,
}

/// The hash of a node's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
pub(super) struct NodeId(pub u64);

/// The hash of a node's name and incarnation. Disseminators identify aggregators by it, because a
/// restarted aggregator remembers nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct IncarnationId(pub u64);

/// One incarnation of a node. Cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Identity", into = "Identity")]
pub(super) struct PeerHandle {
    pub id: NodeId,
    identity: Arc<Identity>,
}

impl PeerHandle {
    const MAX_ADDRESS_LEN: usize = 500;

    pub fn new(identity: Identity) -> Self {
        Self {
            id: NodeId(stable_hash(identity.name.as_str().as_bytes())),
            identity: Arc::new(identity),
        }
    }

    pub fn incarnation_id(&self) -> IncarnationId {
        IncarnationId(mix(self.id.0, self.incarnation))
    }
}

impl std::ops::Deref for PeerHandle {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}

impl TryFrom<Identity> for PeerHandle {
    type Error = &'static str;

    fn try_from(identity: Identity) -> Result<Self, Self::Error> {
        if identity.address.len() > Self::MAX_ADDRESS_LEN {
            return Err("a node's address is too long");
        }
        Ok(Self::new(identity))
    }
}

impl From<PeerHandle> for Identity {
    fn from(peer: PeerHandle) -> Self {
        Arc::unwrap_or_clone(peer.identity)
    }
}
