//! Channels.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, PathId};
use super::{Answer, Created, Routes};
use crate::delivery::channel::{ChannelKindExt, Transport, display_address};
use crate::model::{ChannelKind, Time};
use crate::services::channels::{self, Channel, ChannelChange, ChannelState, NewChannel};
use crate::services::users::User;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_channels, add_channel))
        .routes(routes!(get_channel, change_channel, delete_channel))
        .routes(routes!(rotate_secret))
        .routes(routes!(test_channel))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a channel")]
#[schema(as = NewChannel)]
struct Addition {
    kind: ChannelKind,
    #[serde(default)]
    name: String,
    /// For every kind but email.
    url: Option<String>,
    /// For email. It gets reports once its holder has followed the link that is sent to it.
    address: Option<String>,
    /// ntfy's access token, if the topic needs one.
    token: Option<String>,
    /// The team that owns it; you if null.
    team: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ChannelChange)]
struct Change {
    name: Option<String>,
    enabled: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Channel)]
struct Shown {
    id: String,
    team: Option<String>,
    kind: ChannelKind,
    name: String,
    /// With whatever is a credential cut out.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    state: ChannelState,
    /// Why it is disabled, or what its last attempt failed of.
    problem: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    failing_since: Option<Time>,
    /// A webhook's signing secret, shown only when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

fn show(app: &App, user: &User, channel: Channel) -> Shown {
    let address = Some(display_address(channel.kind, &channel.address));
    let (address, url) = if channel.kind.info().transport == Transport::Mail {
        (address, None)
    } else {
        (None, address)
    };
    Shown {
        id: app.show_id(channel.id),
        team: app.show_team(user, channel.owner),
        kind: channel.kind,
        name: channel.name,
        url,
        address,
        state: channel.state,
        problem: channel.problem,
        failing_since: channel.failing_since,
        secret: None,
    }
}

fn show_with_secret(app: &App, user: &User, channel: Channel) -> Shown {
    let secret = channel
        .secret
        .clone()
        .filter(|_| channel.kind.info().secret.is_signing());
    Shown {
        secret,
        ..show(app, user, channel)
    }
}

/// List your channels
#[utoipa::path(get, path = "/channels", tag = "channels", params(PageParameters), responses((status = OK, body = List<Shown>)))]
async fn list_channels(
    State(app): Shared,
    Caller(user): Caller,
    paging: Paging,
) -> Answer<List<Shown>> {
    let channels = channels::list(&app.services, &user, paging.page()).await?;
    Ok(Json(paging.list(
        &app,
        channels,
        |channel| channel.id,
        |channel| show(&app, &user, channel),
    )))
}

/// Add a channel
#[utoipa::path(post, path = "/channels", tag = "channels", request_body = Addition, responses((status = CREATED, body = Shown)))]
async fn add_channel(State(app): Shared, Caller(user): Caller, body: Body) -> Created<Shown> {
    let Addition {
        kind,
        name,
        url,
        address,
        token,
        team,
    } = body.json()?;
    let team = app.read_team(team.as_deref());
    let (address, key, other) = match kind.info().transport {
        Transport::Mail => (address, "address", url.map(|_| "url")),
        _ => (url, "url", address.map(|_| "address")),
    };
    if let Some(other) = other {
        return Err(Problem::invalid(format!(
            "{other}: a channel of kind {kind} takes {key} instead"
        )));
    }
    let address = address
        .ok_or_else(|| Problem::invalid(format!("{key}: a channel of kind {kind} needs one")))?;
    let channel = channels::add(
        &app.services,
        &user,
        NewChannel {
            team,
            kind,
            name,
            address,
            token,
        },
    )
    .await?;
    Ok((
        StatusCode::CREATED,
        Json(show_with_secret(&app, &user, channel)),
    ))
}

/// Read a channel
#[utoipa::path(get, path = "/channels/{id}", tag = "channels", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn get_channel(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<Shown> {
    Ok(Json(show(
        &app,
        &user,
        channels::get(&app.services, &user, id).await?,
    )))
}

/// Rename, disable or enable a channel
///
/// A channel that is enabled again hears of the incidents that opened meanwhile and are still open.
#[utoipa::path(patch, path = "/channels/{id}", tag = "channels", params(("id" = String, Path)), request_body = Change, responses((status = OK, body = Shown)))]
async fn change_channel(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> Answer<Shown> {
    let Change { name, enabled } = body.json()?;
    Ok(Json(show(
        &app,
        &user,
        channels::change(&app.services, &user, id, ChannelChange { name, enabled }).await?,
    )))
}

/// Delete a channel
#[utoipa::path(delete, path = "/channels/{id}", tag = "channels", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_channel(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    channels::delete(&app.services, &user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give a webhook a new signing secret
///
/// For 24 hours, reports are signed with the old one too.
#[utoipa::path(post, path = "/channels/{id}/rotate-secret", tag = "channels", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn rotate_secret(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<Shown> {
    Ok(Json(show_with_secret(
        &app,
        &user,
        channels::rotate_secret(&app.services, &user, id).await?,
    )))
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
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<TestResult> {
    let trial = channels::test(&app.services, &user, id).await?;
    Ok(Json(TestResult {
        delivered: trial.delivered,
        detail: trial.detail,
    }))
}
