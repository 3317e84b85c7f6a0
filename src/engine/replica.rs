//! One source's copy of one thing: whether it has changed, whether it is still there, and which
//! of several copies counts.

use crate::model::{Id, Span, Time};

/// A thing's key. A batch copies each several times, which for a short one needs no allocation.
pub(crate) type Key = compact_str::CompactString;

/// A thing that has come with older events this often had its clock set back, so the next one counts.
pub(super) const MAX_OUTDATED_POLLS: i64 = 2;

/// A thing as one source last reported it, without its XML.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Replica {
    pub id: Id,
    pub source: Id,
    pub key: Key,
    /// Whether this is the copy that subscriptions see.
    pub leads: bool,
    /// The digest of the last event.
    pub digest: i64,
    /// The last event's own time.
    pub time: Option<Time>,
    /// When the source last reported the thing. It lags by up to [`last_seen_resolution`].
    pub seen_at: Time,
    /// How many successful polls in a row did not list the thing.
    pub misses: i64,
    /// How many polls in a row gave it an older event than the stored one.
    pub outdated_polls: i64,
}

impl Replica {
    /// Whether an event with this time is older than the last one.
    pub fn is_newer_than(&self, time: Option<Time>) -> bool {
        time.is_some() && time < self.time
    }

    /// Accepts an event, and returns whether the thing changed.
    pub fn update(&mut self, digest: i64, time: Option<Time>, resolution: Span, now: Time) -> bool {
        self.mark_seen(resolution, now);
        (self.time, self.outdated_polls) = (time, 0);
        let changed = std::mem::replace(&mut self.digest, digest) != digest;
        if changed {
            self.seen_at = now;
        }
        changed
    }

    pub fn mark_seen(&mut self, resolution: Span, now: Time) {
        if self.misses > 0 || now - self.seen_at >= resolution {
            self.seen_at = now;
        }
        self.misses = 0;
    }

    pub fn mark_missed(&mut self, now: Time) {
        if self.misses == 0 {
            self.seen_at = now;
        }
        self.misses += 1;
    }

    /// Whether the source has reported the thing since `healthy_since`, and still does.
    pub fn is_current(&self, healthy_since: Time) -> bool {
        self.misses == 0 && self.seen_at >= healthy_since
    }
}

/// How far `seen_at` may lag, for a source whose things expire after this long.
pub(crate) fn last_seen_resolution(expire: Option<Span>) -> Span {
    expire.map_or(Span::minutes(10), |expire| {
        Span(expire.0 / 10).clamp(Span(50), Span::minutes(1))
    })
}

/// Things that were last seen before the returned time have expired. Absence counts only from
/// `listening_since`, because no update could have been stored before then.
pub(crate) fn expired_before(expire: Span, listening_since: Time, now: Time) -> Option<Time> {
    let before = now - expire - last_seen_resolution(Some(expire));
    (listening_since < before).then_some(before)
}

/// A replica as a candidate for leading its thing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// The source's place in the configuration. The lowest wins.
    pub rank: i64,
    /// The source is healthy, and either leads the thing already or has a current event of it.
    pub healthy: bool,
    pub leads: bool,
    /// The event has just arrived, so it is not left over from before an outage.
    pub fresh: bool,
}

/// The position of the best-ranked healthy candidate. If none is healthy, the leader stays: passing
/// the lead to old data could look like a recovery.
pub(crate) fn elect_leader(candidates: impl Iterator<Item = Candidate> + Clone) -> Option<usize> {
    let healthy = candidates
        .clone()
        .enumerate()
        .filter(|(_, one)| one.healthy);
    healthy
        .min_by_key(|(_, one)| one.rank)
        .map(|(position, _)| position)
        .or_else(|| candidates.clone().position(|one| one.leads))
        .or_else(|| candidates.clone().position(|one| one.fresh))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESOLUTION: Span = Span(100);

    #[test]
    fn an_unchanged_thing_is_written_only_once_per_resolution() {
        let mut replica = Replica::default();
        assert!(!replica.update(0, None, RESOLUTION, Time(99)));
        assert_eq!(replica, Replica::default());
        assert!(!replica.update(0, None, RESOLUTION, Time(100)));
        assert_eq!(replica.seen_at, Time(100));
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
        let leader = |candidates: &[(i64, bool, bool)]| {
            elect_leader(candidates.iter().map(|&(rank, healthy, leads)| Candidate {
                rank,
                healthy,
                leads,
                fresh: false,
            }))
        };
        assert_eq!(leader(&[(2, true, true), (1, true, false)]), Some(1));
        assert_eq!(leader(&[(1, false, true), (2, true, false)]), Some(1));
        assert_eq!(leader(&[(1, false, false), (2, false, true)]), Some(1));
        assert_eq!(leader(&[(1, false, false)]), None);
    }
}
