//! The page of an owner's channels.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::channel_form::ChannelForm;
use super::labels::Labelled;
use crate::delivery::channel::{
    ChannelKindExt, HTTP_FORMS, Transport, creatable_kinds, display_address,
};
use crate::services::channels::{
    self, Channel, ChannelChange, ChannelState, NewChannel, TestOutcome,
};
use crate::services::rules_file;
use crate::services::teams::{self, Team};
use crate::services::{Page, ServiceError};
use crate::web::pages::response::sentence;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

type FormPairs = Vec<(String, String)>;

/// The result of the last action, which the page shows beside the channels.
#[derive(Default)]
struct ActionResult {
    form: ChannelForm,
    /// The channel that the form edits, if it adds none.
    edited: Option<Channel>,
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
    action: ActionResult,
}

impl ChannelsPage {
    fn address(&self, channel: &Channel) -> String {
        display_address(channel.kind, &channel.address)
    }
}

async fn show(app: &App, mut viewer: Viewer, action: ActionResult) -> PageResult {
    let channels = channels::list(&app.services, &viewer.user, Page::ALL).await?;
    let teams = teams::list(&app.services, &viewer.user).await?;
    let ids = Vec::from_iter(channels.iter().map(|channel| channel.id));
    viewer.context.managing_files = rules_file::managing_files(&app.services, &ids).await?;
    render(&ChannelsPage {
        teams,
        context: viewer.context,
        own_address: viewer.user.email,
        channels,
        action,
    })
}

pub(super) async fn page(
    State(app): AppState,
    viewer: Viewer,
    Query(mut query): Query<FormPairs>,
) -> PageResult {
    query.retain(|(name, _)| name == "kind" || name == "service");
    let action = ActionResult {
        form: ChannelForm::default()
            .read(query)
            .map_err(Problem::invalid)?,
        ..ActionResult::default()
    };
    show(&app, viewer, action).await
}

pub(super) async fn add(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let form = ChannelForm::default()
        .read(pairs)
        .map_err(Problem::invalid)?;
    let added = async {
        let service = form.service.filter(|_| form.name.trim().is_empty());
        let new = NewChannel {
            team: app.read_team(Some(&form.team)),
            kind: form.kind,
            name: service
                .map_or(form.name.as_str(), |service| service.label)
                .to_owned(),
            options: form.options().map_err(ServiceError::Invalid)?,
        };
        channels::add(&app.services, &viewer.user, new).await
    };
    match added.await {
        Ok(channel) if channel.kind.info().secret.is_signing() => {
            show_secret(&app, viewer, channel).await
        }
        Ok(channel) => redirect_with_state(
            &channel,
            "Added the channel. Choose it in the subscriptions that should tell it.",
        ),
        Err(error) => show_error(&app, viewer, form, None, error).await,
    }
}

pub(super) async fn edit_page(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
) -> PageResult {
    let channel = channels::get(&app.services, &viewer.user, id).await?;
    let action = ActionResult {
        form: ChannelForm::of(&channel),
        edited: Some(channel),
        ..ActionResult::default()
    };
    show(&app, viewer, action).await
}

pub(super) async fn edit(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let channel = channels::get(&app.services, &viewer.user, id).await?;
    let form = ChannelForm::of(&channel)
        .read(pairs)
        .map_err(Problem::invalid)?;
    let changed = async {
        let change = ChannelChange {
            options: form.options().map_err(ServiceError::Invalid)?,
            ..ChannelChange::default()
        };
        channels::change(&app.services, &viewer.user, id, change).await
    };
    match changed.await {
        Ok(channel) => redirect_with_state(&channel, "Saved the channel."),
        Err(error) => show_error(&app, viewer, form, Some(channel), error).await,
    }
}

async fn show_error(
    app: &App,
    viewer: Viewer,
    form: ChannelForm,
    edited: Option<Channel>,
    error: ServiceError,
) -> PageResult {
    if let ServiceError::Database(_) = error {
        return Err(error.into());
    }
    let Problem { status, detail, .. } = error.into();
    let action = ActionResult {
        form,
        edited,
        error: Some(sentence(&detail)),
        ..ActionResult::default()
    };
    Ok((status, show(app, viewer, action).await?).into_response())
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
        ..ChannelChange::default()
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
    ChannelChange {
        enabled: Some(enabled),
        ..ChannelChange::default()
    }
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
