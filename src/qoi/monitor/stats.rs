//! A capability's measurements in the window, and where they lie relative to a range.

use std::collections::VecDeque;

use crate::model::{Span, Time};
use crate::qoi::ValueRange;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::qoi) enum RangePosition {
    /// The source does not have the property.
    Absent,
    Unmeasured,
    Below,
    Within,
    /// The lower bound holds, but the range as a whole does not.
    Above,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::qoi) struct WindowStats {
    /// The present value. It is an estimate while nothing is measured.
    pub value: Option<f64>,
    sorted: Vec<f64>,
    /// How many measurements may be out of range. It is less than their number.
    tolerated: usize,
}

impl WindowStats {
    pub fn estimate(value: f64) -> Self {
        Self {
            value: Some(value),
            ..Self::default()
        }
    }

    pub fn exactly(value: f64) -> Self {
        Self {
            sorted: vec![value],
            ..Self::estimate(value)
        }
    }

    pub fn is_measured(&self) -> bool {
        !self.sorted.is_empty()
    }

    pub fn position(&self, range: ValueRange) -> RangePosition {
        let below = self.sorted.partition_point(|value| *value < range.low());
        let above = self.sorted.len() - self.sorted.partition_point(|value| *value <= range.high());
        match self.value {
            None => RangePosition::Absent,
            _ if !self.is_measured() => RangePosition::Unmeasured,
            _ if below + above <= self.tolerated => RangePosition::Within,
            _ if below <= self.tolerated => RangePosition::Above,
            _ => RangePosition::Below,
        }
    }

    /// The intervals spanned by the lowest and by the highest measurements on which
    /// [`Self::position`] depends.
    pub(super) fn tails(&self) -> Option<[(f64, f64); 2]> {
        let last = self.sorted.len().checked_sub(1)?;
        let at = |index: usize| self.sorted[index];
        Some([
            (at(0), at(self.tolerated)),
            (at(last - self.tolerated), at(last)),
        ])
    }
}

#[derive(Clone, Debug, Default)]
pub(in crate::qoi) struct Measurements(VecDeque<(Time, f64)>);

impl Measurements {
    /// Bounds memory and sorting time for latencies, which are measured once for each notice.
    const MAX_LEN: usize = 256;

    pub fn add(&mut self, value: f64, now: Time) {
        if self.0.len() == Self::MAX_LEN {
            self.0.pop_front();
        }
        self.0.push_back((now, value));
    }

    pub fn stats(&self, window: Span, degree: f64, now: Time) -> WindowStats {
        let recent = self.0.iter().filter(|(at, _)| now - *at <= window);
        let mut sorted: Vec<f64> = recent.map(|(_, value)| *value).collect();
        let value = sorted.last().copied();
        sorted.sort_by(f64::total_cmp);
        let needed = (degree * sorted.len() as f64 - 1e-9).ceil().max(1.0) as usize;
        WindowStats {
            value,
            tolerated: sorted.len().saturating_sub(needed),
            sorted,
        }
    }
}
