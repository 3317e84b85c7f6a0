//! The monitorlets of one source, which all feed on its views.

use std::collections::{BTreeMap, VecDeque};

use super::completeness::Completeness;
use super::{Measurements, Reading, Things};
use crate::model::{Span, Time};
use crate::qoi::Settings;
use crate::qoi::property::{Property, rounded};

/// A good view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View<'a> {
    pub things: Things<'a>,
    /// The newest `time` among its events, if the source has that key.
    pub newest: Option<Time>,
    /// Since its poll or push began.
    pub took: Span,
}

/// A rate this close to what was asked for is that rate, with the jitter of timers.
const JITTER: f64 = 0.05;

/// The last of a few views that came close together.
#[derive(Clone, Copy, Debug)]
struct Seen {
    began: Time,
    serial: u64,
    /// The most that their data was old when it came.
    lag: Span,
}

/// Measuring starts anew when a source is adapted, so that its past does not delay the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Renewal {
    Done,
    AtNextView,
    /// The old readings stand until there are views enough for new ones.
    Gathering,
}

#[derive(Debug)]
pub(in crate::qoi) struct Monitorlets {
    /// The period of a polled source.
    pub period: Option<Span>,
    /// The mean time between a pushing source's views.
    pub habit: Option<Span>,
    /// The running mean of the seconds that a poll takes.
    pub took: Option<f64>,
    pub last_view: Option<Time>,
    /// The newest `time`.
    pub newest: Option<Time>,
    started: Time,
    first_view: Option<Time>,
    /// The views of the window, and one before it.
    views: VecDeque<Seen>,
    renewal: Renewal,
    /// The highest age since the last measurement, which would miss the tips of a saw's teeth.
    peak_age: Span,
    /// Ages while views are gathered, so that the first reading spans whole periods.
    early_ages: Measurements,
    /// When news last came, and how long after it happened.
    delay: Option<(Time, Span)>,
    completeness: Completeness,
    measurements: BTreeMap<Property, Measurements>,
}

fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}

impl Monitorlets {
    pub fn new(habit: Option<Span>, known_things: usize, now: Time) -> Self {
        Self {
            period: None,
            habit,
            took: None,
            last_view: None,
            newest: None,
            started: now,
            first_view: None,
            views: VecDeque::new(),
            renewal: Renewal::Gathering,
            peak_age: Span::ZERO,
            early_ages: Measurements::default(),
            delay: None,
            completeness: Completeness::new(known_things, now),
            measurements: BTreeMap::new(),
        }
    }

    /// What is measured over: `window`, or three periods if that is longer.
    pub fn horizon(&self, window: Span) -> Span {
        window.max(self.period.or(self.habit).unwrap_or_default() * 3)
    }

    pub fn is_stalled(&self, window: Span, now: Time) -> bool {
        now - self.last_view.unwrap_or(self.started) > self.horizon(window)
    }

    pub fn known_things(&self) -> usize {
        self.completeness.known
    }

    /// The seconds that data has lately been old on arrival, which no faster polling can mend.
    pub fn lag(&self) -> f64 {
        seconds(
            self.views
                .iter()
                .map(|seen| seen.lag)
                .max()
                .unwrap_or_default(),
        )
    }

    pub fn renew(&mut self) {
        self.renewal = Renewal::AtNextView;
    }

    pub fn is_renewing(&self) -> bool {
        self.renewal != Renewal::Done
    }

    pub fn time_poll(&mut self, took: Span) {
        self.took = Some(
            self.took
                .map_or(seconds(took), |mean| 0.8 * mean + 0.2 * seconds(took)),
        );
    }

