//! What one source knows of one thing: whether it has changed, whether it is still there, and
//! which source speaks for it.

use crate::model::{Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Presence {
    /// A hash of the last event.
    pub digest: i64,
    /// The last event's `time`.
    pub time: Option<Time>,
    /// Kept coarse, so that an unchanged thing is seldom written.
    pub seen_at: Time,
    /// Good polls in a row that lacked it.
    pub misses: i64,
}

impl Presence {
    pub fn first(digest: i64, time: Option<Time>, now: Time) -> Self {
        Self {
            digest,
            time,
            seen_at: now,
            misses: 0,
        }
    }

    /// Takes an event in, unless it is older than the last. Returns whether the thing changed.
    pub fn update(&mut self, digest: i64, time: Option<Time>, grain: Span, now: Time) -> bool {
        self.see(grain, now);
        if time.is_some() && time < self.time {
            return false;
        }
        self.time = time;
        let changed = std::mem::replace(&mut self.digest, digest) != digest;
        if changed {
            self.seen_at = now;
        }
        changed
    }

    /// The thing is still there. `seen_at` may lag by up to `grain`.
    pub fn see(&mut self, grain: Span, now: Time) {
        if self.misses > 0 || now - self.seen_at >= grain {
            self.seen_at = now;
        }
        self.misses = 0;
    }

    /// Whether its source has reported it since `healthy_since`, and still does.
    pub fn is_current(&self, healthy_since: Time) -> bool {
        self.misses == 0 && self.seen_at >= healthy_since
    }

    pub fn miss(&mut self, now: Time) {
        if self.misses == 0 {
            self.seen_at = now;
        }
        self.misses += 1;
    }
}

/// How coarse `seen_at` may be, for a source whose things expire after this long.
pub(crate) fn grain(expire: Option<Span>) -> Span {
    expire.map_or(Span::minutes(10), |expire| {
        Span(expire.0 / 10).clamp(Span(50), Span::minutes(1))
    })
}

/// Things last seen before the time returned have expired. Absence counts only from `ok_since`,
/// when the source last turned healthy or the service last started.
pub(crate) fn expired_before(expire: Span, ok_since: Time, now: Time) -> Option<Time> {
    let before = now - expire - grain(Some(expire));
    (ok_since < before).then_some(before)
}

/// One source's claim to speak for a thing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    /// The source's place in the configuration.
    pub rank: i64,
    /// Its source is healthy, and either leads the thing already or has a current event of it.
    pub healthy: bool,
    pub leads: bool,
    /// Its event has just come, so it is no leftover from before an outage.
    pub fresh: bool,
}

/// The position of the claim that leads: the first healthy source's. With none healthy the lead
/// stays where it is, and never passes to old data, which could feign a recovery.
pub(crate) fn leader(claims: &[Claim]) -> Option<usize> {
    let healthy = claims.iter().enumerate().filter(|(_, claim)| claim.healthy);
    healthy
        .min_by_key(|(_, claim)| claim.rank)
        .map(|(position, _)| position)
        .or_else(|| claims.iter().position(|claim| claim.leads))
        .or_else(|| claims.iter().position(|claim| claim.fresh))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRAIN: Span = Span(100);

    #[test]
    fn an_unchanged_thing_is_touched_only_once_a_grain() {
        let first = Presence::first(1, None, Time(0));
        let mut presence = first;
        assert!(!presence.update(1, None, GRAIN, Time(99)));
        assert_eq!(presence, first);
        assert!(!presence.update(1, None, GRAIN, Time(100)));
        assert_eq!(presence.seen_at, Time(100));
    }

    #[test]
    fn an_older_event_is_ignored_but_counts_as_seen() {
        let mut presence = Presence::first(1, Some(Time(50)), Time(50));
        presence.miss(Time(60));
        assert!(!presence.update(2, Some(Time(49)), GRAIN, Time(70)));
        assert_eq!((presence.digest, presence.misses), (1, 0));
        assert!(presence.update(2, Some(Time(50)), GRAIN, Time(80)));
    }

    #[test]
    fn nothing_expires_for_the_time_that_nobody_listened() {
        let expire = Span::seconds(10);
        assert_eq!(expired_before(expire, Time(95_000), Time(100_000)), None);
        assert_eq!(
            expired_before(expire, Time(0), Time(100_000)),
            Some(Time(89_000))
        );
    }

    #[test]
    fn the_first_healthy_source_leads_and_old_data_never_takes_over() {
        let claim = |rank, healthy, leads| Claim {
            rank,
            healthy,
            leads,
            fresh: false,
        };
        assert_eq!(
            leader(&[claim(2, true, true), claim(1, true, false)]),
            Some(1)
        );
        assert_eq!(
            leader(&[claim(1, false, true), claim(2, true, false)]),
            Some(1)
        );
        assert_eq!(
            leader(&[claim(1, false, false), claim(2, false, true)]),
            Some(1)
        );
        assert_eq!(leader(&[claim(1, false, false)]), None);
    }
}
