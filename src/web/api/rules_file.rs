//! Rules files: the routes behind `pathbell apply` and `pathbell export`.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::extract::Caller;
use super::{ApiResult, ApiRoutes};
use crate::services::rules_file::{self, Applied, ApplyRequest};
use crate::web::AppState;
use crate::web::body::Body;
use crate::web::problem::Problem;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(apply))
        .routes(routes!(export))
}

/// Make your channels, subscriptions and mutes those of a TOML file
///
/// All of it is applied or none. An error gives the file's line.
#[utoipa::path(post, path = "/apply", tag = "rules", request_body = ApplyRequest, responses((status = OK, body = Applied)))]
async fn apply(State(app): AppState, Caller(user): Caller, body: Body) -> ApiResult<Applied> {
    Ok(Json(
        rules_file::apply(&app.services, &user, &body.json()?).await?,
    ))
}

/// Read your channels, subscriptions and mutes as a TOML file
///
/// It has `${NAME}` in place of each secret.
#[utoipa::path(get, path = "/export", tag = "rules", responses((status = OK, body = String, content_type = "application/toml")))]
async fn export(State(app): AppState, Caller(user): Caller) -> Result<impl IntoResponse, Problem> {
    let text = rules_file::export(&app.services, &user).await?;
    Ok(([(header::CONTENT_TYPE, "application/toml")], text))
}
