//! This site's part in a federation. It runs a [`crate::dias`] node over HTTP, feeds it the site's
//! values, and publishes its results as events. With no peers, the same node aggregates the one
//! site.
//!
//! For an aggregate `storage`, `local` reduces this site's things to one value, such as 0.4. The
//! `agent` exchanges it with the other sites through `transport`. Then `publish` emits an
//! `Aggregate` event with the sum, average and so on over all sites, which subscriptions match like
//! any other event.
//!
//! Only those events are stored. A node that restarts learns the rest from its peers.

mod agent;
mod builtin;
mod config;
mod expected;
mod local;
mod outages;
mod publish;
mod result;
pub(crate) mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod transport;

pub(crate) use agent::Federation;
pub(crate) use config::{AggregateConfig, FederationConfig, FederationSettings};
pub(crate) use result::EVENT_TYPE as AGGREGATE_TYPE;
