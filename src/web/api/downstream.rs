//! The route through which another Pathbell's `broker` source pulls events from this one.

use axum::extract::State;
use axum::{Extension, Json};
use utoipa_axum::routes;

use super::extract::{ApiPath, Caller};
use super::{ApiResult, ApiRoutes};
use crate::services::downstream;
use crate::sources::{PullRequest, PullResponse};
use crate::web::AppState;
use crate::web::body::Body;
use crate::web::concurrency::PermitHolder;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new().routes(routes!(pull))
}

/// Take the changes of the things that match a filter
///
/// The first call makes a subscription and a channel of yours, in which changes wait until they are taken.
#[utoipa::path(post, path = "/links/{name}", tag = "federation", params(("name" = String, Path)), request_body = PullRequest, responses((status = OK, body = PullResponse)))]
async fn pull(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath(name): ApiPath<String>,
    Extension(permit): Extension<PermitHolder>,
    body: Body,
) -> ApiResult<PullResponse> {
    let request: PullRequest = body.json()?;
    let link = downstream::open_link(&app.services, &user, &name, &request).await?;
    // A link polls without a pause, so two links would hold all of the user's permits for good.
    permit.release();
    let changes = downstream::pull(&app.services, &user, link, &request).await?;
    Ok(Json(changes))
}
