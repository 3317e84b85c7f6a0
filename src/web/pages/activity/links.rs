//! The pages behind the links in mails, which need no sign-in. As mail scanners open every link,
//! a GET only asks.

use askama::Template;
use axum::Form;
use axum::extract::State;
use serde::Deserialize;

use super::acknowledge::{EXPIRIES, expiry};
use super::request::Segments;
use super::wording::Labelled;

use crate::engine::Phase;
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::incidents::ListedIncident;
use crate::services::signed_links::{self, AcknowledgeLink, BROKEN_LINK};

use crate::web::pages::{Rendered, Shell, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

/// The channel, the incident and the signature.
type AcknowledgePath = (String, String, String);

async fn verified_link(
    app: &App,
    (channel, incident, signature): &AcknowledgePath,
) -> Result<AcknowledgeLink, Problem> {
    let channel = app.read_id(channel, BROKEN_LINK)?;
    let incident = app.read_id(incident, BROKEN_LINK)?;
    Ok(AcknowledgeLink::verify(&app.services, channel, incident, signature).await?)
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
    link: Segments<AcknowledgePath>,
) -> Rendered {
    let link = verified_link(&app, &link?.0).await?;
    let listed = link.incident(&app.services).await?;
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
    link: Segments<AcknowledgePath>,
    Form(terms): Form<Terms>,
) -> Rendered {
    let link = verified_link(&app, &link?.0).await?;
    match link
        .acknowledge(&app.services, &terms.comment, expiry(&terms.lasts)?)
        .await?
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
    let (channel, signature) = link?.0;
    let channel = app.read_id(&channel, BROKEN_LINK)?;
    let channel = signed_links::channel_to_unsubscribe(&app.services, channel, &signature).await?;
    render(&UnsubscribePage { shell, channel })
}

/// Also the one-click POST of RFC 8058, which forbids a redirect. Its body says nothing new.
pub(super) async fn unsubscribe(
    State(app): Shared,
    shell: Shell,
    link: Segments<(String, String)>,
) -> Rendered {
    let (channel, signature) = link?.0;
    let channel = app.read_id(&channel, BROKEN_LINK)?;
    let channel = signed_links::unsubscribe(&app.services, channel, &signature).await?;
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
    let channel = channels::to_verify(&app.services, &secret?).await?;
    render(&VerifyPage { shell, channel })
}

pub(super) async fn verify(State(app): Shared, shell: Shell, secret: Segments<String>) -> Rendered {
    let channel = channels::verify(&app.services, &secret?).await?;
    render(&VerifyPage { shell, channel })
}
