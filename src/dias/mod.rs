//! DIAS: the same aggregates on every node of a federation, with no central server.
//!
//! A node's *disseminator* brings its selected state to every *aggregator*, in sessions of a request and a reply.
//! Nodes find each other by gossip. Bloom filters remember who has been told what: they classify the aggregators
//! that gossip turns up, and validate what arrives. A filter's "no" is certain. Its "yes" is not, so an aggregator
//! also keeps a ledger, with which it settles a "yes", orders messages, and notices what a disseminator has missed.
//!
//! [`Node`] does no I/O and reads no clock: its caller delivers messages and begins each round. Every message may be
//! lost, repeated or late.

mod agenda;
mod aggregator;
mod bloom;
mod carrier;
mod disseminator;
mod message;
mod node;
mod peer;
mod possible;
pub(crate) mod simulation;
mod state;
mod tally;
mod view;

pub(crate) use agenda::Strategy;
pub(crate) use message::{Message, Outgoing};
pub(crate) use node::{Counters, Node};
pub(crate) use peer::{Identity, Name, Role};
pub(crate) use possible::{PossibleStates, Selector};
pub(crate) use state::{Number, Reading, State};
pub(crate) use tally::{Summary, compensated_sum, weighted_average};

/// A moment or a duration, counted in a node's own rounds. No step of a wall clock can disturb it.
pub(crate) type Round = u64;

/// Iterates in the same order in every run, so that a seed decides a simulation.
type Map<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;

/// The most nodes that one node keeps track of.
pub(crate) const MAX_NODES: usize = 10_000;

/// How a node takes part. Nodes of one federation may differ in all of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// The most peers in the view.
    pub view: usize,
    /// The most sessions opened in a round.
    pub sessions: usize,
    pub strategy: Strategy,
    /// The silence after which a node's value is retracted.
    pub grace: Round,
    /// The bits of a simple filter, and the counters of a counting one.
    pub filter_cells: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            view: 50,
            sessions: 10,
            strategy: Strategy::Exploitation,
            grace: 60,
            filter_cells: 16_384,
        }
    }
}
