//! The monitorlets of one source. They measure its rate, age, latency and completeness from its
//! views.

use std::collections::{BTreeMap, VecDeque};

use super::completeness::Completeness;
use super::{Measurements, ReportedThings, WindowStats};
use crate::model::{Span, Time};
use crate::qoi::QoiSettings;
use crate::qoi::property::{Property, rounded};

/// What the monitorlets need to know about one successful view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ViewMetrics<'a> {
    pub things: ReportedThings<'a>,
    /// The newest `time` among the view's events, if the source has that key.
    pub newest: Option<Time>,
    /// The time since the poll or push began.
    pub took: Span,
}

/// A rate within this share of the requested one counts as equal to it, since timers have jitter.
const JITTER: f64 = 0.05;

/// One view, or the last of several that came close together.
#[derive(Clone, Copy, Debug)]
struct ViewSample {
    began: Time,
    serial: u64,
    /// The highest age of their data on arrival.
    lag: Span,
}

/// Measuring restarts when a source is adapted, so that old measurements do not delay the
/// confirmation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Warmup {
    Done,
    AtNextView,
    /// The old statistics stay in force until there are enough new views.
    #[default]
    Running,
}

#[derive(Debug, Default)]
pub(in crate::qoi) struct Monitorlets {
    /// The period of a polled source.
    pub period: Option<Span>,
    /// The mean time between a pushing source's views.
    pub push_interval: Option<Span>,
    /// The moving average of a poll's duration, in seconds.
    pub took: Option<f64>,
    pub last_view: Option<Time>,
    /// The newest `time` of any event so far.
    pub newest: Option<Time>,
    started: Time,
    first_view: Option<Time>,
    /// The views in the window, and the last one before it.
    views: VecDeque<ViewSample>,
    warmup: Warmup,
    /// The highest age since the last measurement. Age peaks just before a view, and sampling would
    /// miss that.
    peak_age: Span,
    /// Ages measured during the warm-up, so that the first statistics span whole periods.
    early_ages: Measurements,
    /// When the last new event arrived, and how long after it happened.
    delay: Option<(Time, Span)>,
    completeness: Completeness,
    measurements: BTreeMap<Property, Measurements>,
}

fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}

impl Monitorlets {
    pub fn new(push_interval: Option<Span>, known_things: usize, now: Time) -> Self {
        Self {
            push_interval,
            started: now,
            completeness: Completeness::new(known_things, now),
            ..Self::default()
        }
    }

    /// The time over which values are measured: `window`, or three periods if that is longer.
    pub fn effective_window(&self, window: Span) -> Span {
        window.max(self.period.or(self.push_interval).unwrap_or_default() * 3)
    }

    pub fn is_stalled(&self, window: Span, now: Time) -> bool {
        now - self.last_view.unwrap_or(self.started) > self.effective_window(window)
    }

    pub fn known_things(&self) -> usize {
        self.completeness.known
    }

    /// The highest recent age of data on arrival, in seconds. Faster polling cannot reduce it.
    pub fn lag(&self) -> f64 {
        let lags = self.views.iter().map(|sample| sample.lag);
        seconds(lags.max().unwrap_or_default())
    }

    pub fn restart(&mut self) {
        self.warmup = Warmup::AtNextView;
    }

    /// Unlike [`restart`](Self::restart), keeps no old statistics in force, so that a source which has
    /// become slower shows at once.
    pub fn forget_timing(&mut self) {
        self.views.drain(..self.views.len().saturating_sub(1));
        (self.measurements).retain(|property, _| *property == Property::Completeness);
    }

    /// While the statistics from before an adaptation are still in force: the rate or the age
    /// since then, which is what a page should show.
    pub fn since_restart(&self, property: &Property) -> Option<f64> {
        let (intervals, span) = self.extent();
        let is_outdated =
            self.warmup == Warmup::Running && self.measurements.contains_key(property);
        if !is_outdated || intervals == 0 || span < Span::seconds(1) {
            return None;
        }
        match property {
            Property::SamplingRate => Some(rounded(60.0 * intervals as f64 / seconds(span), 3)),
            Property::Age => Some(rounded(seconds(span) / intervals as f64 + self.lag(), 3)),
            _ => None,
        }
    }

    pub fn is_warming_up(&self) -> bool {
        self.warmup != Warmup::Done
    }

    pub fn record_poll_time(&mut self, took: Span) {
        let took = seconds(took);
        self.took = Some(self.took.map_or(took, |mean| 0.8 * mean + 0.2 * took));
    }

    pub fn record_view(&mut self, view: ViewMetrics, window: Span, now: Time) {
        self.record_poll_time(view.took);
        self.completeness.record_view(view.things, now);
        self.peak_age = self.peak_age.max(self.age(now));
        if self.warmup == Warmup::AtNextView {
            self.warmup = Warmup::Running;
            self.views.clear();
        }
        if self.views.is_empty() {
            self.peak_age = Span::ZERO;
            self.early_ages = Measurements::default();
        }
        let newest = view.newest.map(|time| time.min(now));
        match (self.newest, newest) {
            (None, None) => self.delay = Some((now, view.took)),
            (Some(before), Some(time)) if time > before => self.delay = Some((now, now - time)),
            _ => {}
        }
        self.newest = self.newest.max(newest);
        self.last_view = Some(now);
        self.first_view.get_or_insert(now);

        let mut sample = ViewSample {
            began: now - view.took,
            serial: 0,
            lag: self.age(now),
        };
        if let Some(last) = self.views.back().copied() {
            sample.began = sample.began.max(last.began);
            sample.serial = last.serial + 1;
            // Merge views that are close together, to bound the memory of a busy source.
            let before_last = self.views.iter().nth_back(1);
            if before_last.is_some_and(|before| (sample.began - before.began) * 100 < window) {
                sample.lag = sample.lag.max(last.lag);
                self.views.pop_back();
            }
        }
        self.views.push_back(sample);
        let (intervals, span) = self.extent();
        // An initial burst says nothing about a publisher's usual interval.
        if self.period.is_none() && intervals > 0 && span * 3 >= window {
            self.push_interval = Some(Span(span.0 / intervals as i64));
        }
    }

