//! Reducing the things of one type to a value for each aggregate. Only things that have changed are read and parsed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use smallvec::{SmallVec, smallvec};

use super::contribution::Contribution;
use super::cooldown::Cooldown;
use crate::dias::{
    BoundedNumber, Selector, ShortName, WeightedValue, compensated_sum, weighted_average,
};
use crate::federation::config::{AggregateInput, Reduce};
use crate::model::{Id, Limits, Time};
use crate::store::federation::SourceActivity;
use crate::store::{Db, Result};
use crate::xml::Document;
use crate::xml::read;
use crate::xpath::{Environment, Value, XPath, read_number};

const EVENTS_PER_BATCH: usize = 100;
/// How often expressions that use `now()` are evaluated again for things that have not changed.
const REEVALUATE_PERIOD: Duration = Duration::from_secs(60);

/// One thing's `(value, weight)` pairs for one aggregate.
type Samples = SmallVec<[(f64, f64); 1]>;

struct CachedThing {
    digest: i64,
    /// One for each reducer.
    samples: SmallVec<[Samples; 1]>,
}

struct Reducer {
    aggregate: ShortName,
    input: AggregateInput,
    selector: Selector,
    contribution: Contribution,
}

pub(super) struct TypeReducer {
    pub event_type: String,
    limits: Limits,
    reducers: Vec<Reducer>,
    things: BTreeMap<Id, CachedThing>,
    /// The type's sources that have had a view, with their change counters at the last update of
    /// `things`.
    sources_seen: Vec<(Id, i64)>,
    all_evaluated: Instant,
    cooldown: Cooldown,
}

impl TypeReducer {
    pub fn new(event_type: &str, limits: Limits) -> Self {
        Self {
            event_type: event_type.to_owned(),
            limits,
            reducers: Vec::new(),
            things: BTreeMap::new(),
            sources_seen: Vec::new(),
            all_evaluated: Instant::now(),
            cooldown: Cooldown::default(),
        }
    }

    pub fn add_aggregate(&mut self, aggregate: &ShortName, input: &AggregateInput) {
        self.reducers.push(Reducer {
            aggregate: aggregate.clone(),
            input: input.clone(),
            selector: Selector::new(input.states.clone(), input.hysteresis),
            contribution: Contribution::default(),
        });
    }

    pub fn contributions(&self) -> impl Iterator<Item = (ShortName, Contribution)> {
        self.reducers
            .iter()
            .map(|reducer| (reducer.aggregate.clone(), reducer.contribution))
    }

    fn uses_now(&self) -> bool {
        let inputs = self.reducers.iter().map(|reducer| &reducer.input);
        inputs
            .flat_map(|input| input.value.iter().chain(&input.weight))
            .any(XPath::uses_now)
    }

    pub async fn refresh(&mut self, db: &mut Db, sources: &[SourceActivity]) -> Result<()> {
        let own = sources
            .iter()
            .filter(|source| source.event_type == self.event_type);
        let reporting = own.filter(|source| source.has_reported || source.changes > 0);
        let latest: Vec<(Id, i64)> = reporting
            .map(|source| (source.id, source.changes))
            .collect();
        let is_stale = self.uses_now() && self.all_evaluated.elapsed() >= REEVALUATE_PERIOD;
        if !(self.cooldown.is_over() && (is_stale || latest != self.sources_seen)) {
            return Ok(());
        }
        let began = Instant::now();
        let mut present = db.thing_digests(&self.event_type).await?;
        present.sort_unstable_by_key(|thing| thing.id);
        self.things
            .retain(|id, _| present.binary_search_by_key(id, |thing| thing.id).is_ok());
        present.retain(|thing| {
            is_stale
                || self
                    .things
                    .get(&thing.id)
                    .is_none_or(|known| known.digest != thing.digest)
        });
        for changed in present.chunks(EVENTS_PER_BATCH) {
            let ids: Vec<Id> = changed.iter().map(|thing| thing.id).collect();
            let events = db.events_with_digests(&ids).await?;
            tokio::task::block_in_place(|| {
                for event in events {
                    let (digest, samples) = (event.digest, self.sample(&event.xml));
                    self.things
                        .insert(event.id, CachedThing { digest, samples });
                }
            });
        }
        for (index, reducer) in self.reducers.iter_mut().enumerate() {
            let samples = self.things.values().map(|thing| &thing.samples[index]);
            reducer.reduce(samples, !latest.is_empty());
        }
        if is_stale {
            self.all_evaluated = began;
        }
        self.sources_seen = latest;
        self.cooldown = Cooldown::after_work_since(began);
        Ok(())
    }

    fn sample(&self, xml: &str) -> SmallVec<[Samples; 1]> {
        let document = read::parse(xml, &self.limits).ok();
        let environment = Environment {
            now: Time::now(),
            steps: self.limits.steps,
        };
        let sample = |reducer: &Reducer| sample(&reducer.input, document.as_ref()?, environment);
        self.reducers
            .iter()
            .map(|reducer| sample(reducer).unwrap_or_default())
            .collect()
    }
}

