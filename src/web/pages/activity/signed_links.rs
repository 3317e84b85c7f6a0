//! The pages behind the links in mails, which need no sign-in. Mail scanners open every link, so a
//! GET only shows a confirmation form.

use askama::Template;
use axum::Form;
use axum::extract::State;
use serde::Deserialize;

use super::acknowledge::{EXPIRIES, expiry};
use super::labels::Labelled;
use crate::engine::Phase;
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::incidents::ListedIncident;
use crate::services::signed_links::{self, AcknowledgeLink, BROKEN_LINK};
use crate::web::pages::{PageContext, PageResult, PathResult, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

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
#[template(path = "activity/signed_links/acknowledge.html")]
struct AcknowledgePage {
    context: PageContext,
    listed: ListedIncident,
    team: Option<String>,
}

pub(super) async fn acknowledge_page(
    State(app): AppState,
    context: PageContext,
    link: PathResult<AcknowledgePath>,
) -> PageResult {
    let link = verified_link(&app, &link?.0).await?;
    let listed = link.incident(&app.services).await?;
    let team = link.team_name(&app.services).await?;
    render(&AcknowledgePage {
        context,
        listed,
        team,
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AcknowledgeForm {
    comment: String,
    lasts: String,
}

pub(super) async fn acknowledge(
    State(app): AppState,
    context: PageContext,
    link: PathResult<AcknowledgePath>,
    Form(form): Form<AcknowledgeForm>,
) -> PageResult {
    let link = verified_link(&app, &link?.0).await?;
    match link
        .acknowledge(&app.services, &form.comment, expiry(&form.lasts)?)
        .await?
    {
        true => redirect(&context.path, "Acknowledged. Its reminders have stopped."),
        false => redirect(&context.path, "It has ended meanwhile."),
    }
}

#[derive(Template)]
#[template(path = "activity/signed_links/unsubscribe.html")]
struct UnsubscribePage {
    context: PageContext,
    team: Option<String>,
    channel: Channel,
}

pub(super) async fn unsubscribe_page(
    State(app): AppState,
    context: PageContext,
    link: PathResult<(String, String)>,
) -> PageResult {
    let (channel, signature) = link?.0;
    let channel = app.read_id(&channel, BROKEN_LINK)?;
    let channel = signed_links::channel_to_unsubscribe(&app.services, channel, &signature).await?;
    let team = signed_links::team_name(&app.services, &channel).await?;
    render(&UnsubscribePage {
        context,
        team,
        channel,
    })
}

/// Also handles the one-click POST of RFC 8058, which forbids a redirect. The body is ignored.
pub(super) async fn unsubscribe(
    State(app): AppState,
    context: PageContext,
    link: PathResult<(String, String)>,
) -> PageResult {
    let (channel, signature) = link?.0;
    let channel = app.read_id(&channel, BROKEN_LINK)?;
    let channel = signed_links::unsubscribe(&app.services, channel, &signature).await?;
    let team = signed_links::team_name(&app.services, &channel).await?;
    render(&UnsubscribePage {
        context,
        team,
        channel,
    })
}

#[derive(Template)]
#[template(path = "activity/signed_links/verify.html")]
struct VerifyPage {
    context: PageContext,
    channel: Channel,
}

pub(super) async fn verify_page(
    State(app): AppState,
    context: PageContext,
    secret: PathResult<String>,
) -> PageResult {
    let channel = channels::to_verify(&app.services, &secret?).await?;
    render(&VerifyPage { context, channel })
}

pub(super) async fn verify(
    State(app): AppState,
    context: PageContext,
    secret: PathResult<String>,
) -> PageResult {
    let channel = channels::verify(&app.services, &secret?).await?;
    render(&VerifyPage { context, channel })
}
