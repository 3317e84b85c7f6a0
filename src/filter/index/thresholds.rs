//! The queries that have only a threshold or a range on one field left to test, sorted by their
//! bounds. Matching scans an array, at about a nanosecond a query.

use smallvec::SmallVec;

use super::interval::Interval;
use crate::filter::collections::{prefetch, reserve_tightly};
use crate::filter::program::{QueryId, QueryRef};

/// Short enough for a cheap insertion, and long enough that a million thresholds make few blocks.
const MAX_BLOCK_LENGTH: usize = 128;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Threshold {
    pub interval: Interval,
    pub query_ref: QueryRef,
}

struct SortedBlock {
    /// Covers the intervals of all thresholds in the block.
    hull: Interval,
    /// Ascending, and never empty.
    thresholds: Vec<Threshold>,
}

impl SortedBlock {
    fn of(thresholds: Vec<Threshold>) -> Self {
        let high = thresholds
            .iter()
            .map(|threshold| threshold.interval.high)
            .fold(f64::NEG_INFINITY, f64::max);
        Self {
            hull: Interval {
                low: thresholds[0].interval.low,
                high,
            },
            thresholds,
        }
    }
}

#[derive(Default)]
pub(crate) struct ThresholdIndex {
    blocks: SmallVec<[SortedBlock; 1]>,
}

impl ThresholdIndex {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    fn block_of(&self, threshold: Threshold) -> usize {
        if self.blocks.len() == 1 {
            return 0;
        }
        self.blocks
            .partition_point(|block| {
                // The hull usually decides, which avoids reading the block.
                let (first, low) = (block.hull.low, threshold.interval.low);
                first < low || first == low && block.thresholds[0] <= threshold
            })
            .saturating_sub(1)
    }

    pub fn insert(&mut self, threshold: Threshold) {
        let index = self.block_of(threshold);
        let Some(SortedBlock { hull, thresholds }) = self.blocks.get_mut(index) else {
            return self.blocks.push(SortedBlock::of(vec![threshold]));
        };
        reserve_tightly(thresholds, 1);
        thresholds.insert(
            thresholds.partition_point(|other| *other < threshold),
            threshold,
        );
        *hull = Interval {
            low: thresholds[0].interval.low,
            high: hull.high.max(threshold.interval.high),
        };
        if thresholds.len() == MAX_BLOCK_LENGTH {
            let (lower, upper) = thresholds.split_at(MAX_BLOCK_LENGTH / 2);
            let (lower, upper) = (
                SortedBlock::of(lower.to_vec()),
                SortedBlock::of(upper.to_vec()),
            );
            self.blocks[index] = lower;
            self.blocks.insert(index + 1, upper);
        }
    }

    /// The block and the offset of a threshold of this query.
    pub fn find(&self, query: QueryId, interval: Interval) -> Option<(usize, usize)> {
        let query_ref = QueryRef {
            query,
            copies: u16::MAX,
        };
        let index = self.block_of(Threshold {
            interval,
            query_ref,
        });
        let is_it = |one: &Threshold| one.query_ref.query == query && one.interval == interval;
        Some((
            index,
            self.blocks.get(index)?.thresholds.iter().position(is_it)?,
        ))
    }

    pub fn remove(&mut self, query: QueryId, interval: Interval) {
        let Some((index, at)) = self.find(query, interval) else {
            return;
        };
        let mut thresholds = std::mem::take(&mut self.blocks[index].thresholds);
        thresholds.remove(at);
        thresholds.shrink_to(2 * thresholds.len());
        match thresholds.is_empty() {
            true => _ = self.blocks.remove(index),
            false => self.blocks[index] = SortedBlock::of(thresholds),
        }
    }

    pub fn thresholds(&self) -> impl Iterator<Item = &Threshold> {
        self.blocks.iter().flat_map(|block| &block.thresholds)
    }

    /// Prefetches the block that `threshold` would be inserted into.
    pub fn prefetch_block_of(&self, threshold: Threshold) {
        if let Some(block) = self.blocks.get(self.block_of(threshold)) {
            prefetch(&block.thresholds, 16);
        }
    }

    /// Prefetches the start of a scan.
    pub fn prefetch(&self, lines: usize) {
        if let Some(first) = self.blocks.first() {
            prefetch(&first.thresholds, lines);
        }
    }

    /// Calls `emit` with each query whose bounds the values of one hit meet.
    #[inline]
    pub fn for_each_match(&self, values: Interval, mut emit: impl FnMut(QueryRef)) {
        let starts_below = |bounds: &Interval| bounds.low <= values.high;
        for SortedBlock { hull, thresholds } in self
            .blocks
            .iter()
            .take_while(|block| starts_below(&block.hull))
        {
            if values.low <= hull.high {
                for threshold in thresholds
                    .iter()
                    .take_while(|threshold| starts_below(&threshold.interval))
                {
                    if values.low <= threshold.interval.high {
                        emit(threshold.query_ref);
                    }
                }
            }
        }
    }

    /// Calls `emit` once with each query whose bounds the values of any of `hits` meet.
    pub fn for_each_match_of_any(
        &self,
        hits: impl Iterator<Item = Interval>,
        mut emit: impl FnMut(QueryRef),
    ) {
        let mut hits: SmallVec<[Interval; 4]> =
            hits.filter(|values| !values.low.is_nan()).collect();
        hits.sort_unstable_by(|one, other| one.high.total_cmp(&other.high));
        // Sorted by maximum, the hits that meet a lower bound are a suffix. Store each suffix's
        // minimum, to compare with the upper bound.
        for index in (1..hits.len()).rev() {
            hits[index - 1].low = hits[index - 1].low.min(hits[index].low);
        }
        let mut hits = hits.as_slice();
        let mut min_at = |low: f64| {
            while hits.first()?.high < low {
                hits = &hits[1..];
            }
            Some(hits[0].low)
        };
        for SortedBlock { hull, thresholds } in &self.blocks {
            match min_at(hull.low) {
                None => return,
                Some(min) if min > hull.high => continue,
                Some(_) => {}
            }
            for Threshold {
                interval,
                query_ref,
            } in thresholds
            {
                match min_at(interval.low) {
                    None => return,
                    Some(min) if min <= interval.high => emit(*query_ref),
                    Some(_) => {}
                }
            }
        }
    }
}
