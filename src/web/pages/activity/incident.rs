//! An incident's page.

use askama::Template;
use axum::extract::State;

use super::acknowledge::EXPIRIES;
use super::labels::{BadgeStyle, Label, Labelled, label, lasted};
use super::timeline::{TimelineEntry, timeline};
use crate::delivery::matched_values;
use crate::engine::{Language, Latest, Phase};
use crate::explain::builder::form::to_xpath;
use crate::explain::builder::{Group, Outline, outline};
use crate::model::Time;
use crate::services::incident_history::{self, IncidentHistory};
use crate::services::subscriptions::Subscription;
use crate::services::{dashboard, incidents};
use crate::web::AppState;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::xml::{self, Event};

/// An event, with the result of evaluating the subscription on it.
struct EvaluatedEvent {
    outline: Outline,
    values: Vec<(String, String)>,
    /// `None` where the subscription could not be evaluated.
    matches: Option<bool>,
}

impl EvaluatedEvent {
    fn new(
        language: &Language,
        subscription: &Subscription,
        event: &Event,
        at: Time,
    ) -> Option<Self> {
        let document = xml::read::parse(&event.xml, &language.limits).ok()?;
        let xpath = subscription.compile(language).ok();
        let environment = language.environment(at);
        Some(Self {
            outline: outline(&document, xpath.as_ref(), environment),
            values: matched_values(language, subscription, event, at),
            matches: xpath.and_then(|xpath| {
                Some(xpath.evaluate(document.root(), environment).ok()?.boolean())
            }),
        })
    }

    fn match_label(&self) -> Label {
        match self.matches {
            Some(true) => label("Matches", BadgeStyle::Danger),
            Some(false) => label("Does not match", BadgeStyle::Success),
            None => label("Undecided", BadgeStyle::Neutral),
        }
    }
}

#[derive(Template)]
#[template(path = "activity/incident.html")]
struct IncidentPage {
    context: PageContext,
    history: IncidentHistory,
    steps: Vec<TimelineEntry>,
    opening: Option<EvaluatedEvent>,
    latest: Option<EvaluatedEvent>,
    /// No healthy source reports the thing.
    is_outdated: bool,
}

impl IncidentPage {
    /// The expression that matches this thing alone.
    fn thing_xpath(&self) -> String {
        let incident = &self.history.incident;
        to_xpath(&Group::of_envelope(&[
            ("Type", &incident.event_type),
            ("Key", &incident.key),
        ]))
    }
}

pub(super) async fn close(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    incidents::close(&app.services, &viewer.user, id).await?;
    let flash = "The incident is closed.";
    redirect(&format!("/incidents/{}", app.show_id(id)), flash)
}

pub(super) async fn page(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    let history = incident_history::get(&app.services, &viewer.user, id).await?;
    let (incident, now) = (&history.incident, Time::now());
    let [opening, latest] = incident_history::events(&app.services, &viewer.user, &history).await?;
    let is_outdated = dashboard::is_outdated(&app.services, incident).await?;
    let evaluate = |event: Option<Event>, at| {
        let (language, settings) = (&app.services.language, &history.subscription.settings);
        tokio::task::block_in_place(|| EvaluatedEvent::new(language, settings, &event?, at))
    };
    render(&IncidentPage {
        context: viewer.context,
        steps: timeline(&history, now),
        opening: evaluate(opening, history.opened_at.unwrap_or(now)),
        latest: evaluate(latest, now),
        is_outdated,
        history,
    })
}
