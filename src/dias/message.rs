//! The messages between nodes. A message states facts, never differences, so it can be repeated or
//! arrive late.
//!
//! Sites upgrade at different times, so the serialized names must not change.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Round;
use super::peer::{Identity, IncarnationId, NodeId, PeerHandle};
use super::state::{NodeState, StateId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DiasMessage {
    pub(super) from: PeerHandle,
    pub(super) body: MessageKind,
}

impl DiasMessage {
    pub fn sender(&self) -> &Identity {
        &self.from
    }
}

/// A message that opens an exchange. Pass the response to [`receive`](super::receive()).
#[derive(Debug)]
pub(crate) struct OutgoingMessage {
    pub address: Arc<str>,
    pub message: DiasMessage,
}

/// Three exchanges of two messages each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MessageKind {
    Gossip(Vec<Descriptor>),
    GossipReply(Vec<Descriptor>),
    Session(SessionRequest),
    SessionReply(SessionReply),
    /// The sender leaves. Its disseminator, and those that had migrated to it, move to the
    /// receiver.
    Migration(Vec<Retraction>),
    MigrationReply,
}

/// A node's entry in the peer sampling service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Descriptor {
    pub peer: PeerHandle,
    /// Grows by one with each round and each hop since the node itself sent the descriptor.
    pub age: Round,
    /// The state that the node believes every aggregator to have. An aggregator that lacks it was
    /// hidden by a false positive.
    pub settled: Option<Version>,
}

/// A state, and its sequence number within one incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    pub sequence: u64,
    pub state: StateId,
}

/// The sender's selected state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StateOffer {
    pub sequence: u64,
    pub state: NodeState,
}

impl StateOffer {
    pub fn version(&self) -> Version {
        Version {
            sequence: self.sequence,
            state: self.state.id,
        }
    }
}

/// Which state of a node the sender's aggregator holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct StateReceipt {
    pub node: NodeId,
    pub incarnation: u64,
    /// `None` once this incarnation is retracted.
    pub version: Option<Version>,
}

/// Says that an incarnation has ended, whatever its last state was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Retraction {
    pub peer: PeerHandle,
    /// How long the node has certainly been down. An aggregator that has seen it since then refuses
    /// the retraction. Zero after a clean leave.
    pub down_for: Round,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SessionRequest {
    pub offer: StateOffer,
    pub receipt: Option<StateReceipt>,
    /// Asks the receiver to be the sender's backup.
    #[serde(rename = "entrust")]
    pub wants_backup: bool,
    pub retractions: Vec<Retraction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SessionReply {
    pub offer: StateOffer,
    pub receipt: Option<StateReceipt>,
    /// The sender agrees to be the requester's backup.
    #[serde(rename = "carrying")]
    pub is_backup: bool,
    pub retracted: Vec<IncarnationId>,
    /// The retractions that the sender refuses, because the node is alive or has returned.
    pub refused: Vec<IncarnationId>,
}
