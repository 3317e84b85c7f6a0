//! Measures the built-in aggregates: publishers, subscribers and the event rate, in total and for
//! each type.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::contribution::{Contribution, Contributions};
use super::cooldown::Cooldown;
use crate::dias::{ShortName, WeightedValue};
use crate::federation::builtin::{EVENT_RATE, PUBLISHERS, SUBSCRIBERS, name};
use crate::model::Id;
use crate::store::federation::{SourceActivity, SubscribedType};
use crate::store::{Db, Result};

/// Limited so that the types' values and the configured aggregates fit in one state.
const MAX_TYPES: usize = 100;
const RATE_WINDOW: Duration = Duration::from_secs(300);
const RATE_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct BuiltinCounts {
    /// The version of the subscriptions that `subscribed` reflects.
    version: Option<Id>,
    subscribed: Vec<SubscribedType>,
    cooldown: Cooldown,
    rates: EventRates,
    /// The cached number of subscribers for each type. It is cleared when `subscribed` changes.
    subscribers: BTreeMap<Option<String>, usize>,
    selected_rates: BTreeMap<ShortName, f64>,
}

impl BuiltinCounts {
    pub async fn measure(
        &mut self,
        db: &mut Db,
        sources: &[SourceActivity],
    ) -> Result<Contributions> {
        let version = Some(db.catch_up().await?.subscriptions_version);
        if version != self.version && self.cooldown.is_over() {
            let began = Instant::now();
            self.subscribed = db.subscribed_types().await?;
            self.subscribers.clear();
            (self.version, self.cooldown) = (version, Cooldown::after_work_since(began));
        }
        let sources: Vec<&SourceActivity> = sources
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
            for (aggregate, count) in [
                (PUBLISHERS, publishers),
                (SUBSCRIBERS, self.subscribers(scope)),
            ] {
                let count = count as f64;
                contributions
                    .extend(name(aggregate, scope).map(|name| (name, contribution(count, count))));
            }
            let rate = self.rates.per_minute(within.map(|source| source.id));
            if let Some((name, rate)) = name(EVENT_RATE, scope).zip(rate) {
                let selected = self.selected_rates.entry(name.clone()).or_default();
                *selected = select_rate(rate, *selected);
                contributions.insert(name, contribution(rate, *selected));
            }
        }
        Ok(contributions)
    }

    /// The number of owners with a subscription that can match events of this type.
    fn subscribers(&mut self, scope: Option<&str>) -> usize {
        let count = || {
            let can_match = |subscribed: &&SubscribedType| {
                scope
                    .zip(subscribed.event_type.as_deref())
                    .is_none_or(|(scope, wanted)| scope == wanted)
            };
            let owners = self
                .subscribed
                .iter()
                .filter(can_match)
                .map(|subscribed| subscribed.owner);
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
        selected: WeightedValue::unweighted(selected),
        ..Contribution::default()
    }
}

/// Selects a rate's state. States have two significant digits, and `held` stays until it is off by
/// a tenth.
fn select_rate(rate: f64, held: f64) -> f64 {
    if (rate - held).abs() <= held / 10.0 {
        return held;
    }
    format!("{rate:.1e}").parse().unwrap_or(rate)
}

/// Samples of the sources' change counters over the window.
#[derive(Default)]
struct EventRates(VecDeque<(Instant, BTreeMap<Id, i64>)>);

impl EventRates {
    fn sample(&mut self, sources: &[&SourceActivity], now: Instant) {
        if self.0.back().is_none_or(|(at, _)| now - *at >= RATE_PERIOD) {
            let counters = sources.iter().map(|source| (source.id, source.changes));
            self.0.push_back((now, counters.collect()));
        }
        while self
            .0
            .get(1)
            .is_some_and(|(at, _)| now - *at >= RATE_WINDOW)
        {
            self.0.pop_front();
        }
    }

    /// The sources' changes a minute, or `None` until there are two samples.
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
        let (mut rates, start) = (EventRates::default(), Instant::now());
        let mut rate_at = |second: u64| {
            let source = SourceActivity {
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
    fn a_rate_that_fluctuates_keeps_its_state() {
        assert_eq!(select_rate(1234.5, 0.0), 1200.0);
        assert_eq!(select_rate(1300.0, 1200.0), 1200.0);
        assert_eq!(select_rate(1390.0, 1200.0), 1400.0);
        assert_eq!(select_rate(0.0, 0.2), 0.0);
    }
}
