//! A capability's measurements in the window, and where they lie against a range.

use std::collections::VecDeque;

use crate::model::{Span, Time};
use crate::qoi::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::qoi) enum Side {
    /// The source does not have the property.
    Absent,
    Unmeasured,
    Below,
    Within,
    /// The lower bound holds, but not the whole range.
    Above,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::qoi) struct Reading {
    /// The present value: a first guess while nothing is measured.
    pub value: Option<f64>,
    sorted: Vec<f64>,
    /// How many measurements may be out of range; fewer than there are.
    spare: usize,
}

impl Reading {
    pub fn guess(value: f64) -> Self {
        Self {
            value: Some(value),
            ..Self::default()
        }
    }

    pub fn exactly(value: f64) -> Self {
        Self {
            sorted: vec![value],
            ..Self::guess(value)
        }
    }

    pub fn is_measured(&self) -> bool {
        !self.sorted.is_empty()
    }

    pub fn side(&self, range: Range) -> Side {
        let below = self.sorted.partition_point(|value| *value < range.low());
        let above = self.sorted.len() - self.sorted.partition_point(|value| *value <= range.high());
        match self.value {
            None => Side::Absent,
            _ if !self.is_measured() => Side::Unmeasured,
            _ if below + above <= self.spare => Side::Within,
            _ if below <= self.spare => Side::Above,
            _ => Side::Below,
        }
    }

    /// The ends of the lowest and of the highest measurements that [`Self::side`] depends on.
    pub(super) fn tails(&self) -> Option<[(f64, f64); 2]> {
        let last = self.sorted.len().checked_sub(1)?;
        let at = |position: usize| self.sorted[position];
        Some([(at(0), at(self.spare)), (at(last - self.spare), at(last))])
    }
}

#[derive(Clone, Debug, Default)]
pub(in crate::qoi) struct Measurements(VecDeque<(Time, f64)>);

impl Measurements {
    /// Bounds the memory and the sorting, where measurements come with traffic.
    const MOST: usize = 256;

    pub fn add(&mut self, value: f64, now: Time) {
        if self.0.len() == Self::MOST {
            self.0.pop_front();
        }
        self.0.push_back((now, value));
    }

    pub fn reading(&self, window: Span, degree: f64, now: Time) -> Reading {
        let recent = self.0.iter().filter(|(at, _)| now - *at <= window);
        let mut sorted: Vec<f64> = recent.map(|(_, value)| *value).collect();
        let value = sorted.last().copied();
        sorted.sort_by(f64::total_cmp);
        let needed = (degree * sorted.len() as f64 - 1e-9).ceil().max(1.0) as usize;
        Reading {
            value,
            spare: sorted.len().saturating_sub(needed),
            sorted,
        }
    }
}
