//! `follow`: PostgreSQL's logical replication says which keys have changed.
//!
//! The log's rows never become events. Only the value of one column is taken from each, and the
//! source's own queries are then run for those values, so that joins, views and types work as in a
//! poll. It follows that a change may be reported twice, or late, without harm.
//!
//! ```text
//!  replication ──► pgoutput ──► visibility ──────► Follower ──► TableReader::scan_values
//!  the slot        values of    waits until other  collects
//!                  each commit  connections see it the values
//! ```
//!
//! The slot is temporary, so nothing is kept for a Pathbell that is away. Each new connection asks for
//! a full poll instead.

mod catalog;
mod config;
mod follower;
mod offer;
mod pgoutput;
mod prerequisites;
mod replication;
mod transforms;
mod visibility;

pub(super) use config::Follow;
pub(crate) use config::FollowConfig;
pub(crate) use follower::{FollowState, FollowStatus, Follower, PollCause};
pub(super) use offer::offer;
pub(super) use prerequisites::check;
pub(crate) use prerequisites::{Finding, Impact};
