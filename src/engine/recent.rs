use super::{Flapping, Rule};
use crate::model::Time;

/// What a subscription remembers of a thing from one incident to the next, if it looks for flapping
/// or is throttled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Recent {
    /// When its last few incidents opened.
    pub episodes: Vec<Time>,
    /// When a change was last told, and how many have come since.
    pub told_at: Option<Time>,
    pub changes: i64,
}

impl Recent {
    /// Notes that an incident opens, and returns whether that makes the thing flap.
    pub(super) fn note_episode(&mut self, flapping: Flapping, now: Time) -> bool {
        self.episodes
            .retain(|opened| now - *opened <= flapping.within);
        self.episodes.push(now);
        let flaps = self.episodes.len() >= usize::from(flapping.episodes);
        if flaps {
            self.episodes.clear();
        }
        flaps
    }

    /// Until when the throttle holds the next change back.
    pub(super) fn quiet_until(&self, rule: &Rule, now: Time) -> Option<Time> {
        Some(self.told_at? + rule.throttle?.gap).filter(|until| *until > now)
    }

    /// Notes that a change is told, and returns how many it stands for where they are merged.
    pub(super) fn note_told(&mut self, rule: &Rule, now: Time) -> Option<i64> {
        let changes = std::mem::take(&mut self.changes).max(1);
        let throttle = rule.throttle?;
        self.told_at = Some(now);
        throttle.merges.then_some(changes)
    }

    pub(super) fn note_change(&mut self, rule: &Rule) {
        self.changes += i64::from(rule.throttle.is_some());
    }

    /// When it can be forgotten.
    pub fn expires_at(rule: &Rule, now: Time) -> Time {
        let within = rule.flapping.map(|flapping| flapping.within);
        now + within
            .max(rule.throttle.map(|throttle| throttle.gap))
            .unwrap_or_default()
    }
}
