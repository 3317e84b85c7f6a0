//! What a change of a thing does to the groups that it is in.

use std::collections::{BTreeMap, BTreeSet};

use super::batch::Batch;
use super::change::{Cause, Change, EventRef};
use super::thing_incidents::ThingIncidents;
use crate::engine::evaluation::Matches;
use crate::engine::group::{GroupChanges, GroupId, GroupRecord, Member, MemberState};
use crate::engine::incident::Observation;
use crate::engine::rule::Rule;
use crate::engine::update::{EventText, Recheck, ThingId};
use crate::model::Id;

/// The members and the groups that this batch has changed.
#[derive(Default)]
pub(super) struct Memberships<'a> {
    /// By thing and subscription, each as it is stored and as it is now.
    members: BTreeMap<(ThingId<'a>, Id), [Option<Member>; 2]>,
    /// By name and subscription.
    pub groups: BTreeMap<(ThingId<'a>, Id), GroupRecord>,
    /// By thing and subscription: the name of the group that this batch has put the thing in.
    names: BTreeMap<(ThingId<'a>, Id), &'a str>,
}

impl<'a> Memberships<'a> {
    pub fn apply(
        &mut self,
        thing: &mut ThingIncidents<'_, 'a>,
        change: &Change<'a>,
        matches: &Matches,
    ) {
        if change.cause == Cause::Gone {
            let stored = thing.batch.inputs.members(thing.id).unwrap_or_default();
            let changed = self
                .members
                .range((thing.id, Id::default())..=(thing.id, Id::LAST));
            let subscriptions = (stored.iter().map(|member| member.subscription))
                .chain(changed.map(|((_, subscription), _)| *subscription));
            for subscription in BTreeSet::from_iter(subscriptions) {
                self.leave(thing.batch, thing.id, subscription);
            }
        }
        for &subscription in &matches.grouped {
            let rule = thing.batch.inputs.rule(subscription, thing.id.0);
            let applies = |rule: &&Rule| match change.cause {
                Cause::State | Cause::Recheck(Recheck::CatchUp(_)) => true,
                Cause::Recheck(Recheck::Clock) => rule.time_dependent,
                _ => false,
            };
            if let Some(rule) = rule.filter(applies)
                && !thing.reads_lost_column(subscription)
            {
                self.update(thing, rule, change, matches);
            }
        }
    }

    /// Returns `None` where it stops early, for a missing input.
    fn update(
        &mut self,
        thing: &mut ThingIncidents<'_, 'a>,
        rule: &'a Rule,
        change: &Change<'a>,
        matches: &Matches,
    ) -> Option<()> {
        let old = self.member(thing.batch, thing.id, rule.id);
        if thing.rule(rule.id).is_none() {
            return self.set(thing.batch, thing.id, rule.id, None);
        }
        if thing.is_out_of_reach(rule.id) {
            return self.leave(thing.batch, thing.id, rule.id);
        }
        let name = match thing.batch.inputs.group_name(rule, &thing.event)? {
            Ok(name) if name.is_empty() => return self.ungroup(thing, rule.id, change.cause),
            Ok(name) => name,
            Err(fault) => {
                thing.pause(rule.id, fault.clone());
                return Some(());
            }
        };
        let old = old?;
        let (was, kept) = old.map_or((MemberState::Healthy, None), |old| {
            (old.state, old.last_match)
        });
        let (state, last_match) = match was {
            _ if matches.matched.binary_search(&rule.id).is_ok() => (MemberState::Matching, None),
            MemberState::Healthy | MemberState::Gone => (MemberState::Healthy, None),
            _ if was.is_ungrouped() => (MemberState::Healthy, None),
            _ if thing.recovery_observation(rule.id, matches) != Observation::Recovered => {
                (was, kept)
            }
            _ => {
                let kept = kept.map(|xml| EventRef::from(EventText::new(xml)));
                match thing.find_lost_value(rule, None, kept.as_ref().or(change.previous.as_ref()))
                {
                    Some((_, last_match)) => (MemberState::Lost, Some(last_match.xml.into_owned())),
                    None => (MemberState::Healthy, None),
                }
            }
        };
        let member = Member {
            event_type: thing.id.0.to_owned(),
            key: thing.id.1.to_owned(),
            subscription: rule.id,
            group_name: name.clone(),
            state,
            last_match,
        };
        self.set(thing.batch, thing.id, rule.id, Some((member, name)))
    }

    /// The thing has no value for `by`. If it had one, its group remembers it, to notice a rename.
    fn ungroup(
        &mut self,
        thing: &mut ThingIncidents<'_, 'a>,
        subscription: Id,
        cause: Cause,
    ) -> Option<()> {
        let old = self.member(thing.batch, thing.id, subscription)??;
        let state = match old.state {
            state if state.is_ungrouped() => state,
            // The thing has not changed, so it is an edit that leaves it out.
            _ if cause != Cause::State => return self.leave(thing.batch, thing.id, subscription),
            MemberState::Healthy => MemberState::Ungrouped,
            _ => MemberState::UngroupedMatching,
        };
        let member = Member {
            state,
            last_match: None,
            ..old
        };
        let name = self.group_name(thing.batch, thing.id, subscription)?;
        self.set(thing.batch, thing.id, subscription, Some((member, name)))
    }

    /// The thing is in no group any more. If it matched, that is no recovery, so it is remembered.
    fn leave(&mut self, batch: &mut Batch<'a>, thing: ThingId<'a>, subscription: Id) -> Option<()> {
        let old = self.member(batch, thing, subscription)?;
        let gone = old
            .filter(|old| !matches!(old.state, MemberState::Healthy | MemberState::Ungrouped))
            .map(|old| Member {
                state: MemberState::Gone,
                last_match: None,
                ..old
            });
        let name = self.group_name(batch, thing, subscription);
        self.set(batch, thing, subscription, gone.zip(name))
    }

    /// Replaces the thing's membership, which comes with its group's name, and updates the counts.
    fn set(
        &mut self,
        batch: &mut Batch<'a>,
        thing: ThingId<'a>,
        subscription: Id,
        new: Option<(Member, &'a str)>,
    ) -> Option<()> {
        let old = self.member(batch, thing, subscription)?;
        if old.as_ref() == new.as_ref().map(|(member, _)| member) {
            return Some(());
        }
        let old_name = self.group_name(batch, thing, subscription);
        let old_counted = old
            .as_ref()
            .zip(old_name)
            .map(|(old, name)| (old.state, name, -1));
        let new_counted = new.as_ref().map(|(new, name)| (new.state, *name, 1));
        for (state, name, change) in old_counted.into_iter().chain(new_counted) {
            self.group(batch, (thing.0, name), subscription)
                .count(state, change);
        }
        let (new, name) = new.unzip();
        self.names
            .extend(name.map(|name| ((thing, subscription), name)));
        self.members
            .entry((thing, subscription))
            .or_insert([old, None])[1] = new;
        Some(())
    }

    /// `None` if the thing's memberships are not loaded.
    fn member(
        &self,
        batch: &mut Batch<'a>,
        thing: ThingId<'a>,
        subscription: Id,
    ) -> Option<Option<Member>> {
        match self.members.get(&(thing, subscription)) {
            Some([_, changed]) => Some(changed.clone()),
            None => {
                let mut stored = batch.inputs.members(thing)?.iter();
                Some(stored.find(|one| one.subscription == subscription).cloned())
            }
        }
    }

    fn group_name(
        &self,
        batch: &mut Batch<'a>,
        thing: ThingId<'a>,
        subscription: Id,
    ) -> Option<&'a str> {
        self.names.get(&(thing, subscription)).copied().or_else(|| {
            let mut stored = batch.inputs.members(thing)?.iter();
            Some(
                &stored
                    .find(|one| one.subscription == subscription)?
                    .group_name,
            )
        })
    }

    /// The group with this batch's changes. From now on it is among those to be decided.
    pub fn group(
        &mut self,
        batch: &mut Batch<'a>,
        name: ThingId<'a>,
        subscription: Id,
    ) -> &mut GroupRecord {
        self.groups.entry((name, subscription)).or_insert_with(|| {
            let mut stored = batch.inputs.groups(name).iter();
            let stored = stored.find(|one| one.id.subscription == subscription);
            stored.cloned().unwrap_or_else(|| GroupRecord {
                id: GroupId {
                    event_type: name.0.to_owned(),
                    name: name.1.to_owned(),
                    subscription,
                },
                ..GroupRecord::default()
            })
        })
    }

    /// The group's event, which lists its matching members as they are after this batch.
    pub fn event(&self, batch: &mut Batch<'a>, group: &GroupRecord) -> Option<EventText<'a>> {
        let stored = batch.inputs.matching_keys(&group.id)?;
        let mut keys = BTreeSet::from_iter(stored.iter().map(String::as_str));
        let changed = self
            .members
            .iter()
            .filter(|(((event_type, _), subscription), _)| {
                *subscription == group.id.subscription && *event_type == group.id.event_type
            });
        for (((_, key), _), [_, member]) in changed {
            let is_listed = |one: &Member| {
                one.state == MemberState::Matching && one.group_name == group.id.name
            };
            match member.as_ref().is_some_and(is_listed) {
                true => keys.insert(key),
                false => keys.remove(key),
            };
        }
        Some(EventText::new(group.event(keys)))
    }

    pub fn finish(self, changes: &mut GroupChanges) {
        for members in self.members.into_values() {
            match members {
                [stored, new] if stored == new => {}
                [_, Some(new)] => changes.members.push(new),
                [stored, None] => changes.removed_members.extend(stored),
            }
        }
    }
}
