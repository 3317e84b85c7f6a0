//! Possible states: a fluctuating measurement is rounded to one of a few values, so that it seldom
//! has to be sent.

use std::collections::VecDeque;

use serde::Deserialize;

use super::state::{BoundedNumber, round_noise};

/// Written `{ step = 0.01 }`, `{ values = [0, 0.5, 1] }` or `{ kmeans = 5 }`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PossibleStates {
    /// The multiples of a step.
    Step(f64),
    Values(Vec<f64>),
    /// This many centroids of the node's own history.
    Kmeans(usize),
}

impl PossibleStates {
    const MAX_CENTROIDS: usize = 64;

    pub fn validate(&self) -> Result<(), String> {
        let is_number = |value: &f64| BoundedNumber::new(*value).is_some();
        match self {
            Self::Step(step) if !(is_number(step) && *step > 0.0) => {
                Err("step must be a number above 0".to_owned())
            }
            Self::Values(values) if values.is_empty() || !values.iter().all(is_number) => {
                Err("values must be a list of at least one number".to_owned())
            }
            Self::Kmeans(count) if !(1..=Self::MAX_CENTROIDS).contains(count) => {
                Err(format!("kmeans must be 1 to {}", Self::MAX_CENTROIDS))
            }
            _ => Ok(()),
        }
    }
}

/// Follows a measurement, and selects a possible state for it.
pub(crate) struct Selector {
    /// `None` makes every value a possible state.
    states: Option<PossibleStates>,
    /// How far past the midpoint between two states a value must go, as a share of their distance. Below 0.5.
    hysteresis: f64,
    clusters: Clusters,
    selected: Option<f64>,
}

impl Selector {
    pub fn new(states: Option<PossibleStates>, hysteresis: f64) -> Self {
        Self {
            states,
            hysteresis,
            clusters: Clusters::default(),
            selected: None,
        }
    }

    pub fn select(&mut self, measured: BoundedNumber) -> BoundedNumber {
        let value = measured.get();
        if let Some(PossibleStates::Kmeans(count)) = self.states {
            self.clusters.observe(value, count);
        }
        let nearest = self.nearest(value);
        let still_holds =
            |held: &f64| self.nearest(value + (held - nearest) * self.hysteresis) == *held;
        let selected = self.selected.filter(still_holds).unwrap_or(nearest);
        self.selected = Some(selected);
        BoundedNumber::new(selected).unwrap_or(measured)
    }

    fn nearest(&self, value: f64) -> f64 {
        match &self.states {
            None => round_noise(value),
            Some(PossibleStates::Step(step)) => {
                round_noise(round_noise(value / step).round() * step)
            }
            Some(PossibleStates::Values(values)) => nearest_of(values, value),
            Some(PossibleStates::Kmeans(_)) => nearest_of(&self.clusters.centroids, value),
        }
    }
}

fn nearest_of(states: &[f64], value: f64) -> f64 {
    let by_distance = |a: &f64, b: &f64| (a - value).abs().total_cmp(&(b - value).abs());
    states.iter().copied().min_by(by_distance).unwrap_or(value)
}

/// k-means over the latest changes of a measurement.
#[derive(Default)]
struct Clusters {
    history: VecDeque<f64>,
    centroids: Vec<f64>,
    /// The largest distance between a value and its centroid at the last fit.
    radius: f64,
    changes_since_fit: usize,
}

impl Clusters {
    const HISTORY: usize = 256;
    const ITERATIONS: usize = 20;

    /// Adds a value to the history. A fit moves the states, which costs sessions, so it happens
    /// only for a value far from every centroid, or when the whole history is new.
    fn observe(&mut self, value: f64, count: usize) {
        if self.history.back() == Some(&value) {
            return;
        }
        if self.history.len() == Self::HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(value);
        self.changes_since_fit += 1;
        if self.centroids.is_empty()
            || self.distance(value) > self.radius * 1.5
            || self.changes_since_fit >= Self::HISTORY
        {
            self.fit(value, count);
        }
    }

    fn distance(&self, value: f64) -> f64 {
        (nearest_of(&self.centroids, value) - value).abs()
    }

