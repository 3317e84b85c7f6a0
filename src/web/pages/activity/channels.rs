//! The page of an owner's channels.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Deserialize;

use super::request::Parameters;
use super::wording::Labelled;
use crate::delivery::channel::{ChannelKindExt, Transport, creatable_kinds, display_address};
use crate::model::ChannelKind;
use crate::services::channels::{
    self, Channel, ChannelChange, ChannelState, NewChannel, TestOutcome,
};
use crate::services::teams::{self, Team};
use crate::services::{Page, ServiceError};
use crate::web::pages::{PageId, Rendered, Shell, Visitor, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

/// The form for a new channel.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    kind: Option<ChannelKind>,
    name: String,
    address: String,
    token: String,
    /// Empty for the user's own.
    team: String,
}

/// What the page shows beside the channels.
#[derive(Default)]
struct Extras {
    draft: Draft,
    refusal: Option<String>,
    /// A webhook whose secret has just been made.
    revealed: Option<Channel>,
    trial: Option<TestOutcome>,
}

#[derive(Template)]
#[template(path = "activity/channels.html")]
struct ChannelsPage {
    shell: Shell,
    own_address: String,
    channels: Vec<Channel>,
    teams: Vec<Team>,
    kind: ChannelKind,
    extras: Extras,
}

impl ChannelsPage {
    fn address(&self, channel: &Channel) -> String {
        display_address(channel.kind, &channel.address)
    }
}

async fn show(app: &App, visitor: Visitor, extras: Extras) -> Rendered {
    let channels = channels::list(&app.services, &visitor.user, Page::ALL).await?;
    let teams = teams::list(&app.services, &visitor.user).await?;
    render(&ChannelsPage {
        teams,
        shell: visitor.shell,
        own_address: visitor.user.email,
        channels,
        kind: extras.draft.kind.unwrap_or(ChannelKind::Email),
        extras,
    })
}

pub(super) async fn page(
    State(app): Shared,
    visitor: Visitor,
    asked: Parameters<Draft>,
) -> Rendered {
    let draft = Draft {
        kind: asked?.kind,
        ..Draft::default()
    };
    show(
        &app,
        visitor,
        Extras {
            draft,
            ..Extras::default()
        },
    )
    .await
}

pub(super) async fn add(
    State(app): Shared,
    visitor: Visitor,
    Form(draft): Form<Draft>,
) -> Rendered {
    let new = NewChannel {
        team: app.read_team(Some(&draft.team)),
        kind: draft.kind.unwrap_or(ChannelKind::Email),
        name: draft.name.clone(),
        address: draft.address.clone(),
        token: Some(draft.token.clone()).filter(|token| !token.trim().is_empty()),
    };
    match channels::add(&app.services, &visitor.user, new).await {
        Ok(channel) if channel.kind.info().secret.is_signing() => {
            reveal(&app, visitor, channel).await
        }
        Ok(channel) => done(
            &channel,
            "Added the channel. Choose it in the subscriptions that should tell it.",
        ),
        Err(error @ ServiceError::Database(_)) => Err(error.into()),
        Err(refusal) => {
            let Problem { status, detail, .. } = refusal.into();
            let extras = Extras {
                draft,
                refusal: Some(detail),
                ..Extras::default()
            };
            Ok((status, show(&app, visitor, extras).await?).into_response())
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Renaming {
    name: String,
}

pub(super) async fn rename(
    State(app): Shared,
    visitor: Visitor,
    PageId(id): PageId,
    Form(Renaming { name }): Form<Renaming>,
) -> Rendered {
    let change = ChannelChange {
        name: Some(name),
        enabled: None,
    };
    channels::change(&app.services, &visitor.user, id, change).await?;
    redirect("/channels", "Renamed the channel.")
}

pub(super) async fn enable(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let change = ChannelChange {
        name: None,
        enabled: Some(true),
    };
    let channel = channels::change(&app.services, &visitor.user, id, change).await?;
    done(
        &channel,
        "Enabled the channel. It hears of what has opened meanwhile and is still open.",
    )
}

pub(super) async fn disable(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let change = ChannelChange {
        name: None,
        enabled: Some(false),
    };
    channels::change(&app.services, &visitor.user, id, change).await?;
    redirect(
        "/channels",
        "Disabled the channel. It gets nothing until you enable it.",
    )
}

pub(super) async fn rotate(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let channel = channels::rotate_secret(&app.services, &visitor.user, id).await?;
    reveal(&app, visitor, channel).await
}

pub(super) async fn delete(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    channels::delete(&app.services, &visitor.user, id).await?;
    redirect("/channels", "Deleted the channel.")
}

pub(super) async fn test(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let trial = Some(channels::test(&app.services, &visitor.user, id).await?);
    show(
        &app,
        visitor,
        Extras {
            trial,
            ..Extras::default()
        },
    )
    .await
}

/// A redirect would have to carry the secret in a cookie.
async fn reveal(app: &App, visitor: Visitor, channel: Channel) -> Rendered {
    show(
        app,
        visitor,
        Extras {
            revealed: Some(channel),
            ..Extras::default()
        },
    )
    .await
}

fn done(channel: &Channel, if_active: &str) -> Rendered {
    let asked = format!(
        "A link is on its way to {}. It gets reports once that is followed.",
        channel.address
    );
    redirect(
        "/channels",
        if channel.state == ChannelState::Unverified {
            &asked
        } else {
            if_active
        },
    )
}
