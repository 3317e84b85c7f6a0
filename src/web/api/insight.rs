//! The quality of a type's sources, and the state of the federation and the cluster.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{AdminCaller, Caller, List, PageParameters, Paging, Parameters, Segments};
use super::{Answer, Routes};
use crate::model::{Span, Time};
use crate::qoi::{CapabilityProfile, Expectation, Forecast};
use crate::services::cluster::{self, ClusterStatus};
use crate::services::quality::{self, LoggedAdaptation};
use crate::web::Shared;
use crate::web::body::Body;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_profiles))
        .routes(routes!(list_adaptations))
        .routes(routes!(dry_run))
        .routes(routes!(list_peers))
        .routes(routes!(get_cluster))
}

#[derive(Serialize, ToSchema)]
struct Adaptation {
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    mechanism: &'static str,
    outcome: &'static str,
    source: Option<String>,
    text: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Trial {
    expectations: Vec<Expectation>,
}

#[derive(Serialize, ToSchema)]
struct Peer {
    node: String,
    /// Whether its values are counted.
    present: bool,
    #[schema(value_type = String)]
    silence: Span,
}

/// List what each source of a type offers
#[utoipa::path(get, path = "/quality/{type}", tag = "quality", params(("type" = String, Path), PageParameters), responses((status = OK, body = List<CapabilityProfile>)))]
async fn list_profiles(
    State(app): Shared,
    Caller(user): Caller,
    Segments(event_type): Segments<String>,
    Parameters(page): Parameters<PageParameters>,
) -> Answer<List<CapabilityProfile>> {
    page.portion(quality::profiles(&app.services, &user, &event_type).await?)
        .map(Json)
}

/// List the adaptations of a type's sources, newest first
#[utoipa::path(get, path = "/quality/{type}/adaptations", tag = "quality", params(("type" = String, Path), PageParameters), responses((status = OK, body = List<Adaptation>)))]
async fn list_adaptations(
    State(app): Shared,
    Caller(user): Caller,
    Segments(event_type): Segments<String>,
    paging: Paging,
) -> Answer<List<Adaptation>> {
    let log = quality::adaptations(&app.services, &user, &event_type, None, paging.page()).await?;
    let show = |LoggedAdaptation { entry, .. }| Adaptation {
        at: entry.at,
        mechanism: entry.mechanism.into_str(),
        outcome: entry.outcome.into_str(),
        source: entry.source,
        text: entry.text,
    };
    Ok(Json(paging.list(&app, log, |logged| logged.id, show)))
}

/// Ask what would become of some expectations, and change nothing
#[utoipa::path(post, path = "/quality/{type}/dry-run", tag = "quality", params(("type" = String, Path)), request_body = Trial, responses((status = OK, body = Forecast)))]
async fn dry_run(
    State(app): Shared,
    Caller(user): Caller,
    Segments(event_type): Segments<String>,
    body: Body,
) -> Answer<Forecast> {
    let expectations = body.json::<Trial>()?.expectations;
    Ok(Json(
        quality::dry_run(&app.services, &user, None, &event_type, expectations).await?,
    ))
}

/// List the federation's other nodes
///
/// The aggregates are events of type `Aggregate`.
#[utoipa::path(get, path = "/peers", tag = "federation", params(PageParameters), responses((status = OK, body = List<Peer>)))]
async fn list_peers(
    State(app): Shared,
    _: Caller,
    Parameters(page): Parameters<PageParameters>,
) -> Answer<List<Peer>> {
    let peers = app.federation.snapshot().peers.into_iter();
    let items = peers.map(|peer| Peer {
        node: peer.name.to_string(),
        present: peer.is_present,
        silence: peer.silence,
    });
    page.portion(items).map(Json)
}

/// Read the cluster's nodes, their leases, and what is waiting
#[utoipa::path(get, path = "/cluster", tag = "cluster", responses((status = OK, body = ClusterStatus)))]
async fn get_cluster(State(app): Shared, AdminCaller(admin): AdminCaller) -> Answer<ClusterStatus> {
    Ok(Json(cluster::status(&app.services, &admin).await?))
}
