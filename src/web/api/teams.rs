//! Teams.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{ApiPath, Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::engine::Frequency;
use crate::model::{Id, Span};
use crate::services::profile::ProfileChange;
use crate::services::teams::{self, TeamDetails};
use crate::services::users::User;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_teams, add_team))
        .routes(routes!(get_team, change_team, delete_team))
        .routes(routes!(add_member))
        .routes(routes!(remove_member))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Team)]
struct TeamResponse {
    id: String,
    name: String,
    members: Vec<Member>,
    #[schema(value_type = String)]
    gather: Span,
    #[schema(value_type = String)]
    frequency: Frequency,
    time_zone: String,
}

#[derive(Serialize, ToSchema)]
struct Member {
    id: String,
    email: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewTeam {
    name: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TeamChange {
    name: Option<String>,
    #[schema(value_type = Option<String>)]
    gather: Option<Span>,
    #[schema(value_type = Option<String>)]
    frequency: Option<Frequency>,
    time_zone: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMember {
    email: String,
}

async fn show(app: &App, user: &User, id: Id) -> Result<TeamResponse, Problem> {
    let TeamDetails {
        team,
        owner,
        members,
        ..
    } = teams::get(&app.services, user, id).await?;
    let members = members.into_iter().map(|user| Member {
        id: app.show_id(user.id),
        email: user.email,
    });
    Ok(TeamResponse {
        id: app.show_id(team.id),
        name: team.name,
        members: members.collect(),
        gather: owner.profile.gather,
        frequency: owner.profile.frequency,
        time_zone: owner.time_zone,
    })
}

/// List your teams
#[utoipa::path(get, path = "/teams", tag = "teams", params(PageQuery), responses((status = OK, body = List<TeamResponse>)))]
async fn list_teams(
    State(app): AppState,
    Caller(user): Caller,
    paging: Paging,
) -> ApiResult<List<TeamResponse>> {
    let teams = teams::list(&app.services, &user).await?;
    let List { items: teams, next } = paging.list_from_all(teams, |team| team.id, |team| team).0;
    let mut items = Vec::new();
    for team in teams {
        items.push(show(&app, &user, team.id).await?);
    }
    Ok(Json(List { items, next }))
}

/// Create a team
#[utoipa::path(post, path = "/teams", tag = "teams", request_body = NewTeam, responses((status = CREATED, body = TeamResponse)))]
async fn add_team(State(app): AppState, Caller(user): Caller, body: Body) -> Created<TeamResponse> {
    let team = teams::add(&app.services, &user, &body.json::<NewTeam>()?.name).await?;
    Ok((StatusCode::CREATED, Json(show(&app, &user, team.id).await?)))
}

/// Read a team
#[utoipa::path(get, path = "/teams/{id}", tag = "teams", params(("id" = String, Path)), responses((status = OK, body = TeamResponse)))]
async fn get_team(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<TeamResponse> {
    show(&app, &user, id).await.map(Json)
}

/// Change a team's name or the pace of its reports
#[utoipa::path(patch, path = "/teams/{id}", tag = "teams", params(("id" = String, Path)), request_body = TeamChange, responses((status = OK, body = TeamResponse)))]
async fn change_team(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> ApiResult<TeamResponse> {
    let request: TeamChange = body.json()?;
    let change = ProfileChange {
        gather: request.gather,
        frequency: request.frequency,
        time_zone: request.time_zone,
    };
    let team = teams::change(&app.services, &user, id, request.name.as_deref(), change).await?;
    show(&app, &user, team.id).await.map(Json)
}

/// Delete a team that has no subscriptions
#[utoipa::path(delete, path = "/teams/{id}", tag = "teams", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_team(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    teams::delete(&app.services, &user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Add a user to a team
///
/// Their address becomes one of the team's channels, and is added to each of its subscriptions that
/// mails a member.
#[utoipa::path(post, path = "/teams/{id}/members", tag = "teams", params(("id" = String, Path)), request_body = NewMember, responses((status = OK, body = TeamResponse)))]
async fn add_member(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> ApiResult<TeamResponse> {
    teams::add_member(&app.services, &user, id, &body.json::<NewMember>()?.email).await?;
    show(&app, &user, id).await.map(Json)
}

/// Take a member out of a team, or leave it
#[utoipa::path(delete, path = "/teams/{id}/members/{member}", tag = "teams", params(("id" = String, Path), ("member" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_member(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath((id, member)): ApiPath<(String, String)>,
) -> Result<StatusCode, Problem> {
    let [id, member] = [id, member].map(|text| app.services.id_prefix().read_or_unused(&text));
    teams::remove_member(&app.services, &user, id, member).await?;
    Ok(StatusCode::NO_CONTENT)
}
