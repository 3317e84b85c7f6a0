//! A user's teams.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::Deserialize;

use super::error_text::sentence;
use super::frequency::FrequencyForm;
use super::{
    PageContext, PageId, PageResult, Routes, Viewer, inline_error, redirect, refused, render,
};
use crate::model::Id;
use crate::services::profile::ProfileChange;
use crate::services::teams::{self, TeamDetails};
use crate::services::{self, ServiceError};
use crate::web::{App, AppState};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/teams", get(page).post(add))
        .route("/teams/{id}", post(change))
        .route("/teams/{id}/delete", post(delete))
        .route("/teams/{id}/members", post(add_member))
        .route("/teams/{id}/members/{member}/remove", post(remove_member))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TeamForm {
    name: String,
    email: String,
    gather: String,
    #[serde(flatten)]
    frequency: FrequencyForm,
    time_zone: String,
}

#[derive(Template)]
#[template(path = "teams.html")]
struct TeamsPage {
    context: PageContext,
    me: Id,
    teams: Vec<TeamDetails>,
    error: Option<String>,
}

async fn show(app: &App, mut viewer: Viewer, error: Option<String>) -> PageResult {
    viewer.context.path = "/teams".to_owned();
    let mut teams = Vec::new();
    for team in teams::list(&app.services, &viewer.user).await? {
        teams.push(teams::get(&app.services, &viewer.user, team.id).await?);
    }
    render(&TeamsPage {
        context: viewer.context,
        me: viewer.user.id,
        teams,
        error,
    })
}

async fn finish_action(
    app: &App,
    viewer: Viewer,
    outcome: services::Result<()>,
    done: &str,
) -> PageResult {
    if let Err(ServiceError::Outdated(cause)) = &outcome {
        let page = show(app, viewer, Some(sentence(cause))).await?;
        return Ok((StatusCode::PRECONDITION_FAILED, page).into_response());
    }
    match inline_error(outcome)? {
        Ok(()) => redirect("/teams", done),
        Err(error) => refused(show(app, viewer, Some(error)).await),
    }
}

async fn page(State(app): AppState, viewer: Viewer) -> PageResult {
    show(&app, viewer, None).await
}

async fn add(State(app): AppState, viewer: Viewer, Form(form): Form<TeamForm>) -> PageResult {
    let outcome = teams::add(&app.services, &viewer.user, &form.name)
        .await
        .map(drop);
    let done = "The team is created. Add its members, and then choose it in a subscription.";
    finish_action(&app, viewer, outcome, done).await
}

async fn change(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Form(form): Form<TeamForm>,
) -> PageResult {
    let outcome = async {
        teams::get(&app.services, &viewer.user, id).await?;
        let invalid = |key| move |cause| ServiceError::Invalid(format!("{key}: {cause}"));
        let change = ProfileChange {
            gather: Some(form.gather.parse().map_err(invalid("gather"))?),
            frequency: Some(form.frequency.parse().map_err(invalid("frequency"))?),
            time_zone: Some(form.time_zone),
        };
        teams::change(&app.services, &viewer.user, id, Some(&form.name), change)
            .await
            .map(drop)
    };
    let outcome = outcome.await;
    finish_action(&app, viewer, outcome, "Saved.").await
}

async fn delete(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let outcome = teams::delete(&app.services, &viewer.user, id).await;
    finish_action(&app, viewer, outcome, "The team is deleted.").await
}

async fn add_member(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Form(form): Form<TeamForm>,
) -> PageResult {
    let outcome = teams::add_member(&app.services, &viewer.user, id, &form.email).await;
    let done =
        "Added. From now on they get the mail that the team’s subscriptions send to members.";
    finish_action(&app, viewer, outcome, done).await
}

async fn remove_member(
    State(app): AppState,
    viewer: Viewer,
    Path((id, member)): Path<(String, String)>,
) -> PageResult {
    let (id, member) = (app.read_id(&id, "team")?, app.read_id(&member, "member")?);
    let outcome = teams::remove_member(&app.services, &viewer.user, id, member).await;
    finish_action(&app, viewer, outcome, "Done. Their address is no longer a channel of the team, so check whom its subscriptions tell.").await
}
