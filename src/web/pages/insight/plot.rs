//! A small plot of values over time, with its caption and axis labels as HTML.

use askama::Template;

use crate::model::Time;
use crate::plot::{self, Axis, Line};
use crate::qoi::ValueRange;

#[derive(Template)]
#[template(path = "insight/plot.html")]
pub(in crate::web::pages) struct PlotFigure {
    title: String,
    now: String,
    top: String,
    bottom: String,
    since: String,
    svg: String,
}

/// What a figure shows.
pub(in crate::web::pages) struct Series<'a> {
    pub title: String,
    /// The first is the main line. Each point's value holds until the next point.
    pub lines: Vec<Vec<(Time, f64)>>,
    /// The ranges to shade.
    pub ranges: &'a [ValueRange],
    pub format: &'a dyn Fn(f64) -> String,
}

impl PlotFigure {
    /// Plots from the main line's first point until now. `None` if that line is empty.
    pub fn new(series: Series, format_start: impl Fn(&Time) -> String) -> Option<Self> {
        Self::until(series, Time::now(), format_start)
    }

    /// Like [`new`](Self::new), but it leaves out what comes after `end`.
    pub fn until(
        series: Series,
        end: Time,
        format_start: impl Fn(&Time) -> String,
    ) -> Option<Self> {
        let (title, mut lines, ranges) = (series.title, series.lines, series.ranges);
        (lines.iter_mut()).for_each(|line| line.retain(|(at, _)| *at <= end));
        let format = series.format;
        let main = lines.first()?;
        let (start, now) = (main.first()?.0, format(main.last()?.1));
        let since = format_start(&start);
        let bounds = ranges.iter().flat_map(|range| [range.min, range.max]);
        let values = lines
            .iter()
            .flatten()
            .map(|point| point.1)
            .chain(bounds.flatten());
        let low = values.clone().fold(0.0, f64::min);
        let high = values.reduce(f64::max).filter(|high| *high > low);
        let high = high.unwrap_or(low + 1.0);
        let end = (end - start).0.max(1) as f64;

        let label = format!("{title} since {since}, now {now}");
        let mut plot = plot::Plot::new(label, Axis::linear(0.0, end), Axis::linear(low, high));
        for line in &lines {
            let points = line
                .iter()
                .map(|&(at, value)| ((at - start).0 as f64, value));
            plot.lines
                .push(Line::steps("", &Vec::from_iter(points), end));
        }
        let band = |range: &ValueRange| (range.min.unwrap_or(low), range.max.unwrap_or(high));
        plot.bands = ranges.iter().map(band).collect();
        Some(Self {
            title,
            now,
            top: format(high),
            bottom: format(low),
            since,
            svg: plot.inline_svg(),
        })
    }
}
