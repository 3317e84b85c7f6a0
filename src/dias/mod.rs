//! DIAS, the Dynamic Intelligent Aggregation Service: every node of a federation computes the same
//! aggregates, with no central server.
//!
//! Each node rounds its measurement to one of a few *possible states*. Its *disseminator* sends
//! that *selected state* to every node's *aggregator*, in a *session* of a request and a reply. If
//! three nodes select 10, 20 and 90, each aggregator ends up with all three values and computes the
//! sum 120. If the third node then selects 5, its sessions replace 90 with 5. If it crashes, a
//! *backup* retracts its value.
//!
//! Nodes find each other by gossip. Bloom filters remember which aggregator holds which state: they
//! classify the aggregators that gossip finds, and validate the states that arrive. Because filters
//! have false positives, an aggregator also keeps an exact *member table*. The table checks
//! positive answers, orders messages, and reveals the sessions that a disseminator skipped.
//!
//! A [`DiasNode`] does no I/O and reads no clock. Its caller drives it with [`begin_round`] and
//! [`receive()`], and delivers the messages that they return. Any message may be lost, repeated or
//! late.

mod aggregator;
mod bloom;
mod disseminator;
mod functions;
mod message;
mod migration;
mod node;
mod peer;
mod pool;
mod possible;
mod receive;
mod round;
mod settings;
pub(crate) mod simulation;
mod state;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use functions::{AggregateSummary, compensated_sum, weighted_average};
pub(crate) use message::{DiasMessage, OutgoingMessage};
pub(crate) use node::{DiasNode, NodeCounters};
pub(crate) use peer::{Identity, Role, ShortName};
pub(crate) use possible::{PossibleStates, Selector};
pub(crate) use receive::receive;
pub(crate) use round::begin_round;
pub(crate) use settings::{DiasSettings, MAX_NODES, Round, SelectionStrategy};
pub(crate) use state::{BoundedNumber, NodeState, WeightedValue};
