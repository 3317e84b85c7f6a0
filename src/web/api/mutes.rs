//! Mutes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::model::hours::HoursSchema;
use crate::model::{Hours, Time};
use crate::services::mutes::{self, Mute, MuteJson};
use crate::services::users::User;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_mutes, add_mute))
        .routes(routes!(end_mute))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Mute)]
struct MuteResponse {
    id: String,
    xpath: String,
    comment: String,
    team: Option<String>,
    author: String,
    #[schema(value_type = String, format = DateTime)]
    starts_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    ends_at: Option<Time>,
    subscriptions: Vec<String>,
    #[schema(value_type = Option<HoursSchema>)]
    every: Option<Hours>,
}

fn show(app: &App, user: &User, mute: Mute) -> MuteResponse {
    MuteResponse {
        id: app.show_id(mute.id),
        ends_at: mute.end(),
        subscriptions: mute
            .subscriptions
            .iter()
            .map(|id| app.show_id(*id))
            .collect(),
        every: mute.every,
        xpath: mute.xpath,
        comment: mute.comment,
        team: app.show_team(user, mute.owner),
        author: mute.author,
        starts_at: mute.starts_at,
    }
}

/// List the mutes that are in force or planned
#[utoipa::path(get, path = "/mutes", tag = "mutes", params(PageQuery), responses((status = OK, body = List<MuteResponse>)))]
async fn list_mutes(
    State(app): AppState,
    Caller(user): Caller,
    paging: Paging,
) -> ApiResult<List<MuteResponse>> {
    let mutes = mutes::list(&app.services, &user).await?;
    let show = |mute| show(&app, &user, mute);
    Ok(paging.list_from_all(mutes, |mute| mute.id, show))
}

/// Mute some things for a time
///
/// What still matches when it ends is told then. The end of an incident that was told before is
/// told all the same.
#[utoipa::path(post, path = "/mutes", tag = "mutes", request_body = MuteJson, responses((status = CREATED, body = MuteResponse)))]
async fn add_mute(State(app): AppState, Caller(user): Caller, body: Body) -> Created<MuteResponse> {
    let new = body.json::<MuteJson>()?.into_new(app.services.id_prefix());
    let mute = mutes::add(&app.services, &user, new).await?;
    Ok((StatusCode::CREATED, Json(show(&app, &user, mute))))
}

/// End a mute now, or call off a planned one
#[utoipa::path(delete, path = "/mutes/{id}", tag = "mutes", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn end_mute(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    mutes::end(&app.services, &user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
