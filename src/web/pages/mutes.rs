//! The page of active and scheduled mutes, with the form for a new one.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::{PageContext, PageId, PageResult, Routes, Viewer, inline_error, redirect, render};
use crate::model::{Namespaces, Span, Time};
use crate::services::ServiceError;
use crate::services::mutes::{self, Mute, NewMute};
use crate::services::teams::{self, Team};
use crate::services::things::{self, Explorer};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const DURATIONS: [(&str, &str); 6] = [
    ("1h", "1 hour"),
    ("4h", "4 hours"),
    ("8h", "8 hours"),
    ("1d", "1 day"),
    ("3d", "3 days"),
    ("7d", "1 week"),
];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/mutes", get(page).post(add))
        .route("/mutes/{id}/end", post(end))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MuteForm {
    pub xpath: String,
    comment: String,
    /// Empty for a personal mute.
    team: String,
    /// In the user's time zone; empty for now.
    start: String,
    length: String,
}

impl MuteForm {
    pub fn of(xpath: String, team: String) -> Self {
        Self {
            xpath,
            team,
            ..Self::default()
        }
    }

    fn read(&self, app: &App, zone: &TimeZone) -> Result<NewMute, ServiceError> {
        let start = Some(self.start.trim())
            .filter(|text| !text.is_empty())
            .map(|text| {
                let local = text
                    .parse::<jiff::civil::DateTime>()
                    .and_then(|local| zone.to_timestamp(local));
                local.map(Time::from).map_err(|_| {
                    ServiceError::Invalid(format!("{text:?} is not a date and a time"))
                })
            });
        let starts_at = start.transpose()?;
        let length: Span = self.length.parse().map_err(ServiceError::Invalid)?;
        Ok(NewMute {
            team: app.read_team(Some(&self.team)),
            xpath: self.xpath.trim().to_owned(),
            comment: self.comment.clone(),
            starts_at,
            ends_at: Some(starts_at.unwrap_or_else(Time::now) + length),
            subscriptions: Vec::new(),
            every: None,
        })
    }
}

#[derive(Template)]
#[template(path = "mutes.html")]
struct MutesPage {
    context: PageContext,
    mutes: Vec<Mute>,
    teams: Vec<Team>,
    form: MuteForm,
    error: Option<String>,
    now: Time,
}

pub(super) async fn show(
    app: &App,
    mut viewer: Viewer,
    form: MuteForm,
    error: Option<String>,
) -> PageResult {
    let mutes = mutes::list(&app.services, &viewer.user).await?;
    let teams = teams::list(&app.services, &viewer.user).await?;
    viewer.context.path = "/mutes".to_owned();
    render(&MutesPage {
        context: viewer.context,
        mutes,
        teams,
        form,
        error,
        now: Time::now(),
    })
}

async fn page(State(app): AppState, viewer: Viewer, Query(form): Query<MuteForm>) -> PageResult {
    show(&app, viewer, form, None).await
}

async fn add(State(app): AppState, viewer: Viewer, Form(form): Form<MuteForm>) -> PageResult {
    let outcome = match form.read(&app, &viewer.context.time_zone) {
        Ok(new) => mutes::add(&app.services, &viewer.user, new).await,
        Err(error) => Err(error),
    };
    match inline_error(outcome)? {
        Ok(mute) => redirect(
            "/mutes",
            &format!("The mute is set. {}", coverage(&app, &viewer, &mute).await?),
        ),
        Err(error) => show(&app, viewer, form, Some(error)).await,
    }
}

/// Says how many things a mute covers, since none or all is most likely a mistake.
async fn coverage(app: &App, viewer: &Viewer, mute: &Mute) -> Result<String, Problem> {
    let xpath = app
        .services
        .language
        .parse(&mute.xpath, &Namespaces::new(), false)
        .map_err(Problem::invalid)?;
    let explorer = Explorer::new(&app.services, &viewer.user).await?;
    let preview = things::preview(&explorer, &xpath, None, None).await?;
    Ok(match (preview.matching, preview.next) {
        (0, None) => "It covers no thing now, so check its XPath.".to_owned(),
        (matching, None) => format!("It covers {matching} of the {} things now.", preview.things),
        (matching, Some(_)) => format!("It covers at least {matching} things now."),
    })
}

async fn end(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    mutes::end(&app.services, &viewer.user, id).await?;
    let flash = "The mute has ended. Whatever it kept back and still matches is told now.";
    redirect("/mutes", flash)
}
