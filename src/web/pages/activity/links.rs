//! The pages behind the links in mails, which need no sign-in. As mail scanners open every link,
//! a GET only asks.

use askama::Template;
use axum::Form;
use axum::extract::State;
use serde::Deserialize;

use super::Segments;
use super::acknowledge::{EXPIRIES, expiry};
use super::wording::Labelled;
use crate::delivery::Action;
use crate::engine::Phase;
use crate::model::{ChannelKind, Id};
use crate::store::{Channel, ChannelState, ListedIncident};
use crate::web::pages::{Rendered, Shell, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

/// The channel, the incident and the signature.
type AcknowledgeLink = (String, String, String);

const BROKEN_LINK: &str = "link; perhaps it was cut short";

/// The channel to which a link with this signature was sent.
async fn addressee(app: &App, action: Action, signature: &str) -> Result<Channel, Problem> {
    let (Action::Acknowledge { channel, .. } | Action::Unsubscribe { channel }) = action;
    let unknown = || Problem::not_found(BROKEN_LINK);
    if !app
        .services
        .links
        .verify(action, app.store.id_prefix(), signature)
    {
        return Err(unknown());
    }
    app.store
        .read()
        .await?
        .channel(channel)
        .await?
        .ok_or_else(unknown)
}

async fn unsubscriber(
    app: &App,
    (channel, signature): &(String, String),
) -> Result<Channel, Problem> {
    let channel = app.read_id(channel, BROKEN_LINK)?;
    addressee(app, Action::Unsubscribe { channel }, signature).await
}

/// Also gives the incident. Deleting a channel is how an owner takes back the links that it got.
async fn acknowledger(
    app: &App,
    (channel, incident, signature): &AcknowledgeLink,
) -> Result<(Channel, Id), Problem> {
    let channel = app.read_id(channel, BROKEN_LINK)?;
    let incident = app.read_id(incident, BROKEN_LINK)?;
    let channel = addressee(app, Action::Acknowledge { channel, incident }, signature).await?;
    match channel.state {
        ChannelState::Deleted => Err(Problem::not_found(
            "link any more, as its channel is deleted",
        )),
        _ => Ok((channel, incident)),
    }
}

#[derive(Template)]
#[template(path = "activity/links/acknowledge.html")]
struct AcknowledgePage {
    shell: Shell,
    listed: ListedIncident,
}

pub(super) async fn ask_to_acknowledge(
    State(app): Shared,
    shell: Shell,
    link: Segments<AcknowledgeLink>,
) -> Rendered {
    let (channel, incident) = acknowledger(&app, &link?.0).await?;
    let listed = app
        .store
        .read()
        .await?
        .incident(&[channel.owner], incident)
        .await?;
    let listed = listed.ok_or_else(|| Problem::not_found("incident any more"))?;
    render(&AcknowledgePage { shell, listed })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Terms {
    comment: String,
    lasts: String,
}

pub(super) async fn acknowledge(
    State(app): Shared,
    shell: Shell,
    link: Segments<AcknowledgeLink>,
    Form(terms): Form<Terms>,
) -> Rendered {
    let (channel, incident) = acknowledger(&app, &link?.0).await?;
    let by = match channel.kind {
        ChannelKind::Email => channel.address,
        _ => format!("a reader of {}", channel.name),
    };
    let until = expiry(&terms.lasts)?;
    let done = app
        .services
        .acknowledge(channel.owner, &[incident], &by, &terms.comment, until)
        .await?;
    match done
        .iter()
        .all(|listed| listed.incident.state.phase == Phase::Open)
    {
        true => redirect(&shell.path, "Acknowledged. Its reminders have stopped."),
        false => redirect(&shell.path, "It has ended meanwhile."),
    }
}

#[derive(Template)]
#[template(path = "activity/links/unsubscribe.html")]
struct UnsubscribePage {
    shell: Shell,
    channel: Channel,
}

pub(super) async fn ask_to_unsubscribe(
    State(app): Shared,
    shell: Shell,
    link: Segments<(String, String)>,
) -> Rendered {
    let channel = unsubscriber(&app, &link?.0).await?;
    render(&UnsubscribePage { shell, channel })
}

/// Also the one-click POST of RFC 8058, which forbids a redirect. Its body says nothing new.
pub(super) async fn unsubscribe(
    State(app): Shared,
    shell: Shell,
    link: Segments<(String, String)>,
) -> Rendered {
    let channel = unsubscriber(&app, &link?.0).await?;
    let channel = app.services.unsubscribe(channel.id).await?;
    render(&UnsubscribePage { shell, channel })
}

#[derive(Template)]
#[template(path = "activity/links/verify.html")]
struct VerifyPage {
    shell: Shell,
    channel: Channel,
}

pub(super) async fn ask_to_verify(
    State(app): Shared,
    shell: Shell,
    secret: Segments<String>,
) -> Rendered {
    let channel = app.services.channel_to_verify(&secret?).await?;
    render(&VerifyPage { shell, channel })
}

pub(super) async fn verify(State(app): Shared, shell: Shell, secret: Segments<String>) -> Rendered {
    let channel = app.services.verify_channel(&secret?).await?;
    render(&VerifyPage { shell, channel })
}
