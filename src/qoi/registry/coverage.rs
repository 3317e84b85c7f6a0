//! Which sources a type's things come from.
//!
//! Things that the same sources report form a *group*. If `north` and `replica` both report one
//! host and only `south` reports another, the groups are `[north, replica]` and `[south]`. With
//! `north` as the leader, expectations are then checked against `south` too, but not `replica`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::source::TrackedSource;
use crate::model::{Span, Time};

#[derive(Debug, Default)]
pub(in crate::qoi) struct Coverage {
    /// The names of each group's sources, with the time since which the group has existed.
    groups: BTreeMap<Vec<String>, Time>,
    updated_at: Option<Time>,
    /// Copied from the settings at each update.
    window: Span,
}

impl Coverage {
    pub fn update(&mut self, groups: Vec<Vec<String>>, window: Span, now: Time) {
        // After a gap in the updates, such as a restart, a group's age is unknown. It counts at once.
        let is_continuous = self.is_newer_than(now - window * 2);
        let new_since = if is_continuous { now } else { Time::default() };
        let with_since = |group| {
            let since = self.groups.get(&group).copied().unwrap_or(new_since);
            (group, since)
        };
        self.groups = groups.into_iter().map(with_since).collect();
        (self.updated_at, self.window) = (Some(now), window);
    }

    pub fn is_newer_than(&self, time: Time) -> bool {
        self.updated_at.is_some_and(|at| at > time)
    }

    /// The sources beside `leader` that subscribers depend on: the best of each group, and each
    /// unhealthy source with no things, since nothing shows that another stands in for it.
    pub fn contributors(
        &self,
        sources: &[TrackedSource],
        leader: &TrackedSource,
        now: Time,
    ) -> BTreeSet<Arc<str>> {
        if self.updated_at.is_none() {
            return BTreeSet::new();
        }
        let by_name: HashMap<&str, _> = sources.iter().map(|one| (&*one.name, one)).collect();
        let is_down = |source: &TrackedSource| source.unhealthy_since.is_some();
        let mut without_things = by_name.clone();
        let mut contributors = BTreeSet::new();
        // Redundant sources learn of a new thing at different times, so the leader gets two periods.
        let delay = (leader.period()).map_or(self.window, |period| (period * 2).min(self.window));
        for (group, since) in &self.groups {
            let members = group.iter().filter_map(|name| {
                without_things.remove(name.as_str());
                by_name.get(name.as_str())
            });
            // An outage that another source has bridged must not count once it is over.
            let best = members.min_by_key(|one| {
                (
                    is_down(one),
                    one.name != leader.name,
                    now < one.recovering_until,
                    one.rank,
                )
            });
            let best = best.filter(|best| is_down(best) || *since + delay <= now);
            contributors.extend(best.map(|best| best.name.clone()));
        }
        let unknown = without_things.into_values().filter(|one| is_down(one));
        contributors.extend(unknown.map(|one| one.name.clone()));
        contributors.remove(&leader.name);
        contributors
    }
}
