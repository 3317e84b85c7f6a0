//! Incidents over time, as the coordinates of an SVG that stretches to any width.

use jiff::tz::TimeZone;

use crate::model::{Span, Time};
use crate::services::dashboard::Bucket;

/// The SVG's height. Its width is one unit per bucket.
const HEIGHT: f64 = 100.0;
const TICKS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range {
    pub name: &'static str,
    pub length: Span,
    pub bucket: Span,
}

const fn range(name: &'static str, length: Span, bucket: Span) -> Range {
    Range {
        name,
        length,
        bucket,
    }
}

pub(super) const RANGES: [Range; 5] = [
    range("10m", Span::minutes(10), Span::seconds(10)),
    range("1h", Span::hours(1), Span::minutes(1)),
    range("24h", Span::hours(24), Span::minutes(30)),
    range("7d", Span::days(7), Span::hours(4)),
    range("30d", Span::days(30), Span::hours(12)),
];

impl Range {
    /// The range with this name, or else the shortest that covers the history, up to a day.
    pub fn choose(name: Option<&str>, history: Span) -> Self {
        let [.., day, _, _] = RANGES;
        let named = RANGES.into_iter().find(|range| Some(range.name) == name);
        let enough = RANGES
            .into_iter()
            .find(|range| range.length >= history.min(day.length));
        named.or(enough).unwrap_or(day)
    }

    /// The start of the first bucket. Buckets align with round local times, and the last contains
    /// `now`.
    pub fn start(&self, now: Time, zone: &TimeZone) -> Time {
        let offset = i64::from(zone.to_offset(now.timestamp()).seconds()) * 1000;
        let into_bucket = Span((now.0 + offset).rem_euclid(self.bucket.0));
        now - into_bucket + self.bucket - self.length
    }
}

pub(super) struct Bar {
    pub began: i64,
    pub closed: i64,
    /// The number of open incidents at the end of the bucket.
    pub open: i64,
    pub time: String,
}

pub(super) struct Chart {
    pub range: Range,
    pub bars: Vec<Bar>,
    /// The maximum of the y axis. It is even, so that the middle label is an integer.
    pub top: i64,
}

impl Chart {
    pub fn new(range: Range, buckets: &[Bucket], open_now: i64, zone: &TimeZone) -> Self {
        let format = match range.length {
            length if length <= Span::minutes(10) => "%H:%M:%S",
            length if length <= Span::days(1) => "%H:%M",
            _ => "%b %-d, %H:%M",
        };
        let mut open = open_now;
        let mut bars = Vec::new();
        for bucket in buckets.iter().rev() {
            let (start, began, closed) = (bucket.start, bucket.began, bucket.closed);
            let time = start
                .timestamp()
                .to_zoned_datetime(zone.clone())
                .strftime(format)
                .to_string();
            bars.push(Bar {
                began,
                closed,
                open,
                time,
            });
            open = (open - began + closed).max(0);
        }
        bars.reverse();
        let highest = bars.iter().map(|bar| bar.began.max(bar.open)).max();
        let top = round_up(highest.unwrap_or_default());
        Self { range, bars, top }
    }

    pub fn height(&self, count: &i64) -> f64 {
        (*count as f64 / self.top as f64 * HEIGHT * 10.0).round() / 10.0
    }

    /// The SVG path of the number of open incidents, as a step line.
    pub fn line(&self) -> String {
        let mut heights = self
            .bars
            .iter()
            .map(|bar| self.height(&bar.open))
            .peekable();
        let start = format!("M0 {}", heights.peek().unwrap_or(&0.0));
        heights.fold(start, |path, height| format!("{path}V{height}h1"))
    }

    /// The evenly spaced labels of the time axis.
    pub fn ticks(&self) -> impl Iterator<Item = &str> {
        let ticked = self.bars.iter().step_by((self.bars.len() / TICKS).max(1));
        ticked.map(|bar| bar.time.split_once(',').map_or(&*bar.time, |(day, _)| day))
    }

    pub fn began(&self) -> i64 {
        self.bars.iter().map(|bar| bar.began).sum()
    }

    pub fn closed(&self) -> i64 {
        self.bars.iter().map(|bar| bar.closed).sum()
    }
}

fn round_up(count: i64) -> i64 {
    let scale = 10_i64.pow(count.max(1).ilog10());
    let mut steps = [2, 4, 6, 8, 10].into_iter().map(|step| step * scale);
    steps.find(|top| *top >= count).unwrap_or(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_counts_are_computed_backwards_from_now() {
        let buckets = [(3, 0), (1, 2), (0, 1)].map(|(began, closed)| Bucket {
            start: Time(0),
            began,
            closed,
        });
        let chart = Chart::new(RANGES[0], &buckets, 5, &TimeZone::UTC);
        assert_eq!(
            Vec::from_iter(chart.bars.iter().map(|bar| bar.open)),
            [7, 6, 5]
        );
        assert_eq!(
            (chart.top, chart.line().as_str()),
            (8, "M0 87.5V87.5h1V75h1V62.5h1")
        );
    }

    #[test]
    fn a_short_history_gets_a_short_range() {
        let chosen = |name, history| Range::choose(name, history).name;
        assert_eq!(chosen(None, Span::minutes(2)), "10m");
        assert_eq!(chosen(None, Span::days(90)), "24h");
        assert_eq!(chosen(Some("7d"), Span::ZERO), "7d");
    }

    #[test]
    fn buckets_begin_at_round_local_times() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = Time::try_from("2026-01-31T13:05:00+02:00".to_owned()).unwrap();
        assert_eq!(
            RANGES[4].start(now, &zone).to_string(),
            "2026-01-01T22:00:00Z"
        );
    }
}
