//! Who a node is.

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

/// The name of a node or an aggregate: short, trimmed, and fit for XML and logs.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize
)]
#[serde(try_from = "String")]
pub(crate) struct Name(Arc<str>);

impl Name {
    const LONGEST: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let is_unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        if text.is_empty() || text.len() > Self::LONGEST || text.contains(is_unfit) {
            let longest = Self::LONGEST;
            return Err(format!(
                "a name has 1 to {longest} bytes, and no control characters"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which of the two agents a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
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

/// What a node tells about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub name: Name,
    /// Where messages for it go. Only the caller gives it a meaning.
    pub address: Arc<str>,
    pub role: Role,
    /// Orders a node's lives. Best higher at each start; a node that learns of a higher one moves past it.
    pub incarnation: u64,
}

/// The hash of a node's name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize
)]
pub(super) struct NodeId(pub u64);

/// The hash of a node's name and incarnation. Disseminators file aggregators under it, because one that has
/// restarted remembers nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Life(pub u64);

/// One life of a node. Cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Identity", into = "Identity")]
pub(super) struct Peer {
    pub id: NodeId,
    identity: Arc<Identity>,
}

impl Peer {
    const LONGEST_ADDRESS: usize = 500;

    pub fn new(identity: Identity) -> Self {
        Self {
            id: NodeId(stable_hash(identity.name.as_str().as_bytes())),
            identity: Arc::new(identity),
        }
    }

    pub fn life(&self) -> Life {
        Life(mix(self.id.0, self.incarnation))
    }
}

impl std::ops::Deref for Peer {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.identity
    }
}

impl TryFrom<Identity> for Peer {
    type Error = &'static str;

    fn try_from(identity: Identity) -> Result<Self, Self::Error> {
        if identity.address.len() > Self::LONGEST_ADDRESS {
            return Err("a node's address is too long");
        }
        Ok(Self::new(identity))
    }
}

impl From<Peer> for Identity {
    fn from(peer: Peer) -> Self {
        Arc::unwrap_or_clone(peer.identity)
    }
}
