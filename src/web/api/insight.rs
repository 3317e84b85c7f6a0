//! The quality of a type's sources, and the state of the federation and the cluster.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{AdminCaller, ApiPath, ApiQuery, Caller, List, PageQuery, Paging};
use super::{ApiResult, ApiRoutes};
use crate::model::{Span, Time};
use crate::qoi::{CapabilityProfile, Expectation, Forecast};
use crate::services::cluster::{self, ClusterStatus};
use crate::services::quality::{self, LoggedAdaptation};
use crate::services::usage::{self, OwnerUsage};
use crate::web::AppState;
use crate::web::body::Body;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_profiles))
        .routes(routes!(list_adaptations))
        .routes(routes!(dry_run))
        .routes(routes!(list_peers))
        .routes(routes!(get_cluster))
        .routes(routes!(list_usage))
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
#[schema(as = Trial)]
struct DryRunRequest {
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
#[utoipa::path(get, path = "/quality/{type}", tag = "quality", params(("type" = String, Path), PageQuery), responses((status = OK, body = List<CapabilityProfile>)))]
async fn list_profiles(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath(event_type): ApiPath<String>,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<CapabilityProfile>> {
    page.slice(quality::profiles(&app.services, &user, &event_type).await?)
}

/// List the adaptations of a type's sources, newest first
#[utoipa::path(get, path = "/quality/{type}/adaptations", tag = "quality", params(("type" = String, Path), PageQuery), responses((status = OK, body = List<Adaptation>)))]
async fn list_adaptations(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath(event_type): ApiPath<String>,
    paging: Paging,
) -> ApiResult<List<Adaptation>> {
    let log = quality::adaptations(&app.services, &user, &event_type, None, paging.page()).await?;
    let show = |LoggedAdaptation { entry, .. }| Adaptation {
        at: entry.at,
        mechanism: entry.mechanism.into_str(),
        outcome: entry.outcome.into_str(),
        source: entry.source,
        text: entry.text,
    };
    Ok(paging.list(log, |logged| logged.id, show))
}

/// Ask what would become of some expectations, and change nothing
#[utoipa::path(post, path = "/quality/{type}/dry-run", tag = "quality", params(("type" = String, Path)), request_body = DryRunRequest, responses((status = OK, body = Forecast)))]
async fn dry_run(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath(event_type): ApiPath<String>,
    body: Body,
) -> ApiResult<Forecast> {
    let expectations = body.json::<DryRunRequest>()?.expectations;
    let forecast = quality::dry_run(&app.services, &user, None, &event_type, expectations).await?;
    Ok(Json(forecast))
}

/// List the federation's other nodes
///
/// The aggregates are events of type `Aggregate`.
#[utoipa::path(get, path = "/peers", tag = "federation", params(PageQuery), responses((status = OK, body = List<Peer>)))]
async fn list_peers(
    State(app): AppState,
    _: Caller,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<Peer>> {
    let peers = app.federation.snapshot().peers.into_iter();
    let items = peers.map(|peer| Peer {
        node: peer.name.to_string(),
        present: peer.is_present,
        silence: peer.silence,
    });
    page.slice(items)
}

/// Read the cluster's nodes, their leases, and what is waiting
#[utoipa::path(get, path = "/cluster", tag = "cluster", responses((status = OK, body = ClusterStatus)))]
async fn get_cluster(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
) -> ApiResult<ClusterStatus> {
    Ok(Json(cluster::status(&app.services, &admin).await?))
}

/// List the users and teams whose expressions cost the most processor time
#[utoipa::path(get, path = "/usage", tag = "cluster", params(PageQuery), responses((status = OK, body = List<OwnerUsage>)))]
async fn list_usage(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<OwnerUsage>> {
    page.slice(usage::by_owner(&app.services, &admin).await?)
}
