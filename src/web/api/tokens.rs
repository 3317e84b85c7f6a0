//! Tokens for the API, for pushes and for metrics.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::model::Time;
use crate::services::tokens::{self, Purpose, Token};
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_tokens, add_token))
        .routes(routes!(revoke_token))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    /// `api`, the default; or, for admins, `push` or `metrics`.
    purpose: Option<Purpose>,
    /// For `push`, the name of the one source that it may push to.
    #[serde(default)]
    name: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Token)]
struct TokenResponse {
    id: String,
    purpose: Purpose,
    name: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    /// Shown only when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

fn show(app: &App, token: Token, secret: Option<String>) -> TokenResponse {
    TokenResponse {
        id: app.show_id(token.id),
        purpose: token.purpose,
        name: token.subject,
        created_at: token.created_at,
        token: secret,
    }
}

/// List your tokens, and for an admin also those for pushes and metrics
#[utoipa::path(get, path = "/tokens", tag = "tokens", params(PageQuery), responses((status = OK, body = List<TokenResponse>)))]
async fn list_tokens(
    State(app): AppState,
    Caller(user): Caller,
    paging: Paging,
) -> ApiResult<List<TokenResponse>> {
    let tokens = tokens::list(&app.services, &user).await?;
    let show = |token| show(&app, token, None);
    Ok(paging.list_from_all(tokens, |token| token.id, show))
}

/// Make a token
#[utoipa::path(post, path = "/tokens", tag = "tokens", request_body = NewToken, responses((status = CREATED, body = TokenResponse)))]
async fn add_token(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> Created<TokenResponse> {
    let NewToken { purpose, name } = body.json()?;
    let (token, secret) =
        tokens::add(&app.services, &user, purpose.unwrap_or(Purpose::Api), &name).await?;
    Ok((StatusCode::CREATED, Json(show(&app, token, Some(secret)))))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{id}", tag = "tokens", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    tokens::revoke(&app.services, &user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
