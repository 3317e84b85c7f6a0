//! How a caller of the filter shares out steps among subscriptions.

use super::program::QueryId;

/// Decides how many steps each query may take, and is told how many it took. A query stands for all
/// subscriptions that have its expression.
///
/// The filter asks only once an event has used up [`UNMETERED_STEPS`], so an event that the indexes
/// decide costs no call.
pub(crate) trait Meter {
    /// With 0, the subscriptions are left undecided.
    fn allowed_steps(&mut self, subscriptions: &[u64]) -> u64;
    fn charge(&mut self, subscriptions: &[u64], steps: u64);
}

const UNMETERED_STEPS: u64 = 2000;

/// The steps of one search.
pub(crate) struct StepBudget<'a> {
    /// The most that one query may take.
    pub max: u64,
    /// What is left of the steps that the meter is not asked for.
    pub unmetered: u64,
    meter: Option<&'a mut dyn Meter>,
    subscriptions_of: &'a dyn Fn(QueryId) -> &'a [u64],
}

impl<'a> StepBudget<'a> {
    pub fn new(
        max: u64,
        meter: Option<&'a mut (dyn Meter + '_)>,
        subscriptions_of: &'a dyn Fn(QueryId) -> &'a [u64],
    ) -> Self {
        Self {
            max,
            unmetered: UNMETERED_STEPS.min(max / 4),
            meter: meter.map(|meter| meter as _),
            subscriptions_of,
        }
    }

    pub fn allowed(&mut self, query: QueryId) -> u64 {
        let meter = self.meter.as_mut();
        meter.map_or(self.max, |meter| {
            meter.allowed_steps((self.subscriptions_of)(query))
        })
    }

    pub fn charge(&mut self, query: QueryId, steps: u64) {
        if let Some(meter) = &mut self.meter {
            meter.charge((self.subscriptions_of)(query), steps);
        }
    }
}