    fn farthest(&self) -> Option<(f64, f64)> {
        let distances = self.history.iter().map(|v| (*v, self.distance(*v)));
        distances.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Lloyd's algorithm from farthest-first seeds, which give a rare extreme a centroid of its own.
    fn fit(&mut self, latest: f64, count: usize) {
        self.centroids = vec![latest];
        while self.centroids.len() < count
            && let Some((value, _)) = self.farthest().filter(|(_, distance)| *distance > 0.0)
        {
            self.centroids.push(value);
        }
        for _ in 0..Self::ITERATIONS {
            let nearest = |value: &f64| (nearest_of(&self.centroids, *value), *value);
            let assigned: Vec<(f64, f64)> = self.history.iter().map(nearest).collect();
            let mean = |centroid: &f64| {
                let members = assigned.iter().filter(|member| member.0 == *centroid);
                let (sum, size) =
                    members.fold((0.0, 0.0), |(sum, size), m| (sum + m.1, size + 1.0));
                (size > 0.0).then(|| round_noise(sum / size))
            };
            let moved: Vec<f64> = self.centroids.iter().filter_map(mean).collect();
            if moved == self.centroids {
                break;
            }
            self.centroids = moved;
        }
        self.radius = self.farthest().map_or(0.0, |(_, distance)| distance);
        self.changes_since_fit = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::PossibleStates::*;
    use super::*;

    fn select_all(states: Option<PossibleStates>, hysteresis: f64, values: &[f64]) -> Vec<f64> {
        let mut selector = Selector::new(states, hysteresis);
        let select = |value: &f64| selector.select(BoundedNumber::new(*value).unwrap()).get();
        values.iter().map(select).collect()
    }

    #[test]
    fn steps_are_the_decimals_that_one_would_write() {
        let selected = select_all(Some(Step(0.1)), 0.0, &[0.31, -0.68, 0.04, 0.35]);
        assert_eq!(selected, [0.3, -0.7, 0.0, 0.4]);
        let large = 1_234_567_890_123_457.0;
        assert_eq!(select_all(Some(Step(1.0)), 0.1, &[large]), [large]);
        assert_eq!(select_all(Some(Step(1e-300)), 0.1, &[1e90]), [1e90]);
    }

    #[test]
    fn a_value_that_hovers_at_a_boundary_keeps_its_state() {
        let values = [1.4, 1.55, 1.45, 1.61, 1.45, 1.39, 7.0];
        let selected = select_all(Some(Step(1.0)), 0.1, &values);
        assert_eq!(selected, [1.0, 1.0, 1.0, 2.0, 2.0, 1.0, 7.0]);
        let selected = select_all(
            Some(Values(vec![100.0, 0.0, 1.0])),
            0.1,
            &[-5.0, 0.55, 51.0, 45.0, 30.0],
        );
        assert_eq!(selected, [0.0, 0.0, 100.0, 100.0, 1.0]);
    }

    #[test]
    fn without_states_every_change_counts() {
        assert_eq!(
            select_all(None, 0.1, &[1.0, 1.001, 0.1 + 0.2]),
            [1.0, 1.001, 0.3]
        );
    }

    #[test]
    fn kmeans_finds_the_levels_of_a_noisy_measurement_and_follows_a_new_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut values: Vec<f64> = (0..400)
            .map(|index| [10.0, 50.0, 90.0][index / 7 % 3] + random.f64())
            .collect();
        values.push(1000.0);
        let selected = select_all(Some(Kmeans(3)), 0.1, &values);
        assert!(
            values
                .iter()
                .zip(&selected)
                .all(|(v, s)| (v - s).abs() < 1.0)
        );
        let mut states = selected[100..400].to_vec();
        states.sort_by(f64::total_cmp);
        states.dedup();
        assert!(states.len() <= 9, "a few fits at most: {states:?}");
    }

    #[test]
    fn states_that_can_select_nothing_are_refused() {
        for states in [
            Step(0.0),
            Step(f64::NAN),
            Values(vec![]),
            Values(vec![f64::INFINITY]),
            Kmeans(0),
        ] {
            assert!(states.validate().is_err(), "{states:?}");
        }
    }
}
