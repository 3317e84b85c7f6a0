//! What a source of kind `broker` asks of the Pathbell upstream.

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use super::extract::{Caller, Segments};
use super::{Answer, Routes};
use crate::services::downstream;
use crate::sources::{PullRequest, PullResponse};
use crate::web::Shared;
use crate::web::body::Body;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(pull))
}

/// Take the changes of the things that match a filter
///
/// The first call makes a subscription and a channel of yours, in which changes wait until they are taken.
#[utoipa::path(post, path = "/links/{name}", tag = "federation", params(("name" = String, Path)), request_body = PullRequest, responses((status = OK, body = PullResponse)))]
async fn pull(
    State(app): Shared,
    Caller(user): Caller,
    Segments(name): Segments<String>,
    body: Body,
) -> Answer<PullResponse> {
    Ok(Json(
        downstream::pull(&app.services, &user, &name, &body.json()?).await?,
    ))
}
