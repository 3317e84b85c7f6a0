//! This site's own value for each aggregate. `things` evaluates the configured XPath expressions on
//! the stored things and reduces them to one number, such as the average load of all hosts.
//! `counts` measures the built-in aggregates.

mod contribution;
mod cooldown;
mod counts;
mod things;

use std::collections::BTreeMap;

use super::builtin::outage_name;
use super::config::FederationSettings;
use crate::dias::WeightedValue;
use crate::model::Time;
use crate::store::{Result, Store};
pub(super) use contribution::{Contribution, Contributions, state_of};
use counts::BuiltinCounts;
use things::TypeReducer;

pub(super) struct LocalValues {
    store: Store,
    types: Vec<TypeReducer>,
    builtins: BuiltinCounts,
}

impl LocalValues {
    pub fn new(settings: &FederationSettings, store: Store) -> Self {
        let mut types: BTreeMap<&str, TypeReducer> = BTreeMap::new();
        for aggregate in &settings.aggregates {
            if let Some(input) = &aggregate.input {
                let new = || TypeReducer::new(&input.event_type, settings.limits);
                types
                    .entry(&input.event_type)
                    .or_insert_with(new)
                    .add_aggregate(&aggregate.name, input);
            }
        }
        Self {
            store,
            types: types.into_values().collect(),
            builtins: BuiltinCounts::default(),
        }
    }

    /// Measures all aggregates. While nothing changes, this costs two small queries.
    pub async fn measure(&mut self) -> Result<Contributions> {
        let mut db = self.store.read().await?;
        let sources = db.source_activity().await?;
        let mut contributions = self.builtins.measure(&mut db, &sources).await?;
        let mut out_types = Vec::new();
        if !self.types.is_empty() && sources.iter().any(|source| !source.is_healthy) {
            out_types = crate::runtime::types_with_outage(&mut db, Time::now()).await?;
        }
        let outage = Contribution {
            selected: WeightedValue::unweighted(1.0),
            ..Contribution::default()
        };
        for things in &mut self.types {
            things.refresh(&mut db, &sources).await?;
            contributions.extend(things.contributions());
            if out_types.contains(&things.event_type) {
                let names = things
                    .contributions()
                    .filter_map(|(name, _)| outage_name(&name));
                contributions.extend(names.map(|name| (name, outage)));
            }
        }
        Ok(contributions)
    }
}
