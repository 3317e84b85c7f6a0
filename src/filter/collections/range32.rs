//! A compact range of indexes into a vector.

use std::num::NonZeroU32;

/// A range of indexes in eight bytes. `Option<Range32>` is no larger, and so fits a register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range32 {
    start: u32,
    /// The exclusive end, plus one.
    end_plus_one: NonZeroU32,
}

impl Range32 {
    pub const EMPTY: Self = Self::new(0, 0);

    pub const fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end_plus_one: NonZeroU32::MIN.saturating_add(end as u32),
        }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end_plus_one.get() as usize - 1
    }
}
