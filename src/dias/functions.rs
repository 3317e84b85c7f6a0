//! The aggregation functions, over the nodes' values for one aggregate.

use super::peer::ShortName;
use super::state::{WeightedValue, round_noise};

/// The result of an aggregate over at least one node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AggregateSummary {
    pub nodes: usize,
    pub sum: f64,
    /// Weighted, unless all weights are zero.
    pub average: f64,
    /// The population standard deviation of the nodes' values, without their weights.
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
    /// The highest values. Ties go to the node whose name sorts first.
    pub top: Vec<(ShortName, f64)>,
}

/// One aggregate's values, sorted in descending order and then by node. Results are always
/// recomputed in this order, so nodes with the same values agree in every bit, whatever was added
/// and removed before.
#[derive(Default)]
pub(super) struct SortedValues(Vec<(WeightedValue, ShortName)>);

impl SortedValues {
    const TOP: usize = 10;

    fn find(&self, node: &ShortName, weighted: WeightedValue) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, name)| {
            weighted
                .value
                .cmp(&other.value)
                .then_with(|| name.cmp(node))
        })
    }

    pub fn add(&mut self, node: &ShortName, weighted: WeightedValue) {
        let (Ok(index) | Err(index)) = self.find(node, weighted);
        self.0.insert(index, (weighted, node.clone()));
    }

    pub fn remove(&mut self, node: &ShortName, weighted: WeightedValue) {
        if let Ok(index) = self.find(node, weighted) {
            self.0.remove(index);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn summary(&self) -> Option<AggregateSummary> {
        let (max, min) = (self.0.first()?.0.value.get(), self.0.last()?.0.value.get());
        let pairs = || {
            self.0
                .iter()
                .map(|(weighted, _)| (weighted.value.get(), weighted.weight.get()))
        };
        let count = self.0.len() as f64;
        let sum = compensated_sum(pairs().map(|(value, _)| value));
        let mean = (sum / count).clamp(min, max);
        let squares = compensated_sum(pairs().map(|(value, _)| (value - mean) * (value - mean)));
        let average = weighted_average(pairs()).unwrap_or(mean);
        let top = self.0.iter().take(Self::TOP);
        Some(AggregateSummary {
            nodes: self.0.len(),
            sum: round_noise(sum),
            average: round_noise(average).clamp(min, max),
            deviation: round_noise((squares / count).sqrt()),
            min,
            max,
            top: top
                .map(|(weighted, node)| (node.clone(), weighted.value.get()))
                .collect(),
        })
    }
}

/// The average of `(value, weight)` pairs, or `None` if all weights are zero.
pub(crate) fn weighted_average(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Option<f64> {
    let weights = compensated_sum(pairs.clone().map(|(_, weight)| weight));
    (weights > 0.0).then(|| compensated_sum(pairs.map(|(value, weight)| value * weight)) / weights)
}

/// Neumaier's sum: small terms are not lost beside large ones.
pub(crate) fn compensated_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (mut sum, mut lost) = (0.0_f64, 0.0);
    for term in terms {
        let next = sum + term;
        lost += if sum.abs() >= term.abs() {
            (sum - next) + term
        } else {
            (term - next) + sum
        };
        sum = next;
    }
    sum + lost
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dias::BoundedNumber;

    fn entry(node: &str, value: f64, weight: f64) -> (ShortName, WeightedValue) {
        let (value, weight) = (
            BoundedNumber::new(value).unwrap(),
            BoundedNumber::new(weight).unwrap(),
        );
        (
            node.to_owned().try_into().unwrap(),
            WeightedValue { value, weight },
        )
    }

    fn sorted(entries: &[(ShortName, WeightedValue)]) -> SortedValues {
        let mut values = SortedValues::default();
        entries
            .iter()
            .for_each(|(node, weighted)| values.add(node, *weighted));
        values
    }

    #[test]
    fn the_functions_are_right_also_after_the_maximum_leaves() {
        let entries = [
            entry("pisa", 0.5, 1.0),
            entry("roma", 0.4, 1.0),
            entry("bari", 0.9, 1.0),
        ];
        let mut values = sorted(&entries);
        let all = values.summary().unwrap();
        assert_eq!(
            (all.nodes, all.sum, all.average, all.min, all.max),
            (3, 1.8, 0.6, 0.4, 0.9)
        );
        assert!((all.deviation - 0.216_024_689_9).abs() < 1e-9);
        let top: Vec<_> = all.top.iter().map(|(node, _)| node.as_str()).collect();
        assert_eq!(top, ["bari", "pisa", "roma"]);
        values.remove(&entries[2].0, entries[2].1);
        assert_eq!(values.summary().unwrap().max, 0.5);
        assert_eq!(SortedValues::default().summary(), None);
    }

    #[test]
    fn weights_move_only_the_average() {
        let weighted = sorted(&[entry("a", 0.9, 300.0), entry("b", 0.1, 100.0)])
            .summary()
            .unwrap();
        assert_eq!(weighted.sum, 1.0);
        assert_eq!(weighted.average, 0.7);
        assert_eq!(weighted.deviation, 0.4);
        let weightless = sorted(&[entry("a", 0.9, 0.0), entry("b", 0.1, 0.0)])
            .summary()
            .unwrap();
        assert_eq!(weightless.average, 0.5);
    }

    #[test]
    fn equal_values_do_not_deviate_and_the_top_has_ten() {
        let entries: Vec<_> = ('a'..='m')
            .rev()
            .map(|c| entry(&c.to_string(), 0.1, 1.0))
            .collect();
        let summary = sorted(&entries).summary().unwrap();
        assert_eq!(summary.sum, 1.3);
        assert_eq!(summary.deviation, 0.0);
        assert_eq!(summary.top.len(), 10);
        assert_eq!(summary.top[0].0.as_str(), "a");
    }

    #[test]
    fn results_do_not_depend_on_the_order_of_changes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut entries: Vec<_> = (0..200)
            .map(|i| {
                entry(
                    &format!("n{i}"),
                    (random.f64() - 0.5) * 10_f64.powi(i % 30),
                    random.f64(),
                )
            })
            .collect();
        let expected = sorted(&entries).summary();
        random.shuffle(&mut entries);
        let giant = entry("giant", 1e99, 1e99);
        entries.insert(100, giant.clone());
        let mut values = sorted(&entries);
        values.remove(&giant.0, giant.1);
        assert_eq!(values.summary(), expected);
        assert_eq!(compensated_sum([1e30, 1.0, -1e30].into_iter()), 1.0);
    }
}
