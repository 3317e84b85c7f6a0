//! One type's sources: each capability over time against what is required, and the log of adaptations.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::plot::{PlotFigure, Series};
use crate::model::{Span, Time};
use crate::qoi::{AdaptationOutcome, CapabilityProfile, ValueRange, format_value, property_label};
use crate::services::Page;
use crate::services::quality::{self, LoggedAdaptation, QualityHistory, StoredSample};
use crate::web::AppState;
use crate::web::pages::{PageContext, PageResult, Viewer, render};

const PERIODS: [&str; 3] = ["1h", "1d", "7d"];
const POINTS: i64 = 300;
const ENTRIES: i64 = 30;
/// The limit of required ranges per plot. More would shade all of it.
const MAX_RANGES: usize = 6;

#[derive(Deserialize)]
pub(super) struct QualityQuery {
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Adds the adaptations that were made only for this subscription to the log.
    subscription: Option<String>,
    period: Option<Span>,
    after: Option<String>,
}

#[derive(Template)]
#[template(path = "insight/quality.html")]
struct QualityPage {
    context: PageContext,
    types: BTreeSet<String>,
    event_type: String,
    subscription: Option<String>,
    period: String,
    sources: Vec<(CapabilityProfile, Vec<PlotFigure>)>,
    log: Vec<LoggedAdaptation>,
}

pub(super) async fn page(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<QualityQuery>,
) -> PageResult {
    let user = &viewer.user;
    let types = quality::types(&app.services, user);
    let event_type = query
        .event_type
        .or_else(|| types.first().cloned())
        .unwrap_or_default();
    let subscription = query
        .subscription
        .as_ref()
        .map(|id| app.services.id_prefix().read_or_unused(id));
    let page = Page {
        after: app.read_cursor(query.after.as_deref())?,
        limit: ENTRIES,
    };
    let log = quality::adaptations(&app.services, user, &event_type, subscription, page).await?;
    let period = query.period.unwrap_or(Span::hours(1));
    let step = Span(period.0 / POINTS);
    let QualityHistory {
        sources,
        mut required,
    } = quality::history(&app.services, user, &event_type, period, step).await?;
    required
        .values_mut()
        .for_each(|ranges| ranges.truncate(MAX_RANGES));
    let with_plots = |(profile, samples): (CapabilityProfile, Vec<StoredSample>)| {
        let plots = plots(&viewer.context, &required, &profile, &samples);
        (profile, plots)
    };
    let sources = sources.into_iter().map(with_plots).collect();
    render(&QualityPage {
        context: viewer.context,
        types,
        event_type,
        subscription: query.subscription,
        period: period.to_string(),
        sources,
        log,
    })
}

fn plots(
    context: &PageContext,
    required: &BTreeMap<String, Vec<ValueRange>>,
    profile: &CapabilityProfile,
    samples: &[StoredSample],
) -> Vec<PlotFigure> {
    let plots = profile.capabilities.iter().filter_map(|capability| {
        let property = &capability.property;
        let past = samples
            .iter()
            .filter_map(|sample| Some((sample.at, *sample.measured.get(property)?)));
        let series = Series {
            title: property_label(property),
            lines: vec![past.chain([(Time::now(), capability.value)]).collect()],
            ranges: required.get(property)?,
            format: &|value| format_value(property, value),
        };
        PlotFigure::new(series, |start| context.ago(start))
    });
    plots.collect()
}
