//! The monitorlet that measures completeness: the share of a source's things that it still reports.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::model::{Span, Time};

/// The things in a view.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ReportedThings<'a> {
    /// The number of things, for a poll (whose view holds all of them) or a stream.
    Count(usize),
    /// A hash of each key, for a push of states, where several partial views may add up.
    Keys(&'a [u64]),
}

/// Things that are gone count as missing for this many windows.
const MEMORY_WINDOWS: i64 = 12;

#[derive(Debug, Default)]
pub(super) struct Completeness {
    /// Counts in descending order, so that the first is the window's maximum.
    counts: VecDeque<(Time, usize)>,
    keys: HashMap<u64, Time>,
    /// The largest number of things that the source has recently reported in one window.
    pub known: usize,
    known_at: Time,
}

impl Completeness {
    pub fn new(known: usize, now: Time) -> Self {
        Self {
            known,
            known_at: now,
            ..Self::default()
        }
    }

    pub fn record_view(&mut self, things: ReportedThings, now: Time) {
        match things {
            ReportedThings::Count(count) => {
                while self
                    .counts
                    .pop_back_if(|(_, earlier)| *earlier <= count)
                    .is_some()
                {}
                self.counts.push_back((now, count));
            }
            ReportedThings::Keys(keys) => self.keys.extend(keys.iter().map(|key| (*key, now))),
        }
    }

    /// Whether views may be partial, so that only a whole window shows all things.
    pub fn adds_up(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn measure(&mut self, expected: Option<usize>, window: Span, now: Time) -> f64 {
        while self
            .counts
            .pop_front_if(|(at, _)| now - *at > window)
            .is_some()
        {}
        self.keys.retain(|_, at| now - *at <= window);
        let reported = self
            .counts
            .front()
            .map_or(0, |(_, count)| *count)
            .max(self.keys.len());
        if reported >= self.known || (reported > 0 && now - self.known_at > window * MEMORY_WINDOWS)
        {
            (self.known, self.known_at) = (reported, now);
        }
        match expected.unwrap_or(self.known) {
            0 if self.counts.is_empty() => 0.0,
            0 => 1.0,
            whole => (reported as f64 / whole as f64).min(1.0),
        }
    }
}
