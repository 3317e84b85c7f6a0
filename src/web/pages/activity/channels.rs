//! The page of an owner's channels.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::labels::Labelled;
use crate::delivery::channel::{ChannelKindExt, Transport, creatable_kinds, display_address};
use crate::model::ChannelKind;
use crate::services::channels::{
    self, Channel, ChannelChange, ChannelState, NewChannel, TestOutcome,
};
use crate::services::teams::{self, Team};
use crate::services::{Page, ServiceError};
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

/// The form for a new channel.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ChannelForm {
    kind: Option<ChannelKind>,
    name: String,
    address: String,
    token: String,
    /// Empty for a personal channel.
    team: String,
}

/// The result of the last action, which the page shows beside the channels.
#[derive(Default)]
struct ActionResult {
    form: ChannelForm,
    error: Option<String>,
    /// A webhook whose secret was just generated.
    with_new_secret: Option<Channel>,
    test: Option<TestOutcome>,
    /// About the subscriptions that depended on a deleted channel.
    warnings: Vec<String>,
}

#[derive(Template)]
#[template(path = "activity/channels.html")]
struct ChannelsPage {
    context: PageContext,
    own_address: String,
    channels: Vec<Channel>,
    teams: Vec<Team>,
    kind: ChannelKind,
    action: ActionResult,
}

impl ChannelsPage {
    fn address(&self, channel: &Channel) -> String {
        display_address(channel.kind, &channel.address)
    }
}

async fn show(app: &App, viewer: Viewer, action: ActionResult) -> PageResult {
    let channels = channels::list(&app.services, &viewer.user, Page::ALL).await?;
    let teams = teams::list(&app.services, &viewer.user).await?;
    render(&ChannelsPage {
        teams,
        context: viewer.context,
        own_address: viewer.user.email,
        channels,
        kind: action.form.kind.unwrap_or(ChannelKind::Email),
        action,
    })
}

pub(super) async fn page(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<ChannelForm>,
) -> PageResult {
    let mut action = ActionResult::default();
    action.form.kind = query.kind;
    show(&app, viewer, action).await
}

pub(super) async fn add(
    State(app): AppState,
    viewer: Viewer,
    Form(form): Form<ChannelForm>,
) -> PageResult {
    let new = NewChannel {
        team: app.read_team(Some(&form.team)),
        kind: form.kind.unwrap_or(ChannelKind::Email),
        name: form.name.clone(),
        address: form.address.clone(),
        token: Some(form.token.clone()).filter(|token| !token.trim().is_empty()),
    };
    match channels::add(&app.services, &viewer.user, new).await {
        Ok(channel) if channel.kind.info().secret.is_signing() => {
            show_secret(&app, viewer, channel).await
        }
        Ok(channel) => redirect_with_state(
            &channel,
            "Added the channel. Choose it in the subscriptions that should tell it.",
        ),
        Err(error @ ServiceError::Database(_)) => Err(error.into()),
        Err(error) => {
            let Problem { status, detail, .. } = error.into();
            let action = ActionResult {
                form,
                error: Some(detail),
                ..ActionResult::default()
            };
            Ok((status, show(&app, viewer, action).await?).into_response())
        }
    }
}

#[derive(Deserialize)]
pub(super) struct RenameForm {
    name: String,
}

pub(super) async fn rename(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Form(RenameForm { name }): Form<RenameForm>,
) -> PageResult {
    let change = ChannelChange {
        name: Some(name),
        enabled: None,
    };
    channels::change(&app.services, &viewer.user, id, change).await?;
    redirect("/channels", "Renamed the channel.")
}

pub(super) async fn enable(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let channel = channels::change(&app.services, &viewer.user, id, enabling(true)).await?;
    let flash = "Enabled the channel. It hears of what has opened meanwhile and is still open.";
    redirect_with_state(&channel, flash)
}

pub(super) async fn disable(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
) -> PageResult {
    channels::change(&app.services, &viewer.user, id, enabling(false)).await?;
    let flash = "Disabled the channel. It gets nothing until you enable it.";
    redirect("/channels", flash)
}

fn enabling(enabled: bool) -> ChannelChange {
    let (name, enabled) = (None, Some(enabled));
    ChannelChange { name, enabled }
}

pub(super) async fn rotate(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let channel = channels::rotate_secret(&app.services, &viewer.user, id).await?;
    show_secret(&app, viewer, channel).await
}

pub(super) async fn delete(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let warnings = channels::delete(&app.services, &viewer.user, id).await?;
    if warnings.is_empty() {
        return redirect("/channels", "Deleted the channel.");
    }
    let action = ActionResult {
        warnings,
        ..ActionResult::default()
    };
    show(&app, viewer, action).await
}

pub(super) async fn test(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let test = Some(channels::test(&app.services, &viewer.user, id).await?);
    let action = ActionResult {
        test,
        ..ActionResult::default()
    };
    show(&app, viewer, action).await
}

/// Shows a new secret without a redirect, which would have to carry the secret in a cookie.
async fn show_secret(app: &App, viewer: Viewer, channel: Channel) -> PageResult {
    let action = ActionResult {
        with_new_secret: Some(channel),
        ..ActionResult::default()
    };
    show(app, viewer, action).await
}

fn redirect_with_state(channel: &Channel, if_active: &str) -> PageResult {
    if channel.state != ChannelState::Unverified {
        return redirect("/channels", if_active);
    }
    let to = &channel.address;
    let flash = format!("A link is on its way to {to}. It gets reports once that is followed.");
    redirect("/channels", &flash)
}