/// Evaluates an aggregate's expressions on one event. Each node of a node-set is a separate value.
/// Weights are paired with values if there are as many; otherwise the first weight applies to all.
fn sample(input: &AggregateInput, event: &Document, environment: Environment) -> Option<Samples> {
    let numbers = |expression: &XPath| -> Option<SmallVec<[f64; 1]>> {
        Some(match expression.evaluate(event.root(), environment).ok()? {
            Value::Nodes(nodes) => nodes
                .iter()
                .map(|node| read_number(&node.text(), false))
                .collect(),
            Value::Number(number) => smallvec![number],
            Value::Boolean(truth) => smallvec![f64::from(truth)],
            Value::String(text) => smallvec![read_number(&text, false)],
        })
    };
    let values = match (&input.value, input.reduce) {
        (None, _) => smallvec![1.0],
        (Some(condition), Reduce::Count) => {
            let holds = condition
                .evaluate(event.root(), environment)
                .ok()?
                .boolean();
            holds.then(|| smallvec![1.0])?
        }
        (Some(value), _) => numbers(value)?,
    };
    let weights = input
        .weight
        .as_ref()
        .map_or(Some(smallvec![1.0]), numbers)?;
    let usable = |(index, value): (usize, &f64)| {
        let weight = weights.get(if weights.len() == values.len() {
            index
        } else {
            0
        })?;
        (BoundedNumber::new(*value).is_some()
            && BoundedNumber::new(*weight).is_some()
            && *weight >= 0.0)
            .then_some((*value, *weight))
    };
    Some(values.iter().enumerate().filter_map(usable).collect())
}

impl Reducer {
    /// With no things, a count is 0 once a source has reported, and any other function has no
    /// value.
    fn reduce<'a>(&mut self, things: impl Iterator<Item = &'a Samples> + Clone, has_source: bool) {
        let samples = things.clone().flatten().copied();
        let values = samples.clone().map(|(value, _)| value);
        let count = samples.clone().count();
        let sum = (count > 0).then(|| compensated_sum(values.clone()));
        let measured = match self.input.reduce {
            Reduce::Sum => sum,
            Reduce::Avg => weighted_average(samples.clone()).or(sum.map(|sum| sum / count as f64)),
            Reduce::Min => values.reduce(f64::min),
            Reduce::Max => values.reduce(f64::max),
            Reduce::Count => has_source.then_some(count as f64),
        };
        let weight = match self.input.weight {
            Some(_) => BoundedNumber::new(compensated_sum(samples.map(|(_, weight)| weight))),
            None => Some(BoundedNumber::ONE),
        };
        let value = measured
            .and_then(BoundedNumber::new)
            .map(|measured| self.selector.select(measured));
        self.contribution = Contribution {
            things: things.clone().count(),
            used: things.filter(|samples| !samples.is_empty()).count(),
            measured,
            selected: value
                .zip(weight)
                .map(|(value, weight)| WeightedValue { value, weight }),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Language;
    use crate::model::Namespaces;

    /// Returns the site's value and weight.
    fn reduce(reduce: Reduce, value: &str, weight: &str, events: &[&str]) -> Option<(f64, f64)> {
        let language = Language {
            namespaces: Namespaces::new(),
            limits: Limits::default(),
        };
        let parse = |text: &str| language.parse(text, &Namespaces::new(), false).ok();
        let (value, weight) = (parse(value), parse(weight));
        let input = AggregateInput {
            event_type: "Site".into(),
            value,
            weight,
            reduce,
            states: None,
            hysteresis: 0.0,
        };
        let mut things = TypeReducer::new("Site", language.limits);
        things.add_aggregate(&"a".to_owned().try_into().unwrap(), &input);
        let samples: Vec<Samples> = events
            .iter()
            .map(|xml| things.sample(xml).remove(0))
            .collect();
        things.reducers[0].reduce(samples.iter(), true);
        let selected = things.reducers[0].contribution.selected?;
        Some((selected.value.get(), selected.weight.get()))
    }

    const SITES: [&str; 4] = [
        "<s><d load='0.1' size='100'/><d load='0.2' size='100'/></s>",
        "<s><d load='9e-1' size='200'/></s>",
        "<s><d load='n/a' size='50'/></s>",
        "<s/>",
    ];

    #[test]
    fn every_number_is_reduced_and_all_else_left_out() {
        for (how, value, expected) in [
            (Reduce::Sum, "//@load", 1.2),
            (Reduce::Avg, "//@load", 0.4),
            (Reduce::Min, "//@load", 0.1),
            (Reduce::Max, "//@load", 0.9),
            (Reduce::Max, "1 div count(//d)", 1.0),
            (Reduce::Avg, "//@load > 0.5", 0.25),
            (Reduce::Count, "", 4.0),
            (Reduce::Count, "//@load", 3.0),
            (Reduce::Count, "//@load > 0.5", 1.0),
            (Reduce::Count, "//absent", 0.0),
        ] {
            assert_eq!(
                reduce(how, value, "", &SITES),
                Some((expected, 1.0)),
                "{how:?} {value}"
            );
        }
        assert_eq!(reduce(Reduce::Sum, "//absent", "", &SITES), None);
    }

    #[test]
    fn a_sites_weight_is_the_sum_of_its_values_weights() {
        assert_eq!(
            reduce(Reduce::Avg, "//@load", "//@size", &SITES),
            Some((0.525, 400.0))
        );
        assert_eq!(
            reduce(Reduce::Avg, "//@load", "0", &SITES),
            Some((0.4, 0.0))
        );
        assert_eq!(reduce(Reduce::Avg, "//@load", "-1", &SITES), None);
    }
}
