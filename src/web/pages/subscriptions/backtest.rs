//! The editor's panel that says what the subscription would have done, and would do now.

use askama::Template;
use axum::Form;
use axum::extract::State;

use super::form::{FormPairs, SubscriptionForm};
use crate::engine::Phase;
use crate::model::wording::{counted, duration, grouped};
use crate::model::{Severity, Span, Time};
use crate::services::backtest::{self, Backtest, TestedIncident};
use crate::services::subscriptions::Subscription;
use crate::services::things::Explorer;
use crate::services::users::User;
use crate::web::pages::activity::Labelled;
use crate::web::pages::response::sentence;
use crate::web::pages::{PageContext, PageResult, Viewer, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};
use crate::xml;

const SPANS: [Span; 4] = [Span::hours(1), Span::hours(6), Span::days(1), Span::days(7)];
const DEFAULT_SPAN: Span = Span::days(1);
const MAX_LANES: usize = 10;
const MAX_BARS_PER_LANE: usize = 300;
const MAX_LISTED_NOW: usize = 8;
/// The timeline's width in SVG units, and the least that a bar takes of it.
const WIDTH: f64 = 1000.0;
const MIN_BAR_WIDTH: f64 = 5.0;

#[derive(Template)]
#[template(path = "subscriptions/backtest.html")]
struct BacktestPanel {
    context: PageContext,
    span: Span,
    /// `None` if no source of the subscription keeps history.
    past: Option<Backtest>,
    /// Only for a subscription with groups, levels or causes, which the preview does not show.
    now: Option<Vec<PresentIncident>>,
    problem: Option<String>,
}

struct PresentIncident {
    key: String,
    severity: Severity,
    /// For a group: how many of its things match.
    counts: Option<String>,
    is_inhibited: bool,
}

/// One thing's incidents on the timeline.
struct Lane<'a> {
    key: &'a str,
    bars: Vec<Bar>,
}

struct Bar {
    x: f64,
    width: f64,
    severity: Severity,
    opened_at: Time,
}

impl BacktestPanel {
    async fn fill(
        &mut self,
        app: &App,
        user: &User,
        mut settings: Subscription,
    ) -> Result<(), Problem> {
        let services = &app.services;
        (settings.name, settings.paused) = ("Backtest".to_owned(), false);
        if backtest::kept_history(services, user, &settings)
            .await?
            .is_some()
        {
            self.past = Some(backtest::run(services, user, settings.clone(), self.span).await?);
        }
        let has_options = settings.group.is_some()
            || !settings.levels.is_empty()
            || !settings.inhibited_by.is_empty();
        if has_options {
            settings.hold = Span::ZERO;
            let found = backtest::run(services, user, settings, Span::ZERO).await?;
            let open = found
                .incidents
                .iter()
                .filter(|one| one.record.state.phase == Phase::Open);
            let mut open = Vec::from_iter(open.map(|one| PresentIncident::of(app, one)));
            open.sort_by_key(|one| std::cmp::Reverse(one.severity));
            self.now = Some(open);
        }
        Ok(())
    }
}

impl PresentIncident {
    fn of(app: &App, TestedIncident { record, xml, .. }: &TestedIncident) -> Self {
        let counts = || {
            let event = xml::read::parse(xml, &app.services.language.limits).ok()?;
            let group = event.root_element().first_element_child()?;
            Some(format!(
                "{} of {}",
                group.attribute("Matching")?,
                group.attribute("Total")?
            ))
        };
        Self {
            key: record.key.clone(),
            severity: record.state.severity,
            counts: record.state.is_group.then(counts).flatten(),
            is_inhibited: record.state.inhibition.is_some(),
        }
    }
}

fn spans() -> impl Iterator<Item = (Span, String)> {
    SPANS.into_iter().map(|span| (span, duration(span)))
}

/// The things with the most incidents come first.
fn lanes(backtest: &Backtest) -> Vec<Lane<'_>> {
    let length = (backtest.end - backtest.start).0.max(1) as f64;
    let x = |at: Time| (WIDTH * (at - backtest.start).0 as f64 / length).round();
    let mut incidents = Vec::from_iter(&backtest.incidents);
    incidents.sort_by_key(|one| &one.record.key);
    let mut of_things = Vec::from_iter(incidents.chunk_by(|a, b| a.record.key == b.record.key));
    of_things.sort_by_key(|all| (std::cmp::Reverse(all.len()), all[0].opened_at));
    let bar = |&TestedIncident {
                   record, opened_at, ..
               }: &&TestedIncident| Bar {
        x: x(*opened_at).min(WIDTH - MIN_BAR_WIDTH),
        width: (x(record.state.closed_at.unwrap_or(backtest.end)) - x(*opened_at))
            .max(MIN_BAR_WIDTH),
        severity: record.state.severity,
        opened_at: *opened_at,
    };
    let lanes = of_things.into_iter().map(|all| Lane {
        key: &all[0].record.key,
        bars: all
            .iter()
            .step_by(all.len().div_ceil(MAX_BARS_PER_LANE))
            .map(bar)
            .collect(),
    });
    lanes.collect()
}

pub(super) async fn fragment(
    State(app): AppState,
    viewer: Viewer,
    Form(pairs): Form<FormPairs>,
) -> PageResult {
    let mut form = SubscriptionForm::read(pairs)?;
    if !form.options.watch.is_empty() {
        let explorer = Explorer::new(&app.services, &viewer.user).await?;
        let fields = explorer.fields(form.event_type()).await?;
        form.resolve_watch(&fields);
    }
    let mut panel = BacktestPanel {
        context: viewer.context,
        span: form.backtest_span.unwrap_or(DEFAULT_SPAN),
        past: None,
        now: None,
        problem: None,
    };
    // The preview shows what is wrong with the conditions themselves.
    let has_conditions = form.compile(&app.services.language).is_ok() && form.has_conditions();
    panel.problem = match form.subscription(&app.services) {
        _ if !has_conditions => None,
        Ok(settings) => (panel.fill(&app, &viewer.user, settings).await.err())
            .map(|problem| sentence(&problem.detail)),
        Err(problem) => Some(problem),
    };
    render(&panel)
}