    pub fn see(&mut self, view: View, window: Span, now: Time) {
        self.time_poll(view.took);
        self.completeness.see(view.things, now);
        self.peak_age = self.peak_age.max(self.age(now));
        if self.renewal == Renewal::AtNextView {
            self.renewal = Renewal::Gathering;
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

        let mut seen = Seen {
            began: now - view.took,
            serial: 0,
            lag: self.age(now),
        };
        if let Some(last) = self.views.back().copied() {
            seen.began = seen.began.max(last.began);
            seen.serial = last.serial + 1;
            // A busy source takes no more room than a calm one.
            let before_last = self.views.iter().nth_back(1);
            if before_last.is_some_and(|before| (seen.began - before.began) * 100 < window) {
                seen.lag = seen.lag.max(last.lag);
                self.views.pop_back();
            }
        }
        self.views.push_back(seen);
        let (intervals, span) = self.extent();
        // A first burst says nothing of a publisher's habit.
        if self.period.is_none() && intervals > 0 && span * 3 >= window {
            self.habit = Some(Span(span.0 / intervals as i64));
        }
    }

    /// Takes a measurement of each property. `asked` is the rate that the source should have.
    pub fn measure(
        &mut self,
        asked: Option<f64>,
        expect_things: Option<usize>,
        settings: &Settings,
        now: Time,
    ) -> Vec<(Property, Reading)> {
        let horizon = self.horizon(settings.window);
        let since = self.views.front().map_or(self.started, |first| first.began);
        let (intervals, span) = self.extent();
        let enough = intervals >= if self.period.is_some() { 1 } else { 2 };
        let ripe = (enough && span * 3 >= settings.window) || now - since > horizon;
        if self.renewal == Renewal::Gathering && ripe {
            self.renewal = Renewal::Done;
            self.measurements
                .retain(|property, _| *property == Property::Completeness);
            self.measurements
                .insert(Property::Age, std::mem::take(&mut self.early_ages));
        }
        let steady = match self.renewal {
            Renewal::Done => true,
            Renewal::AtNextView => ripe,
            Renewal::Gathering => false,
        };
        while steady
            && self
                .views
                .get(1)
                .is_some_and(|second| now - second.began >= horizon)
        {
            self.views.pop_front();
        }

        let watched = now - self.first_view.unwrap_or(self.started);
        let whole_views = self.first_view.is_some() && !self.completeness.adds_up();
        let counted = watched >= horizon
            || (whole_views && watched * 3 >= settings.window)
            || self.measurements.contains_key(&Property::Completeness);
        let completeness = self.completeness.measure(expect_things, horizon, now);
        let age = self.peak_age.max(self.age(now));
        self.peak_age = Span::ZERO;
        if !steady {
            self.early_ages.add(seconds(age), now);
        }
        let delay = match self.delay {
            Some((at, delay)) if now - at <= horizon => seconds(delay),
            _ => rounded(self.took.unwrap_or(0.0), 2),
        };
        let rate = match asked {
            Some(asked) if (self.rate(now) / asked - 1.0).abs() <= JITTER => asked,
            Some(asked) if !steady && self.period.is_some() => asked,
            _ => rounded(self.rate(now), 3),
        };

        let mut readings = Vec::new();
        for (property, value, sound) in [
            (Property::SamplingRate, rate, steady),
            (Property::Age, seconds(age), steady),
            (Property::Latency, delay, steady),
            (Property::Completeness, completeness, counted),
        ] {
            if sound {
                let measurements = self.measurements.entry(property.clone()).or_default();
                measurements.add(value, now);
                readings.push((
                    property,
                    measurements.reading(horizon, settings.degree, now),
                ));
            } else if !self.measurements.contains_key(&property) {
                readings.push((property, Reading::guess(value)));
            }
        }
        readings
    }

    fn age(&self, now: Time) -> Span {
        now - self.newest.or(self.last_view).unwrap_or(self.started)
    }

    /// The number of intervals between the views kept, and their length together.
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
            0 => at_best.min(60.0 / seconds(self.horizon(Span::seconds(1)))),
            _ => at_best.min(60.0 * intervals as f64 / seconds(span)),
        }
    }
}
