//! Mutes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, PathId};
use super::{Answer, Created, Routes};
use crate::model::Time;
use crate::services::mutes::{self, Mute, NewMute};
use crate::services::users::User;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_mutes, add_mute))
        .routes(routes!(end_mute))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewMute)]
struct Addition {
    /// It covers the events that this matches.
    xpath: String,
    #[serde(default)]
    comment: String,
    /// The team whose subscriptions it mutes; your own if null.
    team: Option<String>,
    /// Now if null.
    #[schema(value_type = Option<String>, format = DateTime)]
    starts_at: Option<Time>,
    #[schema(value_type = String, format = DateTime)]
    ends_at: Time,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Mute)]
struct Shown {
    id: String,
    xpath: String,
    comment: String,
    team: Option<String>,
    author: String,
    #[schema(value_type = String, format = DateTime)]
    starts_at: Time,
    #[schema(value_type = String, format = DateTime)]
    ends_at: Time,
}

fn show(
    app: &App,
    user: &User,
    Mute {
        id,
        owner,
        xpath,
        comment,
        author,
        starts_at,
        ends_at,
    }: Mute,
) -> Shown {
    Shown {
        id: app.show_id(id),
        xpath,
        comment,
        team: app.show_team(user, owner),
        author,
        starts_at,
        ends_at,
    }
}

/// List the mutes that are in force or planned
#[utoipa::path(get, path = "/mutes", tag = "mutes", params(PageParameters), responses((status = OK, body = List<Shown>)))]
async fn list_mutes(
    State(app): Shared,
    Caller(user): Caller,
    paging: Paging,
) -> Answer<List<Shown>> {
    let mutes = mutes::list(&app.services, &user).await?;
    let show = |mute| show(&app, &user, mute);
    Ok(Json(paging.list_among(&app, mutes, |mute| mute.id, show)))
}

/// Mute some things for a time
///
/// What still matches when it ends is told then. The end of an incident that was told before is
/// told all the same.
#[utoipa::path(post, path = "/mutes", tag = "mutes", request_body = Addition, responses((status = CREATED, body = Shown)))]
async fn add_mute(State(app): Shared, Caller(user): Caller, body: Body) -> Created<Shown> {
    let Addition {
        xpath,
        comment,
        team,
        starts_at,
        ends_at,
    } = body.json()?;
    let team = app.read_team(team.as_deref());
    let mute = mutes::add(
        &app.services,
        &user,
        NewMute {
            team,
            xpath,
            comment,
            starts_at,
            ends_at,
        },
    )
    .await?;
    Ok((StatusCode::CREATED, Json(show(&app, &user, mute))))
}

/// End a mute now, or call off a planned one
#[utoipa::path(delete, path = "/mutes/{id}", tag = "mutes", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn end_mute(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    mutes::end(&app.services, &user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
