//! Runs the pipeline: the writer, a task for each source, and the background jobs. The rules are
//! all in [`crate::engine`]; this module only moves data between the sources, the engine and the store.
//!
//! The way of a pushed event:
//!
//! 1. [`RunningSource::push`] queues its view. [`pushes`] groups the views that wait together.
//! 2. [`ingest`] turns the views into the engine's updates.
//! 3. The [`writer`] has the [`evaluator`] match the changed events, with no lock held. It then takes
//!    the write lock, loads a snapshot, calls the engine, and commits the changeset.
//! 4. The commit wakes the outbox of [`crate::delivery`], which sends the new notices.
//!
//! For a polled source, [`poller`] and [`polls`] take the place of step 1. The [`jobs`], such as timers, feed the
//! same writer. In a cluster each node has a writer, and each task runs on the node with its lease.
//!
//! The database is the only state. The filters are derived from it, so a failed transaction leaves
//! nothing to undo.

mod entries;
mod evaluator;
mod following;
mod ingest;
mod jobs;
mod metrics;
mod outages;
mod own_source;
mod poller;
mod polls;
mod priority;
mod pushes;
mod quality;
mod running_source;
mod service;
mod settings;
mod shared_filters;
mod table_polls;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use outages::types_with_outage;
pub(crate) use own_source::OwnSource;
pub(crate) use priority::{STACK_SIZE, at_low_priority};
pub(crate) use quality::{Assessment, QualityObservation};
pub(crate) use running_source::RunningSource;
pub(crate) use service::Runtime;
pub(crate) use settings::RuntimeConfig;
