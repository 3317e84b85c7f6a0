//! Closed intervals of numbers, for thresholds and ranges.

/// The bounds of a condition, or the minimum and maximum of some values.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The interval of no values. It meets no bounds.
    pub const EMPTY: Self = Self::of(f64::NAN);

    /// Unbounded on both sides.
    pub const ALL: Self = Self {
        low: f64::NEG_INFINITY,
        high: f64::INFINITY,
    };

    pub const fn of(number: f64) -> Self {
        Self {
            low: number,
            high: number,
        }
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    /// Whether some value is at least the lower bound, and some value is at most the upper.
    pub fn meets(self, bounds: Self) -> bool {
        (self.high >= bounds.low) & (self.low <= bounds.high)
    }

    /// Rounds the bounds outwards to `bits` leading bits, so that many intervals become equal.
    pub fn rounded(self, bits: u32) -> Self {
        let dropped = u64::MAX.unbounded_shr(bits);
        let round = |bound: f64, away_from_zero: bool| match away_from_zero && bound.is_finite() {
            true => f64::from_bits(bound.to_bits() | dropped),
            false => f64::from_bits(bound.to_bits() & !dropped),
        };
        Self {
            low: round(self.low, self.low.is_sign_negative()),
            high: round(self.high, self.high.is_sign_positive()),
        }
    }
}
