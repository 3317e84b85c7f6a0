//! What flap detection and throttling remember from one incident of a thing to the next.

use super::rule::{Flapping, Rule};
use crate::model::Time;

/// Kept for each subscription and thing, if the subscription detects flapping or is throttled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FlapState {
    /// When the last few incidents opened.
    pub episodes: Vec<Time>,
    /// When a change was last notified.
    pub notified_at: Option<Time>,
    /// How many changes have happened since then.
    pub changes: i64,
}

impl FlapState {
    /// Records that an incident opens, and returns whether the thing now counts as flapping.
    pub(super) fn record_episode(&mut self, flapping: Flapping, now: Time) -> bool {
        self.episodes
            .retain(|opened| now - *opened <= flapping.within);
        self.episodes.push(now);
        let flaps = self.episodes.len() >= usize::from(flapping.episodes);
        if flaps {
            self.episodes.clear();
        }
        flaps
    }

    /// Until when the throttle delays the next notice of a change.
    pub(super) fn throttled_until(&self, rule: &Rule, now: Time) -> Option<Time> {
        Some(self.notified_at? + rule.throttle?.gap).filter(|until| *until > now)
    }

    /// Records a notice of a change. If the throttle merges changes, returns how many it covers.
    pub(super) fn record_notice(&mut self, rule: &Rule, now: Time) -> Option<i64> {
        let changes = std::mem::take(&mut self.changes).max(1);
        let throttle = rule.throttle?;
        self.notified_at = Some(now);
        throttle.merges.then_some(changes)
    }

    pub(super) fn record_change(&mut self, rule: &Rule) {
        self.changes += i64::from(rule.throttle.is_some());
    }

    /// When a state that has just changed can no longer affect a notice.
    pub(super) fn expires_at(rule: &Rule, now: Time) -> Time {
        let within = rule.flapping.map(|flapping| flapping.within);
        now + within
            .max(rule.throttle.map(|throttle| throttle.gap))
            .unwrap_or_default()
    }
}
