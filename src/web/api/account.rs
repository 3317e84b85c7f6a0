//! The caller's account, registration, password resets, and user administration.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{AdminCaller, ApiQuery, Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::engine::Frequency;
use crate::model::{Span, Time};
use crate::services::administration::{self, UserChange};
use crate::services::profile::{self, Owner, ProfileChange};
use crate::services::users::{User, UserStatus};
use crate::services::{registration, sessions};
use crate::web::body::{Body, read_json};
use crate::web::client::ClientIp;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(get_account, change_account, delete_account))
        .routes(routes!(change_password))
        .routes(routes!(request_registration))
        .routes(routes!(request_password_reset))
        .routes(routes!(invite_user_again))
        .routes(routes!(list_users, invite_user))
        .routes(routes!(change_user, delete_user))
}

type StatusResult = Result<StatusCode, Problem>;

#[derive(Serialize, ToSchema)]
#[schema(as = User)]
struct UserResponse {
    id: String,
    email: String,
    admin: bool,
    state: UserStatus,
    /// They decide which types the user may read.
    groups: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
}

fn show_user(app: &App, user: User) -> UserResponse {
    UserResponse {
        id: app.show_id(user.id),
        email: user.email,
        admin: user.admin,
        state: user.status,
        groups: Vec::from_iter(user.groups),
        created_at: user.created_at,
    }
}

#[derive(Serialize, ToSchema)]
struct Account {
    #[serde(flatten)]
    user: UserResponse,
    #[schema(value_type = String)]
    gather: Span,
    #[schema(value_type = String)]
    frequency: Frequency,
    time_zone: String,
}

fn show_account(app: &App, user: User, owner: Owner) -> Json<Account> {
    Json(Account {
        user: show_user(app, user),
        gather: owner.profile.gather,
        frequency: owner.profile.frequency,
        time_zone: owner.time_zone,
    })
}

/// Read your account
#[utoipa::path(get, path = "/account", tag = "account", responses((status = OK, body = Account)))]
async fn get_account(State(app): AppState, Caller(user): Caller) -> ApiResult<Account> {
    let owner = profile::get(&app.services, &user).await?;
    Ok(show_account(&app, user, owner))
}

/// Change the pace of your reports, or your time zone
#[utoipa::path(patch, path = "/account", tag = "account", request_body = ProfileChange, responses((status = OK, body = Account)))]
async fn change_account(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> ApiResult<Account> {
    let owner = profile::change(&app.services, &user, body.json()?).await?;
    Ok(show_account(&app, user, owner))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AccountDeletion {
    /// Needed if you have one.
    #[serde(default)]
    password: String,
}

/// Delete your account, with all that is yours
#[utoipa::path(delete, path = "/account", tag = "account", request_body = AccountDeletion, responses((status = NO_CONTENT)))]
async fn delete_account(
    State(app): AppState,
    Caller(user): Caller,
    ClientIp(client): ClientIp,
    body: Body,
) -> StatusResult {
    let AccountDeletion { password } = body.json()?;
    administration::delete_own_account(&app.services, &user, &password, client).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PasswordChange {
    /// Needed if you have one.
    #[serde(default)]
    current: String,
    password: String,
}

/// Change your password, and end your sessions in browsers
#[utoipa::path(put, path = "/account/password", tag = "account", request_body = PasswordChange, responses((status = NO_CONTENT)))]
async fn change_password(
    State(app): AppState,
    Caller(user): Caller,
    ClientIp(client): ClientIp,
    body: Body,
) -> StatusResult {
    let PasswordChange { current, password } = body.json()?;
    sessions::change_password(&app.services, &user, &current, &password, client).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EmailAddress {
    email: String,
}

// The next two routes need no token. They read `Bytes`, so that anonymous clients can't use up
// the memory budget of `Body`.

/// Have a link mailed that opens an account
#[utoipa::path(post, path = "/registrations", tag = "account", security(()), request_body = EmailAddress, responses((status = ACCEPTED)))]
async fn request_registration(
    State(app): AppState,
    ClientIp(client): ClientIp,
    body: Result<Bytes, BytesRejection>,
) -> StatusResult {
    let EmailAddress { email } = read_json(&body?)?;
    registration::request(&app.services, &email, client).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Have a link mailed that sets a new password, if the address has an account
#[utoipa::path(post, path = "/password-resets", tag = "account", security(()), request_body = EmailAddress, responses((status = ACCEPTED)))]
async fn request_password_reset(
    State(app): AppState,
    ClientIp(client): ClientIp,
    body: Result<Bytes, BytesRejection>,
) -> StatusResult {
    let EmailAddress { email } = read_json(&body?)?;
    sessions::request_reset(&app.services, &email, client).await?;
    Ok(StatusCode::ACCEPTED)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct UserQuery {
    /// Part of the address.
    q: Option<String>,
    state: Option<UserStatus>,
}

/// List the users (admins)
#[utoipa::path(get, path = "/users", tag = "users", params(UserQuery, PageQuery), responses((status = OK, body = List<UserResponse>)))]
async fn list_users(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
    ApiQuery(search): ApiQuery<UserQuery>,
    paging: Paging,
) -> ApiResult<List<UserResponse>> {
    let text = search.q.unwrap_or_default();
    let users =
        administration::list_users(&app.services, &admin, &text, search.state, paging.page())
            .await?;
    Ok(paging.list(users, |user| user.id, |user| show_user(&app, user)))
}

/// Add a user, and mail them a link that sets the password (admins)
#[utoipa::path(post, path = "/users", tag = "users", request_body = EmailAddress, responses((status = CREATED, body = UserResponse)))]
async fn invite_user(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
    body: Body,
) -> Created<UserResponse> {
    let EmailAddress { email } = body.json()?;
    let user = administration::invite(&app.services, &admin, &email).await?;
    Ok((StatusCode::CREATED, Json(show_user(&app, user))))
}

/// Mail a new invitation to a user who has no password yet (admins)
#[utoipa::path(post, path = "/users/{id}/invitation", tag = "users", params(("id" = String, Path)), responses((status = ACCEPTED)))]
async fn invite_user_again(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
    PathId(id): PathId,
) -> StatusResult {
    administration::invite_again(&app.services, &admin, id).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Approve, disable, enable, promote or demote a user, or set their groups (admins)
#[utoipa::path(patch, path = "/users/{id}", tag = "users", params(("id" = String, Path)), request_body = UserChange, responses((status = OK, body = UserResponse)))]
async fn change_user(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
    PathId(id): PathId,
    body: Body,
) -> ApiResult<UserResponse> {
    let user = administration::change_user(&app.services, &admin, id, body.json()?).await?;
    Ok(Json(show_user(&app, user)))
}

/// Delete a user, with all that is theirs (admins)
#[utoipa::path(delete, path = "/users/{id}", tag = "users", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_user(
    State(app): AppState,
    AdminCaller(admin): AdminCaller,
    PathId(id): PathId,
) -> StatusResult {
    administration::delete_user(&app.services, &admin, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
