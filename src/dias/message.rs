//! What nodes say to each other. A message states facts, never differences, so it can be repeated or come late.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Round;
use super::peer::{Identity, Life, NodeId, Peer};
use super::state::{State, StateId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(super) from: Peer,
    pub(super) body: Body,
}

impl Message {
    pub fn sender(&self) -> &Identity {
        &self.from
    }
}

/// A message that opens an exchange. Its answer goes to [`super::Node::handle`].
#[derive(Debug)]
pub(crate) struct Outgoing {
    pub address: Arc<str>,
    pub message: Message,
}

/// Three exchanges of two messages each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Gossip(Vec<Descriptor>),
    GossipReply(Vec<Descriptor>),
    Session(Request),
    SessionReply(Reply),
    /// The sender leaves: its disseminator, and those that it was carrying, move to the receiver.
    Migration(Vec<Retraction>),
    MigrationReply,
}

/// A node as gossip knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Descriptor {
    pub peer: Peer,
    /// Grows with each round and each hop since the node itself sent it.
    pub age: Round,
    /// The state that the node believes every aggregator to have. One that lacks it was hidden by a false positive.
    pub settled: Option<Version>,
}

/// A state and its place among the states of one life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    pub sequence: u64,
    pub state: StateId,
}

/// The sender's selected state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Offer {
    pub sequence: u64,
    pub state: State,
}

impl Offer {
    pub fn version(&self) -> Version {
        Version {
            sequence: self.sequence,
            state: self.state.id,
        }
    }
}

/// What the sender's aggregator holds of a node.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub node: NodeId,
    pub incarnation: u64,
    /// None once this life is retracted.
    pub version: Option<Version>,
}

/// Says that a life is over, whatever its last state was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Retraction {
    pub peer: Peer,
    /// For how long the node has surely been down; whoever heard of it since knows better. Zero after a clean leave.
    pub down_for: Round,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub offer: Offer,
    pub receipt: Option<Receipt>,
    /// Asks the receiver to be the sender's carrier.
    pub entrust: bool,
    pub retractions: Vec<Retraction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reply {
    pub offer: Offer,
    pub receipt: Option<Receipt>,
    /// The sender agrees to be the carrier.
    pub carrying: bool,
    pub retracted: Vec<Life>,
    /// The retractions that the sender refuses, because the node is alive or has returned.
    pub refused: Vec<Life>,
}
