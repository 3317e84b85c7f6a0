//! What a node contributes: its selected state of each aggregate for which it has a value.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::peer::{ShortName, stable_hash};

/// A number whose squares and products can be summed without overflow. It is sent as text, because
/// JSON parsers may be off in the last bit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct BoundedNumber(f64);

impl BoundedNumber {
    pub const ONE: Self = Self(1.0);
    const MAX_MAGNITUDE: f64 = 1e100;

    /// None for NaN, and beyond ±10¹⁰⁰.
    pub fn new(value: f64) -> Option<Self> {
        // Adding zero turns -0 into 0.
        (value.abs() <= Self::MAX_MAGNITUDE).then_some(Self(value + 0.0))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl Eq for BoundedNumber {}

impl Ord for BoundedNumber {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for BoundedNumber {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl TryFrom<String> for BoundedNumber {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = text.parse().ok().and_then(Self::new);
        number.ok_or("a value is no number, or out of range")
    }
}

impl From<BoundedNumber> for String {
    fn from(number: BoundedNumber) -> Self {
        format!("{:e}", number.0)
    }
}

/// Removes floating-point noise, so that 3 × 0.1 is 0.3. Whole numbers keep all their digits.
pub(super) fn round_noise(value: f64) -> f64 {
    if value.fract() == 0.0 {
        return value + 0.0;
    }
    format!("{value:.14e}").parse().unwrap_or(value)
}

/// A node's input to one aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WeightedValue {
    pub value: BoundedNumber,
    /// The value's weight in the average. Never negative.
    pub weight: BoundedNumber,
}

impl WeightedValue {
    /// A value with weight 1, or `None` if the value is out of range.
    pub fn unweighted(value: f64) -> Option<Self> {
        let weight = BoundedNumber::ONE;
        BoundedNumber::new(value).map(|value| Self { value, weight })
    }
}

/// The hash of a state's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StateId(pub u64);

type WeightedValues = BTreeMap<ShortName, WeightedValue>;

/// A node's values, by aggregate. It is empty for a node that is up but has no value. The values
/// are sent together, so that more aggregates cost no more sessions. Cheap to clone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "WeightedValues", into = "WeightedValues")]
pub(crate) struct NodeState {
    pub(super) id: StateId,
    values: Arc<WeightedValues>,
}

impl NodeState {
    pub const MAX_VALUES: usize = 512;

    pub fn new(values: WeightedValues) -> Self {
        let mut bytes = Vec::new();
        for (name, weighted) in &values {
            bytes.extend(name.as_str().bytes().chain([0]));
            bytes.extend(weighted.value.0.to_be_bytes());
            bytes.extend(weighted.weight.0.to_be_bytes());
        }
        Self {
            id: StateId(stable_hash(&bytes)),
            values: Arc::new(values),
        }
    }

    pub fn values(&self) -> &WeightedValues {
        &self.values
    }
}

impl Default for NodeState {
    fn default() -> Self {
        Self::new(WeightedValues::new())
    }
}

impl TryFrom<WeightedValues> for NodeState {
    type Error = &'static str;

    fn try_from(values: WeightedValues) -> Result<Self, Self::Error> {
        if values.len() > Self::MAX_VALUES {
            return Err("a state has too many aggregates");
        }
        if values.values().any(|weighted| weighted.weight.0 < 0.0) {
            return Err("a weight is negative");
        }
        Ok(Self::new(values))
    }
}

impl From<NodeState> for WeightedValues {
    fn from(state: NodeState) -> Self {
        Arc::unwrap_or_clone(state.values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_cross_json_bit_for_bit() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in (0..5000).filter_map(|_| BoundedNumber::new(f64::from_bits(random.u64(..)))) {
            let json = serde_json::to_string(&number).unwrap();
            assert_eq!(
                serde_json::from_str::<BoundedNumber>(&json).unwrap(),
                number
            );
        }
    }

    #[test]
    fn a_state_that_would_spoil_the_sums_is_refused() {
        let read = |value: &str, weight: &str| {
            let json = format!(r#"{{"a": {{"value": "{value}", "weight": "{weight}"}}}}"#);
            serde_json::from_str::<NodeState>(&json)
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
