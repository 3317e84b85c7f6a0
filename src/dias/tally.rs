//! The aggregation functions, over the multiset of one aggregate's readings.

use serde::Serialize;

use super::peer::Name;
use super::state::{Reading, tidy};

/// The result of an aggregate over at least one node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Summary {
    pub nodes: usize,
    pub sum: f64,
    /// Weighted, unless all weights are zero.
    pub average: f64,
    /// The population's, over the nodes' values without their weights.
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
    /// The highest values, and for equal ones the first names.
    pub top: Vec<(Name, f64)>,
}

/// Readings by descending value, and then by node. Results are computed afresh in this order, never adjusted, so
/// that nodes with the same readings agree in every bit, whatever came and went before.
#[derive(Default)]
pub(super) struct Tally(Vec<(Reading, Name)>);

impl Tally {
    const TOP: usize = 10;

    fn find(&self, node: &Name, reading: Reading) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, name)| {
            reading.value.cmp(&other.value).then_with(|| name.cmp(node))
        })
    }

    pub fn add(&mut self, node: &Name, reading: Reading) {
        let (Ok(place) | Err(place)) = self.find(node, reading);
        self.0.insert(place, (reading, node.clone()));
    }

    pub fn remove(&mut self, node: &Name, reading: Reading) {
        if let Ok(place) = self.find(node, reading) {
            self.0.remove(place);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn summary(&self) -> Option<Summary> {
        let (max, min) = (self.0.first()?.0.value.get(), self.0.last()?.0.value.get());
        let readings = || {
            self.0
                .iter()
                .map(|(reading, _)| (reading.value.get(), reading.weight.get()))
        };
        let count = self.0.len() as f64;
        let sum = compensated_sum(readings().map(|(value, _)| value));
        let mean = (sum / count).clamp(min, max);
        let squares = compensated_sum(readings().map(|(value, _)| (value - mean) * (value - mean)));
        let average = weighted_average(readings()).unwrap_or(mean);
        let top = self.0.iter().take(Self::TOP);
        Some(Summary {
            nodes: self.0.len(),
            sum: tidy(sum),
            average: tidy(average).clamp(min, max),
            deviation: tidy((squares / count).sqrt()),
            min,
            max,
            top: top
                .map(|(reading, node)| (node.clone(), reading.value.get()))
                .collect(),
        })
    }
}

/// Of values with their weights. None if all weights are zero.
pub(crate) fn weighted_average(readings: impl Iterator<Item = (f64, f64)> + Clone) -> Option<f64> {
    let weights = compensated_sum(readings.clone().map(|(_, weight)| weight));
    (weights > 0.0)
        .then(|| compensated_sum(readings.map(|(value, weight)| value * weight)) / weights)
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
    use crate::dias::Number;

    fn entry(node: &str, value: f64, weight: f64) -> (Name, Reading) {
        let (value, weight) = (Number::new(value).unwrap(), Number::new(weight).unwrap());
        (
            node.to_owned().try_into().unwrap(),
            Reading { value, weight },
        )
    }

    fn tally(entries: &[(Name, Reading)]) -> Tally {
        let mut tally = Tally::default();
        entries
            .iter()
            .for_each(|(node, reading)| tally.add(node, *reading));
        tally
    }

    #[test]
    fn the_functions_are_right_also_after_the_maximum_leaves() {
        let entries = [
            entry("pisa", 0.5, 1.0),
            entry("roma", 0.4, 1.0),
            entry("bari", 0.9, 1.0),
        ];
        let mut tally = tally(&entries);
        let all = tally.summary().unwrap();
        assert_eq!(
            (all.nodes, all.sum, all.average, all.min, all.max),
            (3, 1.8, 0.6, 0.4, 0.9)
        );
        assert!((all.deviation - 0.216_024_689_9).abs() < 1e-9);
        let top: Vec<_> = all.top.iter().map(|(node, _)| node.as_str()).collect();
        assert_eq!(top, ["bari", "pisa", "roma"]);
        tally.remove(&entries[2].0, entries[2].1);
        assert_eq!(tally.summary().unwrap().max, 0.5);
        assert_eq!(Tally::default().summary(), None);
    }

    #[test]
    fn weights_move_only_the_average() {
        let weighted = tally(&[entry("a", 0.9, 300.0), entry("b", 0.1, 100.0)])
            .summary()
            .unwrap();
        assert_eq!(
            (weighted.sum, weighted.average, weighted.deviation),
            (1.0, 0.7, 0.4)
        );
        let weightless = tally(&[entry("a", 0.9, 0.0), entry("b", 0.1, 0.0)])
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
        let summary = tally(&entries).summary().unwrap();
        assert_eq!(
            (summary.sum, summary.deviation, summary.top.len()),
            (1.3, 0.0, 10)
        );
        assert_eq!(summary.top[0].0.as_str(), "a");
    }

    #[test]
    fn history_leaves_no_trace() {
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
        let expected = tally(&entries).summary();
        random.shuffle(&mut entries);
        let giant = entry("giant", 1e99, 1e99);
        entries.insert(100, giant.clone());
        let mut tally = tally(&entries);
        tally.remove(&giant.0, giant.1);
        assert_eq!(tally.summary(), expected);
        assert_eq!(compensated_sum([1e30, 1.0, -1e30].into_iter()), 1.0);
    }
}