    /// Measures each property once. `asked` is the rate that the source was asked for.
    pub fn measure(
        &mut self,
        asked: Option<f64>,
        expect_things: Option<usize>,
        settings: &QoiSettings,
        now: Time,
    ) -> Vec<(Property, WindowStats)> {
        let effective_window = self.effective_window(settings.window);
        let since = self.views.front().map_or(self.started, |first| first.began);
        let (intervals, span) = self.extent();
        let enough = intervals >= if self.period.is_some() { 1 } else { 2 };
        let has_enough_data =
            (enough && span * 3 >= settings.window) || now - since > effective_window;
        if self.warmup == Warmup::Running && has_enough_data {
            self.warmup = Warmup::Done;
            self.measurements
                .retain(|property, _| *property == Property::Completeness);
            self.measurements
                .insert(Property::Age, std::mem::take(&mut self.early_ages));
        }
        let steady = match self.warmup {
            Warmup::Done => true,
            Warmup::AtNextView => has_enough_data,
            Warmup::Running => false,
        };
        while steady
            && self
                .views
                .get(1)
                .is_some_and(|second| now - second.began >= effective_window)
        {
            self.views.pop_front();
        }

        let watched = now - self.first_view.unwrap_or(self.started);
        let whole_views = self.first_view.is_some() && !self.completeness.adds_up();
        let counted = watched >= effective_window
            || (whole_views && watched * 3 >= settings.window)
            || self.measurements.contains_key(&Property::Completeness);
        let completeness = self
            .completeness
            .measure(expect_things, effective_window, now);
        let age = self.peak_age.max(self.age(now));
        self.peak_age = Span::ZERO;
        if !steady {
            self.early_ages.add(seconds(age), now);
        }
        let delay = match self.delay {
            Some((at, delay)) if now - at <= effective_window => seconds(delay),
            _ => rounded(self.took.unwrap_or(0.0), 2),
        };
        let rate = match asked {
            Some(asked) if (self.rate(now) / asked - 1.0).abs() <= JITTER => asked,
            Some(asked) if !steady && self.period.is_some() => asked,
            _ => rounded(self.rate(now), 3),
        };

        let mut stats = Vec::new();
        for (property, value, is_reliable) in [
            (Property::SamplingRate, rate, steady),
            (Property::Age, seconds(age), steady),
            (Property::Latency, delay, steady),
            (Property::Completeness, completeness, counted),
        ] {
            if is_reliable {
                let measurements = self.measurements.entry(property.clone()).or_default();
                measurements.add(value, now);
                stats.push((
                    property,
                    measurements.stats(effective_window, settings.degree, now),
                ));
            } else if !self.measurements.contains_key(&property) {
                stats.push((property, WindowStats::estimate(value)));
            }
        }
        stats
    }

    fn age(&self, now: Time) -> Span {
        now - self.newest.or(self.last_view).unwrap_or(self.started)
    }

    /// The number of intervals between the retained views, and their total length.
    fn extent(&self) -> (u64, Span) {
        match (self.views.front(), self.views.back()) {
            (Some(first), Some(last)) => (last.serial - first.serial, last.began - first.began),
            _ => (0, Span::ZERO),
        }
    }

    /// Views a minute. Once a view is overdue, the rate is what it would be if that view came now.
    fn rate(&self, now: Time) -> f64 {
        let Some(first) = self.views.front() else {
            return 0.0;
        };
        let (intervals, span) = self.extent();
        let waited = seconds(now - first.began) - self.took.unwrap_or(0.0);
        let at_best = 60.0 * (intervals + 1) as f64 / waited.max(1.0e-3);
        match intervals {
            0 => at_best.min(60.0 / seconds(self.effective_window(Span::seconds(1)))),
            _ => at_best.min(60.0 * intervals as f64 / seconds(span)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_since_an_adaptation_is_known_after_one_interval() {
        let (settings, mut monitorlets) = (QoiSettings::default(), Monitorlets::default());
        let poll = |monitorlets: &mut Monitorlets, second: i64| {
            let view = ViewMetrics {
                things: ReportedThings::Count(1),
                newest: None,
                took: Span::ZERO,
            };
            monitorlets.record_view(view, settings.window, Time(second * 1000));
            monitorlets.measure(None, None, &settings, Time(second * 1000));
            monitorlets.since_restart(&Property::SamplingRate)
        };
        monitorlets.period = Some(Span::seconds(30));
        for second in (0..=300).step_by(30) {
            assert_eq!(poll(&mut monitorlets, second), None);
        }
        monitorlets.period = Some(Span::seconds(4));
        monitorlets.restart();
        assert_eq!(poll(&mut monitorlets, 304), None);
        assert_eq!(poll(&mut monitorlets, 308), Some(15.0));
    }
}
