//! Mutes: those in force or planned, and the form for another.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::{PageId, Rendered, Routes, Shell, Visitor, redirect, refusable, render};
use crate::model::{Namespaces, Span, Time};
use crate::services::ServiceError;
use crate::services::mutes::{self, Mute, NewMute};
use crate::services::teams::{self, Team};
use crate::services::things::{self, Explorer};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

const LENGTHS: [(&str, &str); 6] = [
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
pub(super) struct Draft {
    pub xpath: String,
    comment: String,
    /// Empty for the user's own.
    team: String,
    /// In the user's time zone; empty for now.
    start: String,
    length: String,
}

impl Draft {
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
            ends_at: starts_at.unwrap_or_else(Time::now) + length,
        })
    }
}

#[derive(Template)]
#[template(path = "mutes.html")]
struct MutesPage {
    shell: Shell,
    mutes: Vec<Mute>,
    teams: Vec<Team>,
    draft: Draft,
    refusal: Option<String>,
    now: Time,
}

pub(super) async fn show(
    app: &App,
    mut visitor: Visitor,
    draft: Draft,
    refusal: Option<String>,
) -> Rendered {
    let mutes = mutes::list(&app.services, &visitor.user).await?;
    let teams = teams::list(&app.services, &visitor.user).await?;
    visitor.shell.path = "/mutes".to_owned();
    render(&MutesPage {
        shell: visitor.shell,
        mutes,
        teams,
        draft,
        refusal,
        now: Time::now(),
    })
}

async fn page(State(app): Shared, visitor: Visitor, Query(draft): Query<Draft>) -> Rendered {
    show(&app, visitor, draft, None).await
}

async fn add(State(app): Shared, visitor: Visitor, Form(draft): Form<Draft>) -> Rendered {
    let outcome = match draft.read(&app, &visitor.shell.time_zone) {
        Ok(new) => mutes::add(&app.services, &visitor.user, new).await,
        Err(refusal) => Err(refusal),
    };
    match refusable(outcome)? {
        Ok(mute) => redirect(
            "/mutes",
            &format!(
                "The mute is set. {}",
                coverage(&app, &visitor, &mute).await?
            ),
        ),
        Err(refusal) => show(&app, visitor, draft, Some(refusal)).await,
    }
}

/// A mute that covers nothing, or everything, is most likely a slip.
async fn coverage(app: &App, visitor: &Visitor, mute: &Mute) -> Result<String, Problem> {
    let xpath = app
        .services
        .language
        .parse(&mute.xpath, &Namespaces::new(), false)
        .map_err(Problem::invalid)?;
    let explorer = Explorer::new(&app.services, &visitor.user).await?;
    let preview = things::preview(&explorer, &xpath, None, None).await?;
    Ok(match (preview.matching, preview.next) {
        (0, None) => "It covers no thing now, so check its XPath.".to_owned(),
        (matching, None) => format!("It covers {matching} of the {} things now.", preview.things),
        (matching, Some(_)) => format!("It covers at least {matching} things now."),
    })
}

async fn end(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    mutes::end(&app.services, &visitor.user, id).await?;
    redirect(
        "/mutes",
        "The mute has ended. Whatever it kept back and still matches is told now.",
    )
}
