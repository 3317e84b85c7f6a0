//! A small plot of values over time, drawn on the server.

use askama::Template;

use crate::model::Time;
use crate::qoi::Range;

const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 100.0;

#[derive(Template)]
#[template(path = "insight/plot.html")]
pub(super) struct Plot {
    title: String,
    now: String,
    top: String,
    bottom: String,
    since: String,
    /// SVG paths. The first is the main one.
    lines: Vec<String>,
    /// Each as its top and its height.
    bands: Vec<(f64, f64)>,
}

/// What a plot shows.
pub(super) struct Series<'a> {
    pub title: String,
    /// Each point holds until the next.
    pub lines: Vec<Vec<(Time, f64)>>,
    /// Shaded.
    pub ranges: &'a [Range],
    pub write: &'a dyn Fn(f64) -> String,
}

impl Plot {
    /// From the first point to now. `since` says when that was.
    pub fn new(
        Series {
            title,
            lines,
            ranges,
            write,
        }: Series,
        since: impl Fn(&Time) -> String,
    ) -> Option<Self> {
        let (start, end) = (lines.first()?.first()?.0, Time::now());
        let bounds = ranges
            .iter()
            .flat_map(|range| [range.min, range.max])
            .flatten();
        let values = lines.iter().flatten().map(|point| point.1).chain(bounds);
        let (low, high) = values.fold((0.0_f64, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        let high = if high > low { high } else { low + 1.0 };
        let x = |at: Time| WIDTH * (at - start).0 as f64 / (end - start).0.max(1) as f64;
        let y = |value: f64| HEIGHT * (high - value) / (high - low);
        let path = |line: &Vec<(Time, f64)>| {
            let steps: String = line
                .iter()
                .map(|(at, value)| format!("H{:.1}V{:.1}", x(*at), y(*value)))
                .collect();
            Some(format!("M0 {:.1}{steps}H{WIDTH}", y(line.first()?.1)))
        };
        let band = |range: &Range| {
            let top = y(range.max.unwrap_or(high));
            (top, (y(range.min.unwrap_or(low)) - top).max(1.0))
        };
        Some(Self {
            title,
            now: write(lines.first()?.last()?.1),
            top: write(high),
            bottom: write(low),
            since: since(&start),
            lines: lines.iter().filter_map(path).collect(),
            bands: ranges.iter().map(band).collect(),
        })
    }
}
