//! An incident's page.

use askama::Template;
use axum::extract::State;

use super::acknowledge::EXPIRIES;
use super::labels::{BadgeStyle, Label, Labelled, label, lasted};
use super::timeline::{TimelineEntry, page_timeline};
use crate::delivery::matched_values;
use crate::engine::{Language, Latest, Phase};
use crate::explain;
use crate::explain::builder::form::to_xpath;
use crate::explain::builder::{Group, Outline, outline};
use crate::model::wording::counted;
use crate::model::{Span, Time};
use crate::services::incident_history::{self, EventWithPast, IncidentHistory};
use crate::services::teams::{self, Team};
use crate::services::{dashboard, incidents};
use crate::web::AppState;
use crate::web::pages::history::ValueHistory;
use crate::web::pages::insight::plot::PlotFigure;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::xml;
use crate::xpath::{Moment, Requirement};

/// A plot reaches this far beyond the incident on each side, or as far as the incident lasted.
const MIN_PLOT_MARGIN: Span = Span::minutes(15);

/// An event, with the result of evaluating the subscription on it.
struct EvaluatedEvent {
    outline: Outline,
    values: Vec<(String, String)>,
    /// The labels of the values that the subscription compares.
    compared: Vec<String>,
    /// `None` where the subscription could not be evaluated.
    matches: Option<bool>,
}

impl EvaluatedEvent {
    fn new(
        language: &Language,
        history: &IncidentHistory,
        EventWithPast { event, earlier }: &EventWithPast,
        at: Time,
    ) -> Option<Self> {
        let (subscription, state) = (&history.subscription.settings, &history.incident.state);
        let document = xml::read::parse(&event.xml, &language.limits).ok()?;
        // The subscription's expression is about a group's members, and not about its event.
        let xpath = subscription
            .compile(language)
            .ok()
            .filter(|_| !state.is_group);
        let (past, environment) = (language.read_past(earlier), language.environment(at));
        let marked = xpath
            .as_ref()
            .map(|xpath| match xpath.moments().is_empty() {
                true => xpath.clone(),
                false => xpath.without_past(Requirement::IsComparable),
            });
        let evidence = marked
            .iter()
            .flat_map(|xpath| explain::evidence(xpath, &document, &[], environment));
        let outcome = xpath
            .as_ref()
            .map(|xpath| xpath.evaluate_with_past(document.root(), &past, environment));
        Some(Self {
            outline: outline(&document, marked.as_ref(), environment),
            values: matched_values(language, subscription, event, &past, at),
            compared: evidence.map(|line| line.label).collect(),
            matches: match outcome {
                Some(outcome) => outcome.ok().map(|value| value.boolean()),
                None => state.is_group.then_some(state.latest == Latest::Matching),
            },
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
    teams: Vec<Team>,
    steps: Vec<TimelineEntry>,
    opening: Option<EvaluatedEvent>,
    latest: Option<EvaluatedEvent>,
    plots: Vec<PlotFigure>,
    /// No healthy source reports the thing.
    is_outdated: bool,
}

impl IncidentPage {
    fn is_about_change(&self) -> bool {
        (self.history.subscription.moments).contains(&Moment::Previous)
    }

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
    let is_outdated = dashboard::is_outdated(&app.services, &history).await?;
    let (language, state) = (&app.services.language, &incident.state);
    let evaluate = |event: Option<EventWithPast>, at| {
        tokio::task::block_in_place(|| EvaluatedEvent::new(language, &history, &event?, at))
    };
    let (opening, latest) = (
        evaluate(opening, history.opened_at.unwrap_or(now)),
        evaluate(latest, now),
    );
    let mut plots = Vec::new();
    if let Some(event) = opening
        .as_ref()
        .or(latest.as_ref())
        .filter(|one| !one.compared.is_empty())
    {
        let end = state.closed_at.unwrap_or(now);
        let spans = history
            .subscription
            .moments
            .iter()
            .filter_map(|moment| moment.span());
        let margin = spans.fold(MIN_PLOT_MARGIN.max(end - state.began_at), Span::max);
        let shown = state.began_at - margin..now.min(end + margin);
        let thing = (&*incident.event_type, &*incident.key);
        // The thing and its history may be gone, or hidden.
        if let Ok(Some(values)) = ValueHistory::load(&app, &viewer.user, thing, shown.end).await {
            let subscription = (&**language, &history.subscription.settings);
            plots =
                values.incident_plots(event.compared.iter(), subscription, shown, &viewer.context);
        }
    }
    render(&IncidentPage {
        context: viewer.context,
        teams: teams::list(&app.services, &viewer.user).await?,
        steps: page_timeline(&history, now),
        opening,
        latest,
        plots,
        is_outdated,
        history,
    })
}
