//! Which aggregates have been out for long enough that their subscribers should be notified.

use std::collections::BTreeMap;

use crate::dias::{Round, ShortName};
use crate::model::Span;

/// An outage shorter than both of these, such as a peer's restart, notifies nobody.
const DELAY_ROUNDS: Round = 5;
const MIN_DELAY: Span = Span::seconds(3);

#[derive(Default)]
pub(super) struct Outages {
    /// The aggregates that are out, each with the round from which that is reported.
    due: BTreeMap<ShortName, Round>,
    /// Whether the list of outages that was last published is empty. False before the first.
    pub reported_none: bool,
}

impl Outages {
    /// The number of rounds for which an outage goes unreported.
    pub fn delay(round: Span) -> Round {
        DELAY_ROUNDS.max((MIN_DELAY.0 / round.0).unsigned_abs())
    }

    /// An outage that has already begun keeps its round, if that is earlier.
    pub fn begin(&mut self, aggregate: &ShortName, due: Round) {
        let earliest = self.due.entry(aggregate.clone()).or_insert(due);
        *earliest = due.min(*earliest);
    }

    pub fn end(&mut self, aggregate: &ShortName) {
        self.due.remove(aggregate);
    }

    /// The aggregates that are now out; `None` if the empty list is already published. An outage is
    /// published again in each round, for the subscriptions that are new.
    pub fn to_report(&self, now: Round) -> Option<Vec<ShortName>> {
        let due = self.due.iter().filter(|(_, due)| **due <= now);
        let names = Vec::from_iter(due.map(|(name, _)| name.clone()));
        (!names.is_empty() || !self.reported_none).then_some(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_outage_that_lasts_is_reported() {
        let load: ShortName = "load".to_owned().try_into().unwrap();
        let mut outages = Outages::default();
        assert_eq!(outages.to_report(0), Some(Vec::new()));
        outages.reported_none = true;
        outages.begin(&load, 5);
        outages.end(&load);
        outages.begin(&load, 8);
        outages.begin(&load, 9);
        assert_eq!(outages.to_report(7), None);
        assert_eq!(outages.to_report(8), Some(vec![load]));
    }
}
