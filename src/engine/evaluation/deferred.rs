//! What the filter can't decide alone: expressions that read earlier events, and groups.
//!
//! The filter holds only the necessary condition of an expression with `previous()` or `ago()`. Its
//! hits are moved out of the matches, to be evaluated once the earlier events are loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::results::{Matches, PastCondition};
use crate::model::Id;
use crate::xpath::{Moment, Requirement, XPath};

#[derive(Default)]
pub(super) struct Deferred {
    past_conditions: HashMap<Id, Arc<PastCondition>>,
    /// The subscriptions that have a `group`, by type. `None` stands for any type.
    grouped: BTreeMap<Option<String>, BTreeSet<Id>>,
}

impl Deferred {
    /// Returns what the filter must hold for the subscription.
    pub fn add_expression(
        &mut self,
        id: Id,
        xpath: XPath,
        condition: impl FnOnce(Vec<Moment>) -> PastCondition,
    ) -> XPath {
        let moments = xpath.moments();
        if moments.is_empty() {
            return xpath;
        }
        (self.past_conditions).insert(id, Arc::new(condition(Vec::from_iter(moments))));
        xpath.without_past(Requirement::Exists)
    }

    pub fn add_grouped(&mut self, id: Id, event_type: Option<String>) {
        self.grouped.entry(event_type).or_default().insert(id);
    }

    pub fn remove(&mut self, id: Id) {
        self.past_conditions.remove(&id);
        self.grouped.retain(|_, ids| {
            ids.remove(&id);
            !ids.is_empty()
        });
    }

    /// Completes the filter's result for an event of this type.
    pub fn apply(&self, event_type: &str, matches: &mut Matches) {
        if !self.past_conditions.is_empty() {
            matches.matched.retain(|id| {
                let Some(condition) = self.past_conditions.get(id) else {
                    return true;
                };
                match condition.moments.contains(&Moment::Previous) {
                    true => matches.change_candidates.push(condition.clone()),
                    false => matches.state_candidates.push(condition.clone()),
                }
                false
            });
        }
        if !self.grouped.is_empty() {
            let grouped = [None, Some(event_type.to_owned())].map(|key| self.grouped.get(&key));
            matches
                .grouped
                .extend(grouped.into_iter().flatten().flatten());
        }
    }
}
