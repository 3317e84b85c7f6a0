//! The status pages for data quality, the federation and the cluster.

pub(super) mod badge;
mod cluster;
mod federation;
mod plot;
mod quality;

use axum::routing::get;

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/quality", get(quality::page))
        .route("/federation", get(federation::page))
        .route("/admin/cluster", get(cluster::page))
}
