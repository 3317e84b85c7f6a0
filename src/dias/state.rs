//! What a node contributes: its selected state of each aggregate for which it has a value.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::peer::{Name, stable_hash};

/// A number whose squares and products can be summed without overflow. It travels as text, because JSON readers
/// may be off in the last bit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Number(f64);

impl Number {
    pub const ONE: Self = Self(1.0);
    const LARGEST: f64 = 1e100;

    /// None for NaN, and beyond ±10¹⁰⁰.
    pub fn new(value: f64) -> Option<Self> {
        // Adding zero turns -0 into 0.
        (value.abs() <= Self::LARGEST).then_some(Self(value + 0.0))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl Eq for Number {}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl TryFrom<String> for Number {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = text.parse().ok().and_then(Self::new);
        number.ok_or("a value is no number, or out of range")
    }
}

impl From<Number> for String {
    fn from(number: Number) -> Self {
        format!("{:e}", number.0)
    }
}

/// Drops the noise of binary fractions, so that 3 × 0.1 is 0.3. Whole numbers keep all their digits.
pub(super) fn tidy(value: f64) -> f64 {
    if value.fract() == 0.0 {
        return value + 0.0;
    }
    format!("{value:.14e}").parse().unwrap_or(value)
}

/// A node's input to one aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub value: Number,
    /// Its share in the average. Not negative.
    pub weight: Number,
}

/// The hash of a state's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StateId(pub u64);

type Readings = BTreeMap<Name, Reading>;

/// A node's readings by aggregate; none for a node that is up but has no value. They travel together, so that
/// more aggregates cost no more sessions. Cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Readings", into = "Readings")]
pub(crate) struct State {
    pub(super) id: StateId,
    readings: Arc<Readings>,
}

impl State {
    pub const MAX_READINGS: usize = 512;

    pub fn new(readings: Readings) -> Self {
        let mut bytes = Vec::new();
        for (name, reading) in &readings {
            bytes.extend(name.as_str().bytes().chain([0]));
            bytes.extend(reading.value.0.to_be_bytes());
            bytes.extend(reading.weight.0.to_be_bytes());
        }
        Self {
            id: StateId(stable_hash(&bytes)),
            readings: Arc::new(readings),
        }
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new(Readings::new())
    }
}

impl TryFrom<Readings> for State {
    type Error = &'static str;

    fn try_from(readings: Readings) -> Result<Self, Self::Error> {
        if readings.len() > Self::MAX_READINGS {
            return Err("a state has too many aggregates");
        }
        if readings.values().any(|reading| reading.weight.0 < 0.0) {
            return Err("a weight is negative");
        }
        Ok(Self::new(readings))
    }
}

impl From<State> for Readings {
    fn from(state: State) -> Self {
        Arc::unwrap_or_clone(state.readings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_cross_json_bit_for_bit() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in (0..5000).filter_map(|_| Number::new(f64::from_bits(random.u64(..)))) {
            let json = serde_json::to_string(&number).unwrap();
            assert_eq!(serde_json::from_str::<Number>(&json).unwrap(), number);
        }
    }

    #[test]
    fn a_state_that_would_spoil_the_sums_is_refused() {
        let read = |value: &str, weight: &str| {
            let json = format!(r#"{{"a": {{"value": "{value}", "weight": "{weight}"}}}}"#);
            serde_json::from_str::<State>(&json)
                .map(|state| state.id)
                .ok()
        };
        assert!(read("0", "1").is_some());
        assert_eq!(read("-0", "1"), read("0", "1"));
        for (value, weight) in [("NaN", "1"), ("inf", "1"), ("1e200", "1"), ("1", "-1")] {
            assert_eq!(read(value, weight), None, "{value} {weight}");
        }
    }
}
