//! Channels.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::delivery::channel::{
    ChannelKindExt, ChannelOptions, HttpSettings, Transport, display_address,
};
use crate::model::{ChannelKind, Time};
use crate::services::channels::{self, Channel, ChannelChange, ChannelState, NewChannel};
use crate::services::users::User;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_channels, add_channel))
        .routes(routes!(get_channel, change_channel, delete_channel))
        .routes(routes!(rotate_secret))
        .routes(routes!(test_channel))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a channel")]
#[schema(as = NewChannel)]
struct NewChannelRequest {
    kind: ChannelKind,
    #[serde(default)]
    name: String,
    #[serde(flatten)]
    options: ChannelOptions,
    /// The team that owns it; you if null.
    team: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ChannelChange)]
struct ChannelChangeRequest {
    name: Option<String>,
    enabled: Option<bool>,
    #[serde(flatten)]
    options: ChannelOptions,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Channel)]
struct ChannelResponse {
    id: String,
    team: Option<String>,
    kind: ChannelKind,
    name: String,
    /// With whatever is a credential cut out.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    /// For `http`.
    #[serde(flatten)]
    http: Option<HttpSettings>,
    /// How one of its templates has failed on an event since it was last edited.
    #[serde(skip_serializing_if = "Option::is_none")]
    template_problem: Option<String>,
    state: ChannelState,
    /// Why it is disabled, or what its last attempt failed of.
    problem: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    failing_since: Option<Time>,
    /// A webhook's signing secret, shown only when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

fn show(app: &App, user: &User, channel: Channel) -> ChannelResponse {
    let address = Some(display_address(channel.kind, &channel.address));
    let (address, url) = if channel.kind.info().transport == Transport::Mail {
        (address, None)
    } else {
        (None, address)
    };
    ChannelResponse {
        id: app.show_id(channel.id),
        team: app.show_team(user, channel.owner),
        kind: channel.kind,
        name: channel.name,
        url,
        address,
        http: HttpSettings::read(&channel.settings),
        template_problem: channel.template_problem,
        state: channel.state,
        problem: channel.problem,
        failing_since: channel.failing_since,
        secret: None,
    }
}

fn show_with_secret(app: &App, user: &User, channel: Channel) -> ChannelResponse {
    let secret = channel
        .secret
        .clone()
        .filter(|_| channel.kind.info().secret.is_signing());
    ChannelResponse {
        secret,
        ..show(app, user, channel)
    }
}

/// List your channels
#[utoipa::path(get, path = "/channels", tag = "channels", params(PageQuery), responses((status = OK, body = List<ChannelResponse>)))]
async fn list_channels(
    State(app): AppState,
    Caller(user): Caller,
    paging: Paging,
) -> ApiResult<List<ChannelResponse>> {
    let channels = channels::list(&app.services, &user, paging.page()).await?;
    Ok(paging.list(
        channels,
        |channel| channel.id,
        |channel| show(&app, &user, channel),
    ))
}

/// Add a channel
#[utoipa::path(post, path = "/channels", tag = "channels", request_body = NewChannelRequest, responses((status = CREATED, body = ChannelResponse)))]
async fn add_channel(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> Created<ChannelResponse> {
    let request: NewChannelRequest = body.json()?;
    let new = NewChannel {
        team: app.read_team(request.team.as_deref()),
        kind: request.kind,
        name: request.name,
        options: request.options,
    };
    let channel = channels::add(&app.services, &user, new).await?;
    let response = show_with_secret(&app, &user, channel);
    Ok((StatusCode::CREATED, Json(response)))
}

/// Read a channel
#[utoipa::path(get, path = "/channels/{id}", tag = "channels", params(("id" = String, Path)), responses((status = OK, body = ChannelResponse)))]
async fn get_channel(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<ChannelResponse> {
    let channel = channels::get(&app.services, &user, id).await?;
    Ok(Json(show(&app, &user, channel)))
}

/// Edit, disable or enable a channel
///
/// A key that is left out stays. A new email address must be confirmed, and a URL on another host
/// needs its secret again. A channel that is enabled again hears of the incidents that opened meanwhile and are still open.
#[utoipa::path(patch, path = "/channels/{id}", tag = "channels", params(("id" = String, Path)), request_body = ChannelChangeRequest, responses((status = OK, body = ChannelResponse)))]
async fn change_channel(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> ApiResult<ChannelResponse> {
    let ChannelChangeRequest {
        name,
        enabled,
        options,
    } = body.json()?;
    let channel = channels::change(
        &app.services,
        &user,
        id,
        ChannelChange {
            name,
            enabled,
            options,
        },
    )
    .await?;
    Ok(Json(show(&app, &user, channel)))
}

#[derive(Serialize, ToSchema)]
struct DeletionWarnings {
    warnings: Vec<String>,
}

/// Delete a channel
///
/// If that leaves a subscription with no active channel, the answer is 200 with `warnings`, which
/// are also mailed to the owner.
#[utoipa::path(delete, path = "/channels/{id}", tag = "channels", params(("id" = String, Path)), responses((status = NO_CONTENT), (status = OK, body = DeletionWarnings)))]
async fn delete_channel(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<Response, Problem> {
    let warnings = channels::delete(&app.services, &user, id).await?;
    Ok(match warnings.is_empty() {
        true => StatusCode::NO_CONTENT.into_response(),
        false => Json(DeletionWarnings { warnings }).into_response(),
    })
}

/// Give a webhook a new signing secret
///
/// For 24 hours, reports are signed with the old one too.
#[utoipa::path(post, path = "/channels/{id}/rotate-secret", tag = "channels", params(("id" = String, Path)), responses((status = OK, body = ChannelResponse)))]
async fn rotate_secret(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<ChannelResponse> {
    let channel = channels::rotate_secret(&app.services, &user, id).await?;
    Ok(Json(show_with_secret(&app, &user, channel)))
}

#[derive(Serialize, ToSchema)]
struct TestResult {
    delivered: bool,
    /// The receiver's answer, or the error.
    detail: String,
}

/// Send a sample report to an active channel
///
/// It goes at once, is not retried, and is no part of history.
#[utoipa::path(post, path = "/channels/{id}/test", tag = "channels", params(("id" = String, Path)), responses((status = OK, body = TestResult)))]
async fn test_channel(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<TestResult> {
    let outcome = channels::test(&app.services, &user, id).await?;
    Ok(Json(TestResult {
        delivered: outcome.delivered,
        detail: outcome.detail,
    }))
}
