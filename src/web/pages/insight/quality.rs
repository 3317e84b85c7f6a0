//! One type's sources: each capability over time against what is required, and the log of adaptations.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::amount;
use super::plot::{Plot, Series};
use crate::model::{Span, Time};
use crate::qoi::{Outcome, Profile, Range};
use crate::store::Page;
use crate::store::quality::{LoggedAdaptation, StoredSample};
use crate::web::Shared;
use crate::web::pages::{Rendered, Shell, Visitor, render};

const PERIODS: [&str; 3] = ["1h", "1d", "7d"];
const POINTS: i64 = 300;
const ENTRIES: i64 = 30;
/// More would shade the whole plot.
const MAX_RANGES: usize = 6;

#[derive(Deserialize)]
pub(super) struct Asked {
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Adds what was done for this subscription alone to the log.
    subscription: Option<String>,
    period: Option<Span>,
    after: Option<String>,
}

#[derive(Template)]
#[template(path = "insight/quality.html")]
struct QualityPage {
    shell: Shell,
    types: BTreeSet<String>,
    event_type: String,
    subscription: Option<String>,
    period: String,
    sources: Vec<(Profile, Vec<Plot>)>,
    log: Vec<LoggedAdaptation>,
}

pub(super) async fn page(
    State(app): Shared,
    visitor: Visitor,
    Query(asked): Query<Asked>,
) -> Rendered {
    let types: BTreeSet<String> = app
        .runtime
        .feeds()
        .iter()
        .map(|feed| feed.source().event_type().to_owned())
        .collect();
    let event_type = asked
        .event_type
        .or_else(|| types.first().cloned())
        .unwrap_or_default();
    let subscription = match &asked.subscription {
        Some(id) => Some(
            app.services
                .subscription(&visitor.user, app.store.id_prefix().read_or_none(id))
                .await?
                .id,
        ),
        None => None,
    };
    let period = asked.period.unwrap_or(Span::hours(1));
    let profiles = app.runtime.profiles(&event_type).await?;
    let mut required = BTreeMap::new();
    for capability in profiles.iter().flat_map(|profile| &profile.capabilities) {
        if let Entry::Vacant(entry) = required.entry(capability.property.clone()) {
            let ranges = app
                .runtime
                .required(&event_type, &capability.property)
                .await?;
            entry.insert(ranges).truncate(MAX_RANGES);
        }
    }
    let mut db = app.store.read().await?;
    let mut sources = Vec::new();
    for profile in profiles {
        let samples = db
            .samples(
                &profile.source,
                Time::now() - period,
                Span(period.0 / POINTS),
            )
            .await?;
        let plots = plots(&visitor.shell, &required, &profile, &samples);
        sources.push((profile, plots));
    }
    let log = db
        .adaptations(
            &event_type,
            subscription,
            Page {
                after: app.read_cursor(asked.after.as_deref())?,
                limit: ENTRIES,
            },
        )
        .await?;
    render(&QualityPage {
        shell: visitor.shell,
        types,
        event_type,
        subscription: asked.subscription,
        period: period.to_string(),
        sources,
        log,
    })
}

fn plots(
    shell: &Shell,
    required: &BTreeMap<String, Vec<Range>>,
    profile: &Profile,
    samples: &[StoredSample],
) -> Vec<Plot> {
    let plots = profile.capabilities.iter().filter_map(|capability| {
        let property = &capability.property;
        let past = samples
            .iter()
            .filter_map(|sample| Some((sample.at, *sample.measured.get(property)?)));
        let series = Series {
            title: property.replace('_', " "),
            lines: vec![past.chain([(Time::now(), capability.value)]).collect()],
            ranges: required.get(property)?,
            write: &|value| amount(property, value),
        };
        Plot::new(series, |start| shell.ago(start))
    });
    plots.collect()
}
