//! A user's teams.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use serde::Deserialize;

use super::{PageId, Rendered, Routes, Shell, Visitor, redirect, refusable, render};
use crate::model::Id;
use crate::services::profile::ProfileChange;
use crate::services::teams::{self, TeamDetails};
use crate::services::{self, ServiceError};

use crate::web::{App, Shared};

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
struct Draft {
    name: String,
    email: String,
    gather: String,
    frequency: String,
    time_zone: String,
}

#[derive(Template)]
#[template(path = "teams.html")]
struct TeamsPage {
    shell: Shell,
    me: Id,
    teams: Vec<TeamDetails>,
    refusal: Option<String>,
}

async fn show(app: &App, mut visitor: Visitor, refusal: Option<String>) -> Rendered {
    visitor.shell.path = "/teams".to_owned();
    let mut teams = Vec::new();
    for team in teams::list(&app.services, &visitor.user).await? {
        teams.push(teams::get(&app.services, &visitor.user, team.id).await?);
    }
    render(&TeamsPage {
        shell: visitor.shell,
        me: visitor.user.id,
        teams,
        refusal,
    })
}

async fn answer(
    app: &App,
    visitor: Visitor,
    outcome: services::Result<()>,
    done: &str,
) -> Rendered {
    match refusable(outcome)? {
        Ok(()) => redirect("/teams", done),
        Err(refusal) => show(app, visitor, Some(refusal)).await,
    }
}

async fn page(State(app): Shared, visitor: Visitor) -> Rendered {
    show(&app, visitor, None).await
}

async fn add(State(app): Shared, visitor: Visitor, Form(draft): Form<Draft>) -> Rendered {
    let outcome = teams::add(&app.services, &visitor.user, &draft.name)
        .await
        .map(drop);
    answer(
        &app,
        visitor,
        outcome,
        "The team is created. Add its members, and then choose it in a subscription.",
    )
    .await
}

async fn change(
    State(app): Shared,
    visitor: Visitor,
    PageId(id): PageId,
    Form(draft): Form<Draft>,
) -> Rendered {
    let outcome = async {
        teams::get(&app.services, &visitor.user, id).await?;
        let invalid = |key| move |cause| ServiceError::Invalid(format!("{key}: {cause}"));
        let change = ProfileChange {
            gather: Some(draft.gather.parse().map_err(invalid("gather"))?),
            frequency: Some(draft.frequency.parse().map_err(invalid("frequency"))?),
            time_zone: Some(draft.time_zone),
        };
        teams::change(&app.services, &visitor.user, id, Some(&draft.name), change)
            .await
            .map(drop)
    };
    let outcome = outcome.await;
    answer(&app, visitor, outcome, "Saved.").await
}

async fn delete(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let outcome = teams::delete(&app.services, &visitor.user, id).await;
    answer(&app, visitor, outcome, "The team is deleted.").await
}

async fn add_member(
    State(app): Shared,
    visitor: Visitor,
    PageId(id): PageId,
    Form(draft): Form<Draft>,
) -> Rendered {
    let outcome = teams::add_member(&app.services, &visitor.user, id, &draft.email).await;
    let done = "Added. Their address is now a channel of the team: choose it in the subscriptions that should tell them.";
    answer(&app, visitor, outcome, done).await
}

async fn remove_member(
    State(app): Shared,
    visitor: Visitor,
    Path((id, member)): Path<(String, String)>,
) -> Rendered {
    let (id, member) = (app.read_id(&id, "team")?, app.read_id(&member, "member")?);
    let outcome = teams::remove_member(&app.services, &visitor.user, id, member).await;
    answer(&app, visitor, outcome, "Done. Their address is no longer a channel of the team, so check whom its subscriptions tell.").await
}
