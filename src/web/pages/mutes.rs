//! The page of active and scheduled mutes, with the form for a new one.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use jiff::tz::TimeZone;

use super::hours::HoursForm;
use super::{
    PageContext, PageId, PageResult, Routes, Viewer, inline_error, redirect, refused, render,
};
use crate::model::wording::{counted, listed};
use crate::model::{Namespaces, Span, Time};
use crate::services::mutes::{self, Mute, MuteDetails, NewMute};
use crate::services::rules_file;
use crate::services::subscriptions::{self, SubscriptionRecord};
use crate::services::teams::{self, Team};
use crate::services::things::{self, Explorer};
use crate::services::{Page, ServiceError};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

type FormPairs = Vec<(String, String)>;

/// The subscriptions that the form offers. The API can name any other.
const OFFERED: Page = Page {
    after: None,
    limit: 500,
};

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

#[derive(Default)]
struct MuteForm {
    xpath: String,
    comment: String,
    /// Empty for a personal mute.
    team: String,
    /// Both in the user's time zone. An empty start is now.
    start: String,
    end: String,
    /// For a single mute without an `end`.
    length: String,
    is_weekly: bool,
    hours: HoursForm,
    subscriptions: Vec<String>,
    is_from_builder: bool,
}

impl MuteForm {
    fn from_pairs(pairs: FormPairs) -> Self {
        let mut form = Self::default();
        for (name, value) in pairs {
            match name.as_str() {
                "xpath" => form.xpath = value,
                "comment" => form.comment = value,
                "team" => form.team = value,
                "start" => form.start = value,
                "end" => form.end = value,
                "length" => form.length = value,
                "from" => form.is_from_builder = value == "builder",
                "when" => form.is_weekly = value == "weekly",
                "subscription" => form.subscriptions.push(value),
                _ => drop(form.hours.take(&name, value)),
            }
        }
        form
    }

    fn read(&self, app: &App, zone: &TimeZone) -> Result<NewMute, String> {
        let (starts_at, mut ends_at) = (read_time(&self.start, zone)?, read_time(&self.end, zone)?);
        let mut every = None;
        if self.is_weekly {
            every = Some(
                self.hours
                    .read()?
                    .ok_or("Choose the days on which to mute.")?,
            );
        } else if !self.length.is_empty() {
            ends_at = Some(starts_at.unwrap_or_else(Time::now) + self.length.parse::<Span>()?);
        } else if ends_at.is_none() {
            return Err("Choose when the mute ends.".to_owned());
        }
        let prefix = app.services.id_prefix();
        Ok(NewMute {
            team: app.read_team(Some(&self.team)),
            xpath: self.xpath.trim().to_owned(),
            comment: self.comment.clone(),
            starts_at,
            ends_at,
            subscriptions: self
                .subscriptions
                .iter()
                .map(|id| prefix.read_or_unused(id))
                .collect(),
            every,
        })
    }
}

fn read_time(text: &str, zone: &TimeZone) -> Result<Option<Time>, String> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let local = text.trim().parse::<jiff::civil::DateTime>();
    let time = local.and_then(|local| zone.to_timestamp(local));
    (time.map(|time| Some(time.into()))).map_err(|_| format!("{text:?} is not a date and a time"))
}

#[derive(Template)]
#[template(path = "mutes.html")]
struct MutesPage {
    context: PageContext,
    mutes: Vec<MuteDetails>,
    teams: Vec<Team>,
    team_time_zones: Vec<(String, String)>,
    /// Those that the form offers.
    subscriptions: Vec<SubscriptionRecord>,
    form: MuteForm,
    error: Option<String>,
    now: Time,
}

async fn show(app: &App, mut viewer: Viewer, form: MuteForm, error: Option<String>) -> PageResult {
    let mutes = mutes::list_with_details(&app.services, &viewer.user).await?;
    let subscriptions = subscriptions::list(&app.services, &viewer.user, OFFERED).await?;
    let teams = teams::list(&app.services, &viewer.user).await?;
    viewer.context.path = "/mutes".to_owned();
    let ids = Vec::from_iter(mutes.iter().map(|details| details.mute.id));
    viewer.context.managing_files = rules_file::managing_files(&app.services, &ids).await?;
    render(&MutesPage {
        context: viewer.context,
        mutes,
        teams,
        team_time_zones: teams::time_zones(&app.services, &viewer.user).await?,
        subscriptions,
        form,
        error,
        now: Time::now(),
    })
}

async fn page(State(app): AppState, viewer: Viewer, Query(query): Query<FormPairs>) -> PageResult {
    show(&app, viewer, MuteForm::from_pairs(query), None).await
}

async fn add(State(app): AppState, viewer: Viewer, Form(pairs): Form<FormPairs>) -> PageResult {
    let form = MuteForm::from_pairs(pairs);
    let outcome = match form.read(&app, &viewer.context.time_zone) {
        Ok(new) => mutes::add(&app.services, &viewer.user, new).await,
        Err(cause) => Err(ServiceError::Invalid(cause)),
    };
    match inline_error(outcome)? {
        Ok(mute) => redirect(
            "/mutes",
            &format!("The mute is set. {}", coverage(&app, &viewer, &mute).await?),
        ),
        Err(error) => refused(show(&app, viewer, form, Some(error)).await),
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
    let types = preview.examples.iter().map(|thing| &*thing.event_type);
    let missed = missed_subscriptions(app, viewer, mute, &Vec::from_iter(types)).await?;
    let covered = match (preview.matching + preview.old_news, preview.next) {
        (0, None) => "It covers no thing now, so check its XPath.".to_owned(),
        (matching, None) => format!("It covers {} now.", counted(matching, "thing")),
        (matching, Some(_)) => format!("It covers at least {matching} things now."),
    };
    Ok(match missed.is_empty() {
        true => covered,
        false => format!("{covered} It does not apply to {}.", listed(&missed)),
    })
}

/// Names the user's and their teams' subscriptions that may go on telling of things of these types.
async fn missed_subscriptions(
    app: &App,
    viewer: &Viewer,
    mute: &Mute,
    types: &[&str],
) -> Result<Vec<String>, Problem> {
    let teams = teams::list(&app.services, &viewer.user).await?;
    let mut records = subscriptions::list(&app.services, &viewer.user, OFFERED).await?;
    records.retain(|record| {
        let event_type = record.settings.event_type.as_deref();
        let is_muted = record.owner == mute.owner && mute.applies_to(record.id);
        let may_match = event_type.is_none_or(|name| types.is_empty() || types.contains(&name));
        record.is_active() && may_match && !is_muted
    });
    let name = |record: &SubscriptionRecord| {
        let name = format!("“{:.60}”", record.settings.name);
        match teams.iter().find(|team| team.id == record.owner) {
            Some(team) => format!("{name} of the team {:.40}", team.name),
            None if record.owner == mute.owner => name,
            None => format!("your own {name}"),
        }
    };
    Ok(records.iter().map(name).collect())
}

async fn end(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    mutes::end(&app.services, &viewer.user, id).await?;
    let flash = "The mute has ended. Whatever it kept back and still matches is told now.";
    redirect("/mutes", flash)
}
