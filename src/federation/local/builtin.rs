//! The aggregates that every node has: publishers, subscribers and the rate of events, in all and for each type.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::{Contribution, Contributions, Rest, unweighted};
use crate::dias::Name;
use crate::model::Id;
use crate::store::federation::{Activity, Interest};
use crate::store::{Db, Result};

pub(in crate::federation) const PUBLISHERS: &str = "publishers";
pub(in crate::federation) const SUBSCRIBERS: &str = "subscribers";
pub(in crate::federation) const EVENT_RATE: &str = "event_rate";
/// Between a figure's name and its type.
pub(in crate::federation) const SEPARATOR: char = '/';

/// With the configured aggregates, their figures fit in one state.
const MAX_TYPES: usize = 100;
const RATE_WINDOW: Duration = Duration::from_secs(300);
const RATE_PERIOD: Duration = Duration::from_secs(10);

/// Those that are published as events. The figures for each type are not.
pub(in crate::federation) fn names() -> impl Iterator<Item = Name> {
    [PUBLISHERS, SUBSCRIBERS, EVENT_RATE]
        .into_iter()
        .filter_map(|figure| name(figure, None))
}

pub(in crate::federation) fn name(figure: &str, event_type: Option<&str>) -> Option<Name> {
    let text = event_type.map_or(figure.to_owned(), |event_type| {
        format!("{figure}{SEPARATOR}{event_type}")
    });
    text.try_into().ok()
}

#[derive(Default)]
pub(super) struct Builtins {
    /// The version of the subscriptions that `interests` reflects.
    version: Option<Id>,
    interests: Vec<Interest>,
    rest: Rest,
    rates: Rates,
    /// Counting the interests is left out while they and the sources' types stay as they are.
    subscribers: BTreeMap<Option<String>, usize>,
    selected_rates: BTreeMap<Name, f64>,
}

impl Builtins {
    pub async fn measure(&mut self, db: &mut Db, sources: &[Activity]) -> Result<Contributions> {
        let version = Some(db.catch_up().await?.subscriptions_version);
        if version != self.version && self.rest.is_over() {
            let began = Instant::now();
            self.interests = db.interests().await?;
            self.subscribers.clear();
            (self.version, self.rest) = (version, Rest::after_work_since(began));
        }
        let sources: Vec<&Activity> = sources
            .iter()
            .filter(|source| source.is_publisher)
            .collect();
        self.rates.sample(&sources, Instant::now());

        let types: BTreeSet<&str> = sources
            .iter()
            .map(|source| source.event_type.as_str())
            .collect();
        let mut contributions = Contributions::new();
        for scope in types.into_iter().take(MAX_TYPES).map(Some).chain([None]) {
            let within = sources
                .iter()
                .filter(|source| scope.is_none_or(|scope| source.event_type == scope));
            let publishers = within.clone().filter(|source| source.is_healthy).count();
            for (figure, count) in [
                (PUBLISHERS, publishers),
                (SUBSCRIBERS, self.subscribers(scope)),
            ] {
                let count = count as f64;
                contributions
                    .extend(name(figure, scope).map(|name| (name, contribution(count, count))));
            }
            let rate = self.rates.per_minute(within.map(|source| source.id));
            if let Some((name, rate)) = name(EVENT_RATE, scope).zip(rate) {
                let selected = self.selected_rates.entry(name.clone()).or_default();
                *selected = steady(rate, *selected);
                contributions.insert(name, contribution(rate, *selected));
            }
        }
        Ok(contributions)
    }

    /// The owners with a subscription that can match events of this type.
    fn subscribers(&mut self, scope: Option<&str>) -> usize {
        let count = || {
            let reaches = |interest: &&Interest| {
                scope
                    .zip(interest.event_type.as_deref())
                    .is_none_or(|(scope, wanted)| scope == wanted)
            };
            let owners = self
                .interests
                .iter()
                .filter(reaches)
                .map(|interest| interest.owner);
            owners.collect::<BTreeSet<Id>>().len()
        };
        *self
            .subscribers
            .entry(scope.map(str::to_owned))
            .or_insert_with(count)
    }
}

fn contribution(measured: f64, selected: f64) -> Contribution {
    Contribution {
        measured: Some(measured),
        selected: unweighted(selected),
        ..Contribution::default()
    }
}

/// A rate's possible states have two significant digits, and one holds until it is off by a tenth.
fn steady(rate: f64, held: f64) -> f64 {
    if (rate - held).abs() <= held / 10.0 {
        return held;
    }
    format!("{rate:.1e}").parse().unwrap_or(rate)
}

/// The sources' counts of changes through the window.
#[derive(Default)]
struct Rates(VecDeque<(Instant, BTreeMap<Id, i64>)>);

impl Rates {
    fn sample(&mut self, sources: &[&Activity], now: Instant) {
        if self.0.back().is_none_or(|(at, _)| now - *at >= RATE_PERIOD) {
            self.0.push_back((
                now,
                sources
                    .iter()
                    .map(|source| (source.id, source.changes))
                    .collect(),
            ));
        }
        while self
            .0
            .get(1)
            .is_some_and(|(at, _)| now - *at >= RATE_WINDOW)
        {
            self.0.pop_front();
        }
    }

    /// None until there are two samples.
    fn per_minute(&self, sources: impl Iterator<Item = Id>) -> Option<f64> {
        let ((start, first), (end, last)) = (self.0.front()?, self.0.back()?);
        let growth = |id: Id| Some(last.get(&id)? - first.get(&id).unwrap_or(&0));
        let events: i64 = sources.filter_map(growth).sum();
        (end > start).then(|| events as f64 * 60.0 / (*end - *start).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_that_of_the_last_five_minutes() {
        let (mut rates, start) = (Rates::default(), Instant::now());
        let mut rate_at = |second: u64| {
            let source = Activity {
                id: Id(1),
                event_type: "Host".into(),
                is_publisher: true,
                is_healthy: true,
                has_reported: true,
                changes: 5000 + 2 * second.min(300) as i64,
            };
            rates.sample(&[&source], start + Duration::from_secs(second));
            rates.per_minute([Id(1)].into_iter())
        };
        let rates: Vec<Option<f64>> = (0..=600).map(&mut rate_at).collect();
        assert_eq!(
            [rates[9], rates[10], rates[450], rates[600]],
            [None, Some(120.0), Some(60.0), Some(0.0)]
        );
    }

    #[test]
    fn a_rate_that_wavers_keeps_its_state() {
        assert_eq!(steady(1234.5, 0.0), 1200.0);
        assert_eq!(steady(1300.0, 1200.0), 1200.0);
        assert_eq!(steady(1390.0, 1200.0), 1400.0);
        assert_eq!(steady(0.0, 0.2), 0.0);
    }
}
