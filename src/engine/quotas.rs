//! What to do about an owner whose reminders or waiting notices pass their quotas.

use crate::model::{Span, Time};

/// A channel counts as dead once it has failed for this long.
const MIN_FAILURE: Span = Span::minutes(1);
/// How long working channels get to reduce a backlog. A mass outage makes one that soon drains.
const BACKLOG_GRACE: Span = Span::minutes(10);
/// A queue is long if it has more than this part of the quota.
const LONG_QUEUE_DIVISOR: i64 = 100;

/// The shortest time between an incident's reminders that keeps an owner within `per_minute`. Each
/// of the `loads` is a `repeat`, and how many notices its open incidents make each time.
pub(crate) fn min_repeat(mut loads: Vec<(Span, i64)>, per_minute: u32) -> Span {
    let rate = |(repeat, notices): &(Span, i64)| *notices as f64 / repeat.0 as f64;
    let allowed = f64::from(per_minute.max(1)) / Span::minutes(1).0 as f64;
    loads.sort_unstable();
    // The slowest reminders keep their pace, and the others share what is left of the quota.
    let (mut left, mut notices) = (allowed, loads.iter().map(|load| load.1).sum::<i64>());
    for load in loads.iter().rev() {
        let shared = Span((notices as f64 / left).ceil() as i64);
        if shared > load.0 {
            return shared;
        }
        (left, notices) = (left - rate(load), notices - load.1);
    }
    Span::ZERO
}

/// The notices that wait for an owner who is past the quota.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    notices: i64,
    /// When it passed the quota, or last shrank.
    since: Time,
    has_grown: bool,
}

impl Backlog {
    pub fn after(before: Option<Self>, notices: i64, now: Time) -> Self {
        let before = before.filter(|before| notices >= before.notices);
        Self {
            notices,
            since: before.map_or(now, |before| before.since),
            has_grown: before.is_some_and(|before| notices > before.notices),
        }
    }

    /// Whether to disable a channel that `waiting` of the notices wait for.
    pub fn disables(
        &self,
        waiting: i64,
        failing_since: Option<Time>,
        quota: u32,
        now: Time,
    ) -> bool {
        let is_dead = failing_since.is_some_and(|since| now - since >= MIN_FAILURE);
        self.has_grown
            && waiting > i64::from(quota) / LONG_QUEUE_DIVISOR
            && (is_dead || now - self.since >= BACKLOG_GRACE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_most_frequent_reminders_are_slowed() {
        let (fast, slow) = ((Span(100), 3000), (Span::hours(1), 180_000));
        assert_eq!(min_repeat(vec![], 6000), Span::ZERO);
        assert_eq!(
            min_repeat(vec![slow, (Span::seconds(2), 100)], 6001),
            Span::ZERO
        );
        // The hourly reminders take 3,000 a minute, which leaves 3,000.
        assert!((min_repeat(vec![fast, slow], 6000).0 - 60_000).abs() <= 1);
        assert!((min_repeat(vec![fast, slow], 1000).0 - Span::minutes(183).0).abs() <= 1);
    }

    #[test]
    fn a_growing_backlog_disables_dead_channels_first_and_short_queues_never() {
        let minute = |count| Time(0) + Span::minutes(count);
        let first = Backlog::after(None, 5000, minute(0));
        let grown = Backlog::after(Some(first), 5001, minute(2));
        let dead = Some(minute(-5));
        assert!(!first.disables(4000, dead, 1000, minute(0)));
        assert!(grown.disables(4000, dead, 1000, minute(2)));
        assert!(!grown.disables(10, dead, 1000, minute(2)));
        assert!(!grown.disables(4000, Some(minute(2)), 1000, minute(2)));
        assert!(grown.disables(4000, None, 1000, minute(10)));

        let shrunk = Backlog::after(Some(grown), 3000, minute(9));
        let grown = Backlog::after(Some(shrunk), 6000, minute(12));
        assert!(!grown.disables(4000, None, 1000, minute(12)));
    }
}
