//! The background jobs. Each reads what is due, and hands it to the writer as updates.

pub(super) mod catch_up;
pub(super) mod deferred;
pub(super) mod expectations;
mod heartbeat;
pub(super) mod history;
pub(super) mod housekeeping;
mod inhibition;
pub(super) mod mutes;
pub(super) mod outages;
pub(super) mod quotas;
pub(super) mod reevaluate;
pub(super) mod timers;
pub(super) mod usage;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::writer::Writer;

/// Runs all jobs that share the lease of the timers, until `stop`.
pub(super) async fn run(writer: Writer, stop: CancellationToken) {
    let mut jobs = JoinSet::new();
    jobs.spawn(timers::run(writer.clone()));
    jobs.spawn(catch_up::run(writer.clone()));
    jobs.spawn(deferred::run(writer.clone()));
    jobs.spawn(quotas::run(writer.clone()));
    jobs.spawn(reevaluate::run(writer.clone()));
    jobs.spawn(outages::run(writer.clone()));
    jobs.spawn(housekeeping::run(writer.clone()));
    jobs.spawn(history::run(writer.clone()));
    if let Some(url) = writer.settings.heartbeat_url.clone() {
        jobs.spawn(heartbeat::run(writer, url));
    }
    stop.cancelled().await;
    jobs.shutdown().await;
}
