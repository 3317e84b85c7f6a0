//! The status pages for data quality, the federation, the cluster and the use of processor time.

pub(super) mod badge;
mod cluster;
mod federation;
pub(super) mod plot;
mod quality;
mod usage;

use axum::routing::get;

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/quality", get(quality::page))
        .route("/federation", get(federation::page))
        .route("/admin/cluster", get(cluster::page))
        .route("/admin/usage", get(usage::page))
}
