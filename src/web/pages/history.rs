//! A thing's history on a page: plots of its numbers, and a list of its changes.

use askama::Template;

use super::PageContext;
use super::insight::plot::{PlotFigure, Series};
use crate::engine::Language;
use crate::engine::history::PastEvent;
use crate::explain::builder::form::from_xpath;
use crate::explain::builder::{Fields, Operands, path};
use crate::explain::{self, Evidence, LabelledValues};
use crate::model::{Id, Time};
use crate::qoi::ValueRange;
use crate::services::subscriptions::Subscription;
use crate::services::users::User;
use crate::services::{self, things};
use crate::web::App;
use crate::xml;
use crate::xpath::read_number;

/// How many of a thing's entries a page reads.
const MAX_ENTRIES: usize = 2000;
const MAX_PLOTS: usize = 12;
const MAX_PLOTS_OF_INCIDENT: usize = 3;
const MAX_CHANGES: usize = 30;
const MAX_VALUES_PER_CHANGE: usize = 8;

/// A thing's values by label at each of its entries, oldest first. `None` from when it was gone.
pub(super) struct ValueHistory(Vec<(Time, Option<LabelledValues>)>);

#[derive(Template)]
#[template(path = "things/history.html")]
pub(super) struct HistorySection {
    plots: Vec<PlotFigure>,
    /// Newest first, each with its time as text.
    changes: Vec<(String, Vec<Evidence>)>,
}

impl ValueHistory {
    /// The latest entries up to `until`. `None` if the thing's sources keep no history.
    pub async fn load(
        app: &App,
        user: &User,
        thing: (&str, &str),
        until: Time,
    ) -> services::Result<Option<Self>> {
        let found =
            things::history(&app.services, user, thing, (until, Id::LAST), MAX_ENTRIES).await?;
        let read = || Self::new(&found.entries, &app.services.language);
        Ok(found.kept.map(|_| tokio::task::block_in_place(read)))
    }

    fn new(entries: &[PastEvent], language: &Language) -> Self {
        let values = |entry: &PastEvent| {
            let event = xml::read::parse(&entry.xml, &language.limits).ok()?;
            Some(explain::values(&event))
        };
        Self(
            entries
                .iter()
                .rev()
                .map(|entry| (entry.at, values(entry)))
                .collect(),
        )
    }

    pub fn section(&self, context: &PageContext) -> HistorySection {
        let latest = self.0.iter().rev().find_map(|(_, values)| values.as_ref());
        let series = latest
            .into_iter()
            .flatten()
            .map(|(label, _)| (label, self.numbers(label)));
        // A value that never changes needs no plot.
        let varying =
            series.filter(|(_, points)| points.windows(2).any(|pair| pair[0].1 != pair[1].1));
        let plots =
            varying.filter_map(|(label, points)| plot(label, points, &[], Time::now(), context));
        let changes = self
            .0
            .windows(2)
            .rev()
            .map(|pair| (pair[1].0, differences(&pair[0].1, &pair[1].1)));
        let changes = changes
            .filter(|(_, values)| !values.is_empty())
            .take(MAX_CHANGES);
        HistorySection {
            plots: plots.take(MAX_PLOTS).collect(),
            changes: changes
                .map(|(at, values)| (context.time(&at), values))
                .collect(),
        }
    }

    /// Plots the values with these labels within `shown`, each with the subscription's thresholds for it.
    pub fn incident_plots<'l>(
        &self,
        labels: impl Iterator<Item = &'l String>,
        (language, subscription): (&Language, &Subscription),
        shown: std::ops::Range<Time>,
        context: &PageContext,
    ) -> Vec<PlotFigure> {
        let plot_of = |label: &String| {
            let mut points = self.numbers(label);
            let first = points.iter().rposition(|(at, _)| *at <= shown.start);
            points.drain(..first.unwrap_or(0));
            points.first_mut()?.0 = points.first()?.0.max(shown.start);
            plot(
                label,
                points,
                &thresholds(language, subscription, label),
                shown.end,
                context,
            )
        };
        labels
            .filter_map(plot_of)
            .take(MAX_PLOTS_OF_INCIDENT)
            .collect()
    }

    fn numbers(&self, label: &str) -> Vec<(Time, f64)> {
        let points = self.0.iter().filter_map(|(at, values)| {
            Some((*at, read_number(values.as_ref()?.get(label)?, false)))
        });
        points.filter(|(_, number)| number.is_finite()).collect()
    }
}

fn plot(
    label: &str,
    points: Vec<(Time, f64)>,
    ranges: &[ValueRange],
    end: Time,
    context: &PageContext,
) -> Option<PlotFigure> {
    let series = Series {
        title: label.to_owned(),
        lines: vec![points],
        ranges,
        format: &|number| number.to_string(),
    };
    PlotFigure::until(series, end, |at| context.time(at))
}

/// The constants that the subscription and its levels compare the labelled value with.
fn thresholds(language: &Language, subscription: &Subscription, label: &str) -> Vec<ValueRange> {
    let levels = subscription.levels.iter().map(|level| &level.xpath);
    let forms = [&subscription.xpath]
        .into_iter()
        .chain(levels)
        .filter_map(|text| {
            let xpath = language.parse(text, &subscription.namespaces, subscription.strict);
            from_xpath(xpath.ok()?.expr(), &Fields::default())
        });
    let mut lines = Vec::new();
    for form in forms {
        for condition in form.conditions() {
            let count = match condition.test.operands() {
                _ if label.rsplit(' ').next() != Some(path::last_name(&condition.field)) => 0,
                Operands::Number | Operands::Forecast => 1,
                Operands::Range => 2,
                _ => 0,
            };
            let values = (0..count).map(|at| Some(read_number(condition.value(at), false)));
            lines.extend(values.map(|value| ValueRange {
                min: value,
                max: value,
            }));
        }
    }
    lines
}

fn differences(before: &Option<LabelledValues>, after: &Option<LabelledValues>) -> Vec<Evidence> {
    let value = match (before, after) {
        (Some(before), Some(after)) => return explain::changes(before, after),
        (None, Some(_)) => "is reported again",
        (_, None) => "is gone",
    };
    vec![Evidence {
        label: "The thing".to_owned(),
        value: value.to_owned(),
    }]
}
