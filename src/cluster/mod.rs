//! Several equal nodes on one PostgreSQL database.
//!
//! Some work must run on one node at a time: polling a source, or firing timers. Each such job has a
//! lease, which is a row in the database. A node offers the jobs that it can do, takes the leases that
//! are free, and runs each job with a store whose transactions check the lease before they commit.
//! So a node that has lost a lease can't write for that job, whatever its own clock says.
//!
//! A node that needs something from a job's memory sends a typed [`Request`] to whichever node has
//! the lease. A service on SQLite is alone: it holds every lease from the start.

mod balancing;
mod calls;
mod config;
mod handle;
mod membership;
mod messaging;
mod node;

pub(crate) use calls::{Calls, Handlers, Request, requests};
pub(crate) use config::{ClusterConfig, SingletonJob};
pub(crate) use handle::Cluster;
