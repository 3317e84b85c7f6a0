//! Mutes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::model::hours::HoursSchema;
use crate::model::{Hours, Time};
use crate::services::mutes::{self, Mute, NewMute};
use crate::services::users::User;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_mutes, add_mute))
        .routes(routes!(end_mute))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewMute)]
struct NewMuteRequest {
    /// It covers the events that this matches.
    xpath: String,
    #[serde(default)]
    comment: String,
    /// The team whose subscriptions it mutes; your own if null.
    team: Option<String>,
    /// Now if null.
    #[schema(value_type = Option<String>, format = DateTime)]
    starts_at: Option<Time>,
    /// Optional with `every`.
    #[schema(value_type = Option<String>, format = DateTime)]
    ends_at: Option<Time>,
    /// Only these subscriptions; all of the owner's if null or empty.
    subscriptions: Option<Vec<String>>,
    /// Only in these weekly windows, in the owner's time zone.
    #[schema(value_type = Option<HoursSchema>)]
    every: Option<Hours>,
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
#[utoipa::path(post, path = "/mutes", tag = "mutes", request_body = NewMuteRequest, responses((status = CREATED, body = MuteResponse)))]
async fn add_mute(State(app): AppState, Caller(user): Caller, body: Body) -> Created<MuteResponse> {
    let request: NewMuteRequest = body.json()?;
    let subscriptions = request.subscriptions.iter().flatten();
    let new = NewMute {
        subscriptions: subscriptions
            .map(|id| app.services.id_prefix().read_or_unused(id))
            .collect(),
        every: request.every,
        team: app.read_team(request.team.as_deref()),
        xpath: request.xpath,
        comment: request.comment,
        starts_at: request.starts_at,
        ends_at: request.ends_at,
    };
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
