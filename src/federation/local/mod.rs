//! This node's own values: those of its things, and the built-in counts.

pub(super) mod builtin;
mod things;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::config::Plan;
use crate::dias::{Name, Number, Reading, State};
use crate::store::{Result, Store};
use builtin::Builtins;
use things::Things;

/// What this node gives to one aggregate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Contribution {
    /// Its things of the aggregate's type.
    pub things: usize,
    /// Those of them that gave a number, or were counted.
    pub used: usize,
    /// What they come to.
    pub measured: Option<f64>,
    /// The possible state that stands for that, as the other nodes see it.
    pub selected: Option<Reading>,
}

pub(super) type Contributions = BTreeMap<Name, Contribution>;

pub(super) fn state_of(contributions: &Contributions) -> State {
    let reading = |(name, own): (&Name, &Contribution)| Some((name.clone(), own.selected?));
    State::new(contributions.iter().filter_map(reading).collect())
}

fn unweighted(value: f64) -> Option<Reading> {
    let weight = Number::ONE;
    Number::new(value).map(|value| Reading { value, weight })
}

/// Keeps a job whose cost grows with the database to a tenth of the time.
#[derive(Default)]
struct Rest(Option<Instant>);

impl Rest {
    /// A first pass over all things is no measure of the next.
    const LONGEST: Duration = Duration::from_secs(5);

    fn is_over(&self) -> bool {
        self.0.is_none_or(|until| Instant::now() >= until)
    }

    fn after_work_since(began: Instant) -> Self {
        Self(Some(
            Instant::now() + (began.elapsed() * 9).min(Self::LONGEST),
        ))
    }
}

pub(super) struct Local {
    store: Store,
    types: Vec<Things>,
    builtins: Builtins,
}

impl Local {
    pub fn new(plan: &Plan, store: Store) -> Self {
        let mut types: BTreeMap<&str, Things> = BTreeMap::new();
        for aggregate in &plan.aggregates {
            if let Some(input) = &aggregate.input {
                let new = || Things::new(&input.event_type, plan.limits);
                types
                    .entry(&input.event_type)
                    .or_insert_with(new)
                    .feed(&aggregate.name, input);
            }
        }
        Self {
            store,
            types: types.into_values().collect(),
            builtins: Builtins::default(),
        }
    }

    /// While nothing changes, this costs two small queries.
    pub async fn measure(&mut self) -> Result<Contributions> {
        let mut db = self.store.read().await?;
        let sources = db.activity().await?;
        let mut contributions = self.builtins.measure(&mut db, &sources).await?;
        for things in &mut self.types {
            things.follow(&mut db, &sources).await?;
            contributions.extend(things.contributions());
        }
        Ok(contributions)
    }
}
